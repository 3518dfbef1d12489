#include "kernels/conv/direct.cuh"
#include "kernels/conv/list.hpp"
#include "kernels/conv/pool.cuh"

namespace iw::kernels {

IW_CONV_KERNELS(IW_DEFINE_KERNEL)

}  // namespace iw::kernels
