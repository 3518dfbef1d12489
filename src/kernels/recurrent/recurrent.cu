#include "kernels/recurrent/list.hpp"
#include "kernels/recurrent/recurrent.cuh"

namespace iw::kernels {

IW_RECURRENT_KERNELS(IW_DEFINE_KERNEL)

}  // namespace iw::kernels
