#include "kernels/interleave/interleave.cuh"
#include "kernels/interleave/list.hpp"

namespace iw::kernels {

IW_INTERLEAVE_KERNELS(IW_DEFINE_KERNEL)

}  // namespace iw::kernels
