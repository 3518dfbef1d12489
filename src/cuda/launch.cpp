#include "cuda/launch.hpp"

#include "cuda/driver.hpp"

namespace iw::cuda {

void launch(const KernelCall& call, NativeStream stream) {
  CUlaunchAttribute overlap{};
  overlap.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
  overlap.value.programmaticStreamSerializationAllowed = 1;
  const auto& [grid, block, shared_bytes] = call.shape;
  const CUlaunchConfig config{grid.x,  grid.y,       grid.z, block.x,  block.y,
                              block.z, shared_bytes, stream, &overlap, call.overlaps ? 1U : 0U};
  void* pointer = const_cast<void*>(call.arguments);
  check(driver().cuLaunchKernelEx(&config, call.function, &pointer, nullptr), "launch a kernel");
}

bool awaits_its_inputs(Function function) {
  int compiled_for = 0;
  check(driver().cuFuncGetAttribute(&compiled_for, CU_FUNC_ATTRIBUTE_PTX_VERSION, function), "query a kernel");
  return compiled_for >= 90;
}

void launch_with(Function function, const LaunchShape& shape, NativeStream stream, void** arguments) {
  check(driver().cuLaunchKernel(function, shape.grid.x, shape.grid.y, shape.grid.z, shape.block.x, shape.block.y,
                                shape.block.z, shape.dynamic_shared_bytes, stream, arguments, nullptr),
        "launch a kernel");
}

}  // namespace iw::cuda
