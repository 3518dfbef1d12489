#include "kernels/gemm/gemm.cuh"
#include "kernels/gemm/list.hpp"
#include "kernels/gemm/narrow.cuh"
#include "kernels/gemm/pack.cuh"
#include "kernels/gemm/product.cuh"

namespace iw::kernels {

IW_GEMM_KERNELS(IW_DEFINE_KERNEL)

}  // namespace iw::kernels
