#include "kernels/resample/list.hpp"
#include "kernels/resample/sample.cuh"

namespace iw::kernels {

IW_RESAMPLE_KERNELS(IW_DEFINE_KERNEL)

}  // namespace iw::kernels
