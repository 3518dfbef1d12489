#include "kernels/index/index.cuh"
#include "kernels/index/list.hpp"

namespace iw::kernels {

IW_INDEX_KERNELS(IW_DEFINE_KERNEL)

}  // namespace iw::kernels
