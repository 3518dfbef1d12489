// The kernels in all their tilings, against ONNX Runtime's CPU provider.

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <optional>

#include "cases.hpp"
#include "cuda/conv/tiling.hpp"
#include "emulator.hpp"
#include "ort/redirects.hpp"
#include "support/fixture.hpp"

namespace iw::test {
namespace {

using namespace cuda::conv;  // NOLINT(google-build-using-namespace)

/// Runs each matrix product with the next of its tilings in place of the chosen one. Given `narrow_runs`, takes the
/// narrow tiling wherever there is one, and counts those by their columns.
class Retiler final : public Launcher {
 public:
  Retiler(std::unique_ptr<Launcher> gpu, std::size_t first, std::map<std::uint32_t, int>* narrow_runs = nullptr)
      : gpu_(std::move(gpu)), first_(first * 7919), narrow_runs_(narrow_runs) {}

  [[nodiscard]] const cuda::Capabilities& capabilities() const override { return gpu_->capabilities(); }

  void launch(Kernel kernel, const cuda::LaunchShape& shape, const void* arguments,
              cuda::NativeStream stream) const override {
    if (!is_gemm(kernel)) return gpu_->launch(kernel, shape, arguments, stream);
    const auto& product = *static_cast<const GemmArguments*>(arguments);
    // The workspace and the join are sized for the chosen number of splits.
    std::vector<Tiling> all = tilings(product, capabilities());
    std::erase_if(all, [&](const Tiling& other) { return other.splits != product.splits; });
    Tiling tiling = all.at((next_[product.weights]++ * 101 + first_) % all.size());
    const auto narrow = std::ranges::find(all, Method::kNarrow, &Tiling::method);
    if (narrow_runs_ != nullptr && narrow != all.end()) {
      tiling = *narrow;
      ++(*narrow_runs_)[tiling.columns];
    }
    ProductQueue queue(*gpu_, product.partials, stream);
    enqueue_gemm(product, static_cast<Precision>(static_cast<int>(kernel) % 3), tiling, queue);
  }

 private:
  struct ProductQueue final : Queue {
    ProductQueue(const Launcher& to, void* block, cuda::NativeStream on) : gpu(to), partials(block), stream(on) {}
    [[nodiscard]] const cuda::Capabilities& capabilities() const override { return gpu.capabilities(); }
    void* workspace(std::size_t /*bytes*/) override { return partials; }
    void launch(Kernel kernel, const cuda::LaunchShape& shape, const void* arguments) override {
      if (is_gemm(kernel)) gpu.launch(kernel, shape, arguments, stream);
    }
    const Launcher& gpu;
    void* partials;
    cuda::NativeStream stream;
  };

  std::unique_ptr<Launcher> gpu_;
  std::size_t first_;
  std::map<std::uint32_t, int>* narrow_runs_;
  mutable std::map<const void*, std::size_t> next_;  // for each layer
};

TEST(Fusion, EmulatedTilingsGiveTheSameResults) {
  const FusionCase model = fusion_cases("pattern_whole_steps").front();
  const Array x = Array::random(model.shapes.front(), false, 1);
  const std::vector<Array> expected = PlainSession(model).run(x);
  for (const int multiprocessors : {1, 132}) {
    const PlainSession fused(model, rewrite_case(model),
                             std::make_unique<Retiler>(emulated_gpu({90, multiprocessors, 227 << 10}), 0));
    for (int round = 0; round < 6; ++round) EXPECT_LT(worst_error(fused.run(x), expected), 5e-5) << round;
  }
}

TEST(Fusion, EmulatedNarrowProductsGiveTheSameResults) {
  std::map<std::uint32_t, int> runs;
  for (const FusionCase& model : fusion_cases("random")) {
    const PlainSession fused(model, rewrite_case(model),
                             std::make_unique<Retiler>(emulated_gpu({90, 1, 227 << 10}), 0, &runs));
    const Array x = Array::random(model.shapes.back(), model.half, 2);
    EXPECT_LT(worst_error(fused.run(x), PlainSession(model).run(x)), model.half ? 1e-2 : 5e-5) << model.name;
  }
  for (const std::uint32_t columns : {8, 16, 32}) EXPECT_GE(runs[columns], 10) << columns << " columns";
}

TEST(Fusion, OnlyLargeImagesWithFewChannelsAreNarrow) {
  const auto method = [](std::uint32_t side, std::uint32_t channels) {
    GemmArguments a{
        .rows = side * side, .positions_y = divisor(side), .positions_x = divisor(side), .taps = divisor(9)};
    a.chunks = 9 * channels / 4;
    a.steps = divide_up<std::uint32_t>(a.chunks, kStepChunks);
    a.group_outputs = divisor(channels);
    a.columns = divisor(std::max<std::uint32_t>(channels, kColumnUnit));
    return choose_tiling(a, Precision::kTf32, {90, 132, 227 << 10}).method;
  };
  EXPECT_EQ(method(1024, 8), Method::kNarrow);
  EXPECT_NE(method(32, 8), Method::kNarrow);
  EXPECT_NE(method(1024, 128), Method::kNarrow);
}

class FusedKernelsGpu : public support::OnGpu, public testing::WithParamInterface<bool> {
 protected:
  void SetUp() override {
    OnGpu::SetUp();
    if (IsSkipped()) return;
    context_ = cuda::Context::adopt(static_cast<CUctx_st*>(device.context()));
    scope_.emplace(context_.get());
    ASSERT_TRUE(ort::install_redirects());
    call_.emplace(context_, nullptr, objects_);  // which keeps the provider in that context
  }

  /// Runs `rounds` times over, with other tilings each time.
  void expect_same_results(const FusionCase& model, int rounds) {
    SCOPED_TRACE(model.name);
    const bool tf32 = GetParam() && context_->capabilities().compute_capability >= 80;
    const PlainSession original(model);
    const PlainSession fused(model, rewrite_case(model, tf32),
                             std::make_unique<Retiler>(load_kernels(*context_), ++seed_), true);
    for (const Shape& shape : model.shapes) {
      const Array x = Array::random(shape, model.half, seed_);
      std::vector<Array> expected = original.run(x);
      if (model.half && worst_error(fused.run(x), expected) > 1e-2) {
        // Some of the provider's own fp16 operators, such as an unfused tanh Gelu, are this far from the CPU's.
        expected = PlainSession(model, {}, load_kernels(*context_), true).run(x);
      }
      for (int round = 0; round < rounds; ++round) {
        ASSERT_LT(worst_error(fused.run(x), expected), model.half || tf32 ? 1e-2 : 5e-5)
            << testing::PrintToString(shape);
      }
    }
  }

 private:
  cuda::ContextPtr context_;
  std::optional<cuda::ContextScope> scope_;
  ort::ProviderObjects objects_;
  std::optional<ort::ProviderCall> call_;
  std::uint32_t seed_ = 0;
};

TEST_P(FusedKernelsGpu, Patterns) {
  for (const FusionCase& model : fusion_cases("pattern")) EXPECT_NO_THROW(expect_same_results(model, 2));
}

TEST_P(FusedKernelsGpu, RandomNetworks) {
  for (const FusionCase& model : fusion_cases("random")) EXPECT_NO_THROW(expect_same_results(model, 4));
}

TEST_P(FusedKernelsGpu, EveryTiling) {
  for (const FusionCase& model : fusion_cases("tiles")) EXPECT_NO_THROW(expect_same_results(model, 72));
}

INSTANTIATE_TEST_SUITE_P(Tf32, FusedKernelsGpu, testing::Bool());

}  // namespace
}  // namespace iw::test
