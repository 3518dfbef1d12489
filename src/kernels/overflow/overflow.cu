#include "kernels/overflow/list.hpp"
#include "kernels/overflow/overflow.cuh"

namespace iw::kernels {

IW_OVERFLOW_KERNELS(IW_DEFINE_KERNEL)

}  // namespace iw::kernels
