#include "kernels/resident/list.hpp"
#include "kernels/resident/resident.cuh"

namespace iw::kernels {

IW_RESIDENT_KERNELS(IW_DEFINE_KERNEL)

}  // namespace iw::kernels
