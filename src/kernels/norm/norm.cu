#include "kernels/norm/groups.cuh"
#include "kernels/norm/list.hpp"
#include "kernels/norm/norm.cuh"

namespace iw::kernels {

IW_NORM_KERNELS(IW_DEFINE_KERNEL)

}  // namespace iw::kernels
