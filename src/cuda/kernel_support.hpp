#pragma once

#include <span>
#include <string>

namespace iw::cuda {

/// What the build compiled indwell's kernels for.
struct KernelTargets {
  /// 86 for sm_86. The last has PTX too. Empty if the build has no kernels.
  std::span<const int> architectures;
  int cuda_major = 0;
};

KernelTargets kernel_targets() noexcept;

/// Why such kernels cannot run on this GPU and driver (13000 for CUDA 13.0), and what to do. "" if they can.
std::string kernel_obstacle(const KernelTargets& targets, int compute_capability, int driver_version);

/// The same for this build's kernels and the loaded driver. Fails as `driver()` does.
std::string kernel_obstacle(int compute_capability);

}  // namespace iw::cuda
