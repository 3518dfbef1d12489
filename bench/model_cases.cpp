// The cases that run a model on tensors.
#include "measure.hpp"

namespace bench {
namespace {

constexpr auto kFloat = INDWELL_TYPE_FLOAT32;

Step add() {
  return {"add_one.onnx", {{kFloat, {4}}}, {kFloat, {4}}};
}

Step resnet() {
  return {"resnet.onnx", {{INDWELL_TYPE_FLOAT16, {1, 3, 224, 224}}}, {INDWELL_TYPE_FLOAT16, {1, 1000}}};
}

Step rec(int width) {
  return {"rec.onnx", {{kFloat, {6, 3, 48, width}, Content::kPage}}, {kFloat, {6, width / 8, 6625}}};
}

Step det(int height, int width) {
  return {"det.onnx", {{kFloat, {1, 3, height, width}, Content::kPage}}, {kFloat, {1, 1, height, width}}};
}

Step cls(int batch) {
  return {"cls.onnx", {{kFloat, {batch, 3, 48, 192}, Content::kPage}}, {kFloat, {batch, 2}}};
}

Step bert(int length) {
  const auto ids = [&](Content content) { return TensorSpec{INDWELL_TYPE_INT64, {1, length}, content}; };
  return {"bert.onnx", {ids(Content::kTokens), ids(Content::kOnes), ids(Content::kZeros)}, {kFloat, {1, length, 384}}};
}

/// The i-th of `count` multiples of `unit` from `low` to `high`, visited `stride` apart so that sizes jump about.
int spread(int i, int count, int stride, int low, int high, int unit) {
  return low + (i * stride % count) * ((high - low) / unit) / (count - 1) * unit;
}

Step nth_rec(int i, int count) {
  return rec(spread(i, count, 7, 320, 1280, 8));
}

Step nth_det(int i, int count) {
  return det(spread(i, count, 7, 480, 1600, 32), spread(i + 5, count, 3, 480, 1600, 32));
}

Step nth_bert(int i, int count) {
  return bert(spread(i, count, 7, 8, 256, 1));
}

std::vector<Step> series(int count, Step (*nth)(int, int)) {
  std::vector<Step> steps;
  for (int i = 0; i < count; ++i) steps.push_back(nth(i, count));
  return steps;
}

std::vector<Step> pages(int count) {
  std::vector<Step> steps;
  for (int i = 0; i < count; ++i) steps.insert(steps.end(), {nth_det(i, count), cls(1 + i % 6), nth_rec(i, count)});
  return steps;
}

const Workload kMixedRec{"mixed rec", series(24, nth_rec)};
const Workload kMixedDet{"mixed det", series(16, nth_det)};
const Workload kNewRec{"new rec", kMixedRec.steps, {rec(304), rec(1296)}};
const Workload kNewDet{"new det", kMixedDet.steps, {det(448, 448), det(1632, 1632)}};

// The best known options come first. Where shapes change, EXHAUSTIVE and NHWC take seconds for each shape.
const std::vector<StockOptions> kBoundRec{{.conv_search = "DEFAULT"}, {}};
const std::vector<StockOptions> kBoundDet{{}, {.conv_search = "DEFAULT"}};
const std::vector<StockOptions> kTuned{{Mode::kGraphed}, {.mode = Mode::kGraphed, .conv_search = "EXHAUSTIVE"}};

std::vector<StockOptions> graphed(bool nhwc_first) {
  std::vector<StockOptions> all;
  for (const bool nhwc : {nhwc_first, !nhwc_first}) {
    for (const char* search : {"HEURISTIC", "EXHAUSTIVE"}) {
      all.push_back({.mode = Mode::kGraphed, .conv_search = search, .nhwc = nhwc});
    }
  }
  return all;
}

const Register kCases[] = {
    Register{speed_case("call", 1, {"add", {add()}}, {{Mode::kGraphed}})},
    Register{speed_case("fixed-resnet", 0.97, {"resnet", {resnet()}}, graphed(true))},
    Register{speed_case("mixed-rec", 100, kMixedRec, kBoundRec)},
    Register{speed_case("mixed-det", 50, kMixedDet, kBoundDet)},
    Register{speed_case("tuned-rec", 0.97, kMixedRec, kTuned)},
    Register{speed_case("tuned-det", 0.97, kMixedDet, kTuned)},
    Register{speed_case("mixed-bert", 2.8, {"mixed bert", series(24, nth_bert)}, {{Mode::kBound}})},
    Register{speed_case("cpu", 0.98, {"cpu rec", {rec(320)}}, {{.mode = Mode::kPlain, .on_gpu = false}})},
    Register{memory_case("memory", 2, {"pages", pages(20)})},
    Register{speed_case("new-rec", 50, kNewRec, kBoundRec)},
    Register{speed_case("new-det", 40, kNewDet, kBoundDet)},
    Register{speed_case("fused-rec", 2.5, {"fixed rec", {rec(320)}}, graphed(false))},
    Register{speed_case("fused-det", 3, {"fixed det", {det(1024, 1024)}}, graphed(false))},
};

}  // namespace
}  // namespace bench
