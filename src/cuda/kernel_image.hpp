#pragma once

#include <cstddef>

namespace iw::cuda {

/// A fat binary embedded by the build. Each src/cuda/**/NAME.cu defines `iw::cuda::kernels::NAME`: declare it as
/// `extern const KernelImage NAME;` where it is used.
struct KernelImage {
  const char* name;
  const unsigned char* data;  ///< Null when the library was built without nvcc.
  std::size_t size;
};

}  // namespace iw::cuda
