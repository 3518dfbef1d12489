#include "kernels/pointwise/list.hpp"
#include "kernels/pointwise/pointwise.cuh"

namespace iw::kernels {

IW_POINTWISE_KERNELS(IW_DEFINE_KERNEL)

}  // namespace iw::kernels
