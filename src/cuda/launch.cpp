#include "cuda/launch.hpp"

#include "cuda/driver.hpp"

namespace iw::cuda {

void launch_with(Function function, const LaunchShape& shape, NativeStream stream, void** arguments) {
  check(driver().cuLaunchKernel(function, shape.grid.x, shape.grid.y, shape.grid.z, shape.block.x, shape.block.y,
                                shape.block.z, shape.dynamic_shared_bytes, stream, arguments, nullptr),
        "launch a kernel");
}

}  // namespace iw::cuda
