#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "cases.hpp"
#include "core/error.hpp"
#include "core/half.hpp"
#include "cuda/conv/schedule.hpp"
#include "emulator.hpp"

namespace iw::test {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

// A large GPU splits small products, and a small one with little shared memory takes wide tiles and few stages.
const cuda::Capabilities kGpus[] = {{90, 132, 227 << 10}, {75, 1, 48 << 10}, {86, 2, 99 << 10}};

double tolerance(const FusionCase& model) {
  return model.half ? 1e-2 : 5e-5;
}

void expect_same_results(const FusionCase& model, const fuse::Rewrite& rewritten, std::uint32_t seed) {
  const PlainSession original(model);
  const PlainSession fused(model, rewritten, emulated_gpu(kGpus[seed % std::size(kGpus)]));
  for (const Shape& shape : model.shapes) {
    const Array x = Array::random(shape, model.half, seed);
    EXPECT_LT(worst_error(fused.run(x), original.run(x)), tolerance(model)) << testing::PrintToString(shape);
  }
}

std::vector<std::string> kinds_of(const fuse::Report& report) {
  std::vector<std::string> kinds;
  for (const fuse::LayerReport& layer : report.layers) {
    if (layer.kind != "layout") kinds.push_back(layer.kind);
  }
  return kinds;
}

TEST(Fusion, PatternsBecomeTheExpectedLayersAndGiveTheSameResults) {
  std::uint32_t seed = 0;
  for (const FusionCase& model : fusion_cases("pattern")) {
    SCOPED_TRACE(model.name);
    const fuse::Rewrite rewritten = rewrite_case(model);
    EXPECT_EQ(kinds_of(rewritten.report), model.layers);
    EXPECT_EQ(rewritten.model.empty(), !rewritten.report.why_unchanged.empty());
    EXPECT_NO_THROW(expect_same_results(model, rewritten, ++seed));
  }
}

TEST(Fusion, RandomNetworksGiveTheSameResults) {
  std::uint32_t seed = 0;
  for (const FusionCase& model : fusion_cases("random")) {
    SCOPED_TRACE(model.name);
    const fuse::Rewrite rewritten = rewrite_case(model);
    EXPECT_GT(rewritten.report.fused_convolutions, 0);
    EXPECT_NO_THROW(expect_same_results(model, rewritten, ++seed));
  }
}

TEST(Fusion, PretrainedModelsAreFusedWhole) {
  for (const auto& [name, shape, convolutions, most_layers] : {std::tuple{"../det", Shape{1, 3, 32, 32}, 64U, 72U},
                                                               {"../rec", Shape{1, 3, 48, 16}, 38U, 44U},
                                                               {"../cls", Shape{1, 3, 48, 24}, 53U, 66U}}) {
    SCOPED_TRACE(name);
    const FusionCase model{name, false, {shape}};
    const fuse::Rewrite rewritten = rewrite_case(model);
    EXPECT_EQ(rewritten.report.convolutions, convolutions);
    EXPECT_EQ(rewritten.report.fused_convolutions, convolutions);
    EXPECT_LE(rewritten.layers.size(), most_layers);
    expect_same_results(model, rewritten, 1);
  }
}

TEST(Fusion, ReportNamesWhatEachLayerReplaces) {
  const fuse::Report report = rewrite_case(fusion_cases("pattern_residual_block").front()).report;
  ASSERT_EQ(report.layers.size(), 3);
  EXPECT_EQ(report.layers[0].output, "x");
  EXPECT_THAT(report.layers[1].operators, testing::ElementsAre("Conv", "BatchNormalization", "Relu"));
  EXPECT_THAT(report.layers[2].operators, testing::ElementsAre("Conv", "BatchNormalization", "Add", "Relu"));
}

TEST(Fusion, FieldsThatItDoesNotKnowPassThrough) {
  const std::string field = "\xfa\x3f\x05later";  // number 1023
  const fuse::Rewrite rewritten =
      fuse::rewrite(read_file(fusion_cases("pattern_unknown_fields")[0].path()) + field, {});
  EXPECT_THAT(rewritten.model, HasSubstr(field));
  EXPECT_THAT(rewritten.model, HasSubstr("\xfa\x3f\x05graph"));
  EXPECT_THAT(rewritten.model, HasSubstr("\xfa\x3f\x04node"));
}

TEST(Fusion, NotANumberSpreadsAsItWouldUnfused) {
  const FusionCase model = fusion_cases("pattern_activation_scale").front();
  Array x = Array::random(model.shapes.front(), false, 1);
  x.values[7] = NAN;
  const PlainSession fused(model, rewrite_case(model), emulated_gpu(kGpus[0]));
  EXPECT_LT(worst_error(fused.run(x), PlainSession(model).run(x)), tolerance(model));
}

TEST(Fusion, InputsThatTheOriginalRefusesAreRefused) {
  for (const auto& [name, shape, message] : {std::tuple{"pattern_open_input", Shape{1, 4, 8, 8}, "has 4 channels"},
                                             {"pattern_open_input", Shape{1, 3, 8}, "rank 4"},
                                             {"pattern_open_input", Shape{1, 3, 2, 8}, "too small"},
                                             {"pattern_upsample_add", Shape{1, 8, 7, 8}, "cannot broadcast"},
                                             {"pattern_upsample_concat", Shape{1, 8, 7, 8}, "cannot concatenate"}}) {
    const FusionCase model = fusion_cases(name).front();
    const Array x = Array::random(shape, false, 1);
    const PlainSession fused(model, rewrite_case(model), emulated_gpu(kGpus[0]));
    EXPECT_THROW((void)PlainSession(model).run(x), Error);
    EXPECT_THAT([&] { return fused.run(x); }, ThrowsMessage<Error>(HasSubstr(message)));
  }
}

TEST(Fusion, ARewrittenModelIsNotTrusted) {
  const std::string once = rewrite_case(fusion_cases("pattern_residual_block").front()).model;
  EXPECT_THAT(fuse::rewrite(once, {}).report.why_unchanged, HasSubstr("reserves"));
}

/// Under the sanitizers this checks the reader, and that whatever it accepts keeps the kernels within their tensors.
TEST(Fusion, DamagedModelsAreSurvived) {
  std::mt19937 random(1);
  int fused = 0;
  int declined = 0;
  for (const FusionCase& model : fusion_cases("pattern")) {
    const std::string whole = read_file(model.path());
    for (int round = 0; round < 60; ++round) {
      std::string bytes = whole;
      for (int i = 0; i <= round % 3; ++i) {
        // Nodes come first, and the weights after them matter less.
        char& byte = bytes[random() % std::min<std::size_t>(bytes.size(), round % 2 == 0 ? 600 : bytes.size())];
        byte = static_cast<char>(random() % 2 == 0 ? random() : byte + 1);
      }
      if (round % 20 == 0) bytes.resize(random() % bytes.size());
      const fuse::Rewrite rewritten = fuse::rewrite(bytes, {});
      ASSERT_EQ(rewritten.model.empty(), !rewritten.report.why_unchanged.empty());
      ++(rewritten.model.empty() ? declined : fused);
      for (const cuda::conv::Layer& layer : rewritten.layers) {
        for (const cuda::conv::Term& term : layer.terms) {
          ASSERT_LE(term.value.first_channel + term.channels, layer.inputs.at(term.value.input).channels);
        }
      }
    }
  }
  EXPECT_GT(fused, 100);
  EXPECT_GT(declined, 100);
}

TEST(Fusion, DivisorsAreExact) {
  std::mt19937 random(1);
  for (int i = 0; i < 20000; ++i) {
    const std::uint32_t d = i < 1000 ? i + 1 : (random() >> (1 + i % 31)) | 1U;
    const auto [value, multiplier, shift] = cuda::conv::divisor(d);
    for (const std::uint32_t n :
         {0x7FFFFFFFU, 0x7FFFFFFFU / d * d - 1, d - 1, static_cast<std::uint32_t>(random() / 2)}) {
      ASSERT_EQ((static_cast<std::uint32_t>(std::uint64_t{n} * multiplier >> 32U) + n) >> shift, n / value);
    }
  }
}

TEST(Fusion, HalvesRoundToNearestEven) {
  for (std::uint16_t bits = 0; bits < 0x7BFF; ++bits) {
    const float middle = (from_half(bits) + from_half(bits + 1)) / 2;
    ASSERT_EQ(to_half(-from_half(bits)), bits | 0x8000);
    ASSERT_EQ(to_half(middle), bits + bits % 2);
    ASSERT_EQ(to_half(std::nextafter(middle, 0.0F)), bits);
  }
  EXPECT_EQ(from_half(0x3C00), 1);
  EXPECT_EQ(from_half(to_half(65520)), INFINITY);
  EXPECT_TRUE(std::isnan(from_half(to_half(NAN))));
}

}  // namespace
}  // namespace iw::test
