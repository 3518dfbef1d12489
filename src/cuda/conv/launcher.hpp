#pragma once

#include <memory>

#include "cuda/conv/kernel_list.hpp"
#include "cuda/launch.hpp"

namespace iw::cuda::conv {

/// Runs the convolution kernels. The tests have one that runs them on the CPU.
class Launcher {
 public:
  virtual ~Launcher() = default;

  [[nodiscard]] virtual const Capabilities& capabilities() const = 0;
  virtual void launch(Kernel kernel, const LaunchShape& shape, const void* arguments, NativeStream stream) const = 0;
};

/// False if the library was built without nvcc.
bool kernels_built() noexcept;

/// Loads every kernel now, since loading may wait for the whole context. The context must be current, here and for
/// each launch, and must outlive the result.
std::unique_ptr<Launcher> load_kernels(Context& context);

}  // namespace iw::cuda::conv
