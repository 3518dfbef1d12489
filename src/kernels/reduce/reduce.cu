#include "kernels/reduce/list.hpp"
#include "kernels/reduce/reduce.cuh"
#include "kernels/reduce/sort.cuh"

namespace iw::kernels {

IW_REDUCE_KERNELS(IW_DEFINE_KERNEL)

}  // namespace iw::kernels
