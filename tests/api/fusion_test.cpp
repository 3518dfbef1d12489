// Fusion as a user meets it.

#include <gmock/gmock.h>

#include <algorithm>
#include <cstring>
#include <indwell/indwell.hpp>
#include <sstream>

#include "fusion_cases.hpp"
#include "support/fixture.hpp"

namespace iw::test {
namespace {

using testing::HasSubstr;

TEST(Fusion, ACpuSessionDescribesWhatWouldBeFused) {
  const std::string path = fusion_cases("pattern_external_weights").front().path();
  const auto describe = [&](std::optional<bool> fusion) {
    return indwell::Device::cpu().load(path, {.fusion = fusion}).describe();
  };
  EXPECT_THAT(describe(true), HasSubstr("\"active\": false"));
  EXPECT_THAT(describe(true), HasSubstr("\"fused_convolutions\": 2"));
  EXPECT_THAT(describe({}), HasSubstr("\"fused_convolutions\": 0"));
  EXPECT_THAT(describe(false), HasSubstr("turned off"));
}

class FusionGpu : public support::OnGpu, public testing::WithParamInterface<int> {
 protected:
  indwell::Session load(const FusionCase& model, bool fusion, bool tf32 = true) {
    auto session = device.load(model.path(), {.tf32 = tf32, .fusion = fusion});
    EXPECT_THAT(session.describe(), HasSubstr(fusion ? "\"active\": true" : "\"active\": false"));
    return session;
  }

  /// The input begins `skew` elements into its buffer.
  std::vector<Array> run(const indwell::Session& session, const Array& x, std::uint64_t skew = 0) {
    const indwell::Port port = session.inputs().front();
    const bool half = port.type == indwell::Type::kFloat16;
    const std::string bytes = x.bytes(half);
    const auto room = device.allocate(bytes.size() + 64).slice(skew * (half ? 2 : 4), bytes.size());
    room.write({}, std::as_bytes(std::span(bytes)));
    std::vector<Array> outputs;
    const auto result = session.run({{port.name, indwell::Tensor(room, port.type, x.shape)}});
    for (const auto& output : result.outputs) {
      const indwell::Tensor& tensor = output.tensor;
      outputs.push_back(
          Array::from_bytes(tensor.shape(), tensor.buffer().read().data(), tensor.type() == indwell::Type::kFloat16));
    }
    return outputs;
  }
};

constexpr int kShards = 5;

TEST_P(FusionGpu, RandomNetworksMatchUnfusedOnes) {
  const std::vector<FusionCase> cases = fusion_cases("random");
  for (std::uint32_t i = GetParam(); i < cases.size(); i += kShards) {
    const FusionCase& model = cases[i];
    SCOPED_TRACE(model.name);
    const auto fused = load(model, true, false);
    const auto unfused = load(model, false, false);
    for (std::uint32_t round = 0; round < 8; ++round) {  // the later ones replay
      const Array x = Array::random(model.shapes[round % model.shapes.size()], model.half, i + round);
      std::vector<Array> actual;
      std::vector<Array> expected;
      ASSERT_NO_THROW(actual = run(fused, x, round / 2)) << "round " << round;
      ASSERT_NO_THROW(expected = run(unfused, x)) << "round " << round;
      EXPECT_LT(worst_error(actual, expected), model.half ? 2e-2 : 1e-4) << "round " << round;
    }
  }
}

TEST_P(FusionGpu, LargeNetworksMatchUnfusedOnes) {
  const char* const names[kShards] = {"mobilenet", "efficientnet", "resnet50", "unet", "yolo"};
  const FusionCase model{std::string("../") + names[GetParam()]};
  const Array x = Array::random({2, 3, 160, 224}, false, 1);
  const auto expected = run(load(model, false, false), x);
  EXPECT_LT(worst_error(run(load(model, true, false), x), expected), 1e-4);
  EXPECT_LT(worst_error(run(load(model, true, true), x), expected), 1e-2);
}

INSTANTIATE_TEST_SUITE_P(, FusionGpu, testing::Range(0, kShards));

using FusedOcrGpu = FusionGpu;

/// The first rows of tests/models/fusion.py's page, as the networks take them.
Array page_rows(const std::string& page, std::int64_t first, std::int64_t count, std::int64_t width) {
  constexpr std::int64_t kPageWidth = 640;
  Array x{{1, 3, count, width}};
  for (std::int64_t i = 0; i < 3 * count * width; ++i) {
    const auto grey = static_cast<unsigned char>(page.at((first + i / width % count) * kPageWidth + i % width));
    x.values.push_back(static_cast<float>(grey) / 127.5F - 1);
  }
  return x;
}

std::string decode(const Array& scores, const std::string& alphabet) {
  std::vector<std::string> letters{""};
  std::istringstream lines(alphabet);
  for (std::string letter; std::getline(lines, letter);) letters.push_back(letter);
  letters.resize(scores.shape.back(), " ");
  std::string text;
  std::ptrdiff_t previous = 0;
  for (auto step = scores.values.begin(); step != scores.values.end(); step += scores.shape.back()) {
    const std::ptrdiff_t best = std::max_element(step, step + scores.shape.back()) - step;
    if (best != std::exchange(previous, best)) text += letters[best];
  }
  return text;
}

TEST_F(FusedOcrGpu, ReadsTheSameText) {
  const std::string path = FusionCase{"page"}.path();
  const std::string page = read_file(path.substr(0, path.size() - 4) + "grey");
  std::istringstream lines(read_file(path.substr(0, path.size() - 4) + "txt"));
  const indwell::Session readers[] = {load({"../rec"}, true), load({"../rec"}, false)};
  const std::string alphabet = readers[0].metadata("character").value();
  std::int64_t top = 0;
  for (std::string line; std::getline(lines, line); top += 48) {
    for (const indwell::Session& reader : readers) {
      EXPECT_EQ(decode(run(reader, page_rows(page, top, 48, 24 * std::ssize(line) + 16))[0], alphabet), line);
    }
  }

  const Array whole = page_rows(page, 0, top, 640);
  const Array fused = run(load({"../det"}, true), whole)[0];
  const Array unfused = run(load({"../det"}, false), whole)[0];
  int text = 0;
  int disputed = 0;
  for (std::size_t i = 0; i < fused.values.size(); ++i) {
    text += unfused.values[i] > 0.3F ? 1 : 0;
    disputed += (fused.values[i] > 0.3F) != (unfused.values[i] > 0.3F) ? 1 : 0;
  }
  EXPECT_GT(text, 10000);
  EXPECT_LT(disputed, text / 200);
}

}  // namespace
}  // namespace iw::test
