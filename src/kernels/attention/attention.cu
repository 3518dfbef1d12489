#include "kernels/attention/attention.cuh"
#include "kernels/attention/list.hpp"

namespace iw::kernels {

IW_ATTENTION_KERNELS(IW_DEFINE_KERNEL)

}  // namespace iw::kernels
