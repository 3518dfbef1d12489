#include "kernels/quantised/dynamic.cuh"
#include "kernels/quantised/integers.cuh"
#include "kernels/quantised/levels.cuh"
#include "kernels/quantised/list.hpp"
#include "kernels/quantised/pack.cuh"

namespace iw::kernels {

IW_QUANTISED_KERNELS(IW_DEFINE_KERNEL)

}  // namespace iw::kernels
