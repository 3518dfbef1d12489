#include "cuda/conv/launcher.hpp"

#include <array>
#include <string_view>

#include "cuda/driver.hpp"

namespace iw::cuda::kernels {
extern const KernelImage convolution;
}

namespace iw::cuda::conv {
namespace {

#define INDWELL_NAME(name, ...) std::string_view(#name),
constexpr std::array kNames{INDWELL_CONV_KERNELS(INDWELL_NAME)};
#undef INDWELL_NAME

class GpuLauncher final : public Launcher {
 public:
  explicit GpuLauncher(Context& context) : capabilities_(context.capabilities()) {
    for (std::size_t i = 0; i < kNames.size(); ++i) {
      const std::uint32_t shared_bytes = is_gemm(static_cast<Kernel>(i)) ? capabilities_.shared_memory_cap : 0;
      functions_[i] = context.function(kernels::convolution, kNames[i], shared_bytes);
    }
    // Only code compiled for sm_90 or later waits for its inputs itself: see `await_inputs`.
    int compiled_for = 0;
    check(driver().cuFuncGetAttribute(&compiled_for, CU_FUNC_ATTRIBUTE_PTX_VERSION, functions_[0]), "query a kernel");
    overlap_ = compiled_for >= 90;
  }

  [[nodiscard]] const Capabilities& capabilities() const override { return capabilities_; }

  void launch(Kernel kernel, const LaunchShape& shape, const void* arguments, NativeStream stream) const override {
    CUlaunchAttribute overlap{};
    overlap.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    overlap.value.programmaticStreamSerializationAllowed = 1;
    const CUlaunchConfig config{shape.grid.x,
                                shape.grid.y,
                                shape.grid.z,
                                shape.block.x,
                                shape.block.y,
                                shape.block.z,
                                shape.dynamic_shared_bytes,
                                stream,
                                &overlap,
                                overlap_ ? 1U : 0U};
    void* pointer = const_cast<void*>(arguments);
    check(driver().cuLaunchKernelEx(&config, functions_[static_cast<std::size_t>(kernel)], &pointer, nullptr),
          "launch a fused kernel");
  }

 private:
  Capabilities capabilities_;
  std::array<Function, kNames.size()> functions_{};
  bool overlap_ = false;
};

}  // namespace

bool kernels_built() noexcept {
  return kernels::convolution.data != nullptr;
}

std::unique_ptr<Launcher> load_kernels(Context& context) {
  return std::make_unique<GpuLauncher>(context);
}

}  // namespace iw::cuda::conv
