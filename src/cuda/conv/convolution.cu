#include "cuda/conv/direct.cuh"
#include "cuda/conv/gemm.cuh"
#include "cuda/conv/kernel_list.hpp"
#include "cuda/conv/narrow.cuh"

namespace iw::cuda::conv {

#define INDWELL_DEFINE(name, Arguments, threads, blocks, body)                                                      \
  extern "C" __global__ void __launch_bounds__(threads, blocks) name(const __grid_constant__ Arguments arguments) { \
    body(arguments);                                                                                                \
  }
INDWELL_CONV_KERNELS(INDWELL_DEFINE)

}  // namespace iw::cuda::conv
