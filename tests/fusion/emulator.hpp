#pragma once

#include <memory>

#include "cuda/conv/launcher.hpp"

namespace iw::test {

/// Runs the convolution kernels' own source on the CPU, one thread at a time, as the oldest GPUs would run it without
/// tensor cores. That checks their indexing and the launches. Only a GPU checks asynchronous copies and mma.
std::unique_ptr<cuda::conv::Launcher> emulated_gpu(const cuda::Capabilities& capabilities);

}  // namespace iw::test
