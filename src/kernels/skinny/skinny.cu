#include "kernels/skinny/skinny.cuh"

namespace iw::kernels {

IW_SKINNY_KERNELS(IW_DEFINE_KERNEL)

}  // namespace iw::kernels
