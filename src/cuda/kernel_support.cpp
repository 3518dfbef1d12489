#include "cuda/kernel_support.hpp"

#include <algorithm>
#include <initializer_list>

#include "core/error.hpp"
#include "cuda/driver.hpp"

namespace iw::cuda {
namespace {

constexpr std::initializer_list<int> kArchitectures{INDWELL_KERNEL_ARCHITECTURES};
constexpr int kOldestArchitecture = 75;

/// Machine code serves the later GPUs of its own generation.
bool runs_natively(int architecture, int compute_capability) {
  return architecture / 10 == compute_capability / 10 && architecture <= compute_capability;
}

}  // namespace

KernelTargets kernel_targets() noexcept {
  return {kArchitectures, CUDA_VERSION / 1000};
}

std::string kernel_obstacle(const KernelTargets& targets, int compute_capability, int driver_version) {
  if (targets.architectures.empty()) return "this build of indwell has no GPU kernels. Build it with nvcc";
  const auto native = [&](int architecture) { return runs_natively(architecture, compute_capability); };
  if (std::ranges::none_of(targets.architectures, native) && compute_capability < targets.architectures.back()) {
    if (compute_capability < kOldestArchitecture)
      return format("the GPU is sm_{}, and indwell's kernels need sm_{} or later", compute_capability,
                    kOldestArchitecture);
    return format("this build of indwell has no kernels for sm_{0}. Add {0} to INDWELL_CUDA_ARCHS, and build again",
                  compute_capability);
  }
  if (driver_version / 1000 < targets.cuda_major) {
    return format("the NVIDIA driver supports CUDA {}.{}, and indwell's kernels need CUDA {}{}. Update the driver",
                  driver_version / 1000, driver_version % 1000 / 10, targets.cuda_major,
                  targets.cuda_major == 13 ? " (driver 580 or later)" : "");
  }
  return {};
}

std::string kernel_obstacle(int compute_capability) {
  return kernel_obstacle(kernel_targets(), compute_capability, driver().version);
}

}  // namespace iw::cuda
