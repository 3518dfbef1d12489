#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <fstream>
#include <indwell/indwell.hpp>
#include <iterator>
#include <limits>
#include <nlohmann/json.hpp>
#include <numeric>
#include <random>

#include "support/cuda.hpp"
#include "support/fixture.hpp"

namespace indwell {
namespace {

using Bytes = std::vector<std::uint8_t>;
using Json = nlohmann::json;
using testing::ElementsAre;
using testing::FloatNear;
using testing::Pointwise;

constexpr std::uint8_t kUntouched = 0x3A;
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr std::array kMemories{Memory::kDevice, Memory::kPinned, Memory::kHost};

using Images = support::OnDevice;
ON_BOTH_DEVICES(Images);

/// 8-bit numbers count from 0 to 1.
float number_at(const Bytes& bytes, Type type, std::size_t index) {
  if (type == Type::kUint8) return static_cast<float>(bytes[index]) / 255;
  if (type == Type::kFloat16) {
    const int bits = bytes[2 * index] | bytes[2 * index + 1] << 8;
    const int exponent = bits >> 10 & 31;
    const float size =
        std::ldexp(static_cast<float>((bits & 1023) | (exponent > 0 ? 1024 : 0)), std::max(exponent, 1) - 25);
    return bits >= 0x8000 ? -size : size;
  }
  float value = 0;
  std::memcpy(&value, &bytes[4 * index], sizeof value);
  return value;
}

ImageOptions options_of(const Json& given) {
  const auto crop = given.value("crop", std::array<float, 4>{});
  return {given.value("layout", Layout{}),
          given.value("order", ChannelOrder{}),
          given.value("mean", std::array<float, 4>{}),
          given.value("scale", std::array<float, 4>{}),
          given.value("filter", Filter{}),
          given.value("fit", Fit{}),
          {crop[0], crop[1], crop[2], crop[3]},
          given.value("pad", std::array<float, 4>{}),
          given.value("batch_index", 0U),
          given.value("clamp", 0) != 0};
}

/// The target's bytes after one case of tests/models/image_references.py.
Bytes run_case(const Device& device, Memory memory, const Json& test, const Bytes& source, std::size_t target_size) {
  constexpr std::size_t kGuard = 64;
  const Stream stream = device.create_stream();
  const auto from = device.create(source, memory);
  const auto guarded = device.create(Bytes(target_size + 2 * kGuard, kUntouched), memory);
  const auto to = guarded.slice(kGuard, target_size);
  const bool to_image = test["operation"] == "to_image";
  const Json& layout = test["image"];
  const Image image(to_image ? to : from,
                    {layout["format"], layout["width"], layout["height"], layout.value("pitch", 0U),
                     layout.value("chroma", 0U), layout.value("yuv", Yuv{})});
  const Tensor tensor(to_image ? from : to, test["type"].get<Type>(), test["shape"].get<Shape>());
  const ImageOptions options = options_of(test["options"]);

  if (test.contains("crops")) {
    std::vector<Crop> crops;
    for (const Json& c : test["crops"]) {
      crops.push_back({{{{c[0], c[1]}, {c[2], c[3]}, {c[4], c[5]}, {c[6], c[7]}}}, c[8], c[9]});
    }
    crops_to_tensor(stream, image, crops, tensor, options);
  } else {
    const auto [scale, offset, content] =
        to_image ? tensor_to_image(stream, tensor, image, options) : image_to_tensor(stream, image, tensor, options);
    const std::vector got{scale.x, scale.y, offset.x, offset.y, content.x, content.y, content.width, content.height};
    if (test.contains("mapping")) {
      EXPECT_THAT(got, Pointwise(FloatNear(1e-4F), test["mapping"].get<std::vector<float>>()));
    }
  }
  const Bytes all = guarded.read(stream);
  EXPECT_EQ(
      std::count(all.begin(), all.begin() + kGuard, kUntouched) + std::count(all.end() - kGuard, all.end(), kUntouched),
      2 * kGuard);
  return {all.begin() + kGuard, all.end() - kGuard};
}

TEST_P(Images, MatchOpenCvAndPillow) {
  const Json cases = Json::parse(std::ifstream(support::models_folder() / "image_references.json"));
  std::ifstream blob(support::models_folder() / "image_references.bin", std::ios::binary);
  const auto bytes_at = [&](const Json& place) {
    Bytes bytes(place[1].get<std::size_t>());
    blob.seekg(place[0].get<std::streamoff>()).read(reinterpret_cast<char*>(bytes.data()), std::ssize(bytes));
    return bytes;
  };
  ASSERT_GT(cases.size(), 200U);
  const Device cpu = Device::cpu();
  for (const Json& test : cases) {
    SCOPED_TRACE(test["name"].dump() + test["image"].dump() + test["shape"].dump() + test["options"].dump());
    const Bytes source = bytes_at(test["source"]);
    const Bytes expected = bytes_at(test["expected"]);
    const Bytes got = run_case(device, Memory::kDevice, test, source, expected.size());
    const Type type = test["expected_type"];
    float worst = 0;
    for (std::size_t i = 0; i < got.size() * 8 / bits_of(type); ++i) {
      const float error = std::abs(number_at(got, type, i) - number_at(expected, type, i));
      worst = std::max(worst, std::isnan(error) ? kInfinity : error);
    }
    EXPECT_LE(worst, test["tolerance"].get<float>());
    if (!device.is_gpu()) continue;
    EXPECT_TRUE(got == run_case(cpu, Memory::kHost, test, source, expected.size())) << "the CPU's bits differ";
    EXPECT_TRUE(got == run_case(device, Memory::kPinned, test, source, expected.size())) << "pinned memory";
    EXPECT_TRUE(got == run_case(device, Memory::kHost, test, source, expected.size())) << "pageable memory";
  }
}

TEST_P(Images, TheMappingUndoesALetterbox) {
  const Bytes pixels{0, 50, 100, 150, 200, 250};
  const Tensor square = Tensor::allocate(stream, Type::kFloat32, {12, 12});
  ImageOptions options{.mean = {0.5F}, .scale = {2}, .filter = Filter::kNearest, .fit = Fit::kLetterbox, .pad = {99}};
  const Mapping mapping = image_to_tensor(stream, Image(pixels, {Pixels::kGray8, 3, 2}), square, options);
  EXPECT_FLOAT_EQ(mapping.to_source({12, 10}).x, 3);
  EXPECT_FLOAT_EQ(mapping.to_source({12, 10}).y, 2);

  Bytes back(6);
  options = {.mean = {0.5F}, .scale = {2}, .filter = Filter::kAntialiased, .crop = mapping.content};
  tensor_to_image(stream, square, Image(back, {Pixels::kGray8, 3, 2}), options);
  EXPECT_THAT(back, Pointwise(FloatNear(30), pixels));  // blurred, and with none of the padding in it
}

TEST_P(Images, OneNumberServesEveryChannel) {
  const Bytes pixel{10, 20, 30};
  const Tensor tensor = Tensor::allocate(stream, Type::kFloat32, {3, 1, 1});
  const auto converted = [&](const ImageOptions& options) {
    image_to_tensor(stream, Image(pixel, {Pixels::kRgb8, 1, 1}), tensor, options);
    return tensor.read<float>(stream);
  };
  const auto close_to = [](const std::vector<float>& values) { return Pointwise(FloatNear(1e-3F), values); };
  EXPECT_THAT(converted({.scale = 255}), close_to({10, 20, 30}));
  EXPECT_THAT(converted({.mean = {1}, .scale = {255}}), close_to({-245, -235, -225}));
  EXPECT_THAT(converted({.scale = {{255, 510, 765}}}), close_to({10, 40, 90}));
  EXPECT_THAT(converted({.scale = std::array<float, 4>{510, 255, 255}}), close_to({20, 20, 30}));
}

TEST_P(Images, BytesClampAndTakeNanAsZero) {
  const std::vector<float> values{-1, 0.5F, 7, kNan, kInfinity, -kInfinity};
  Bytes pixels(6, kUntouched);
  tensor_to_image(stream, Tensor(values, {1, 6}), Image(pixels, {Pixels::kGray8, 6, 1}));
  EXPECT_THAT(pixels, ElementsAre(0, 128, 255, 0, 255, 0));
}

TEST_P(Images, AWarmPipelineTakesNoMoreMemory) {
  const Bytes pixels(std::size_t{300} * 200 * 3, 51);
  const auto frame = [&] {
    const Tensor input = Tensor::allocate(stream, Type::kFloat16, {1, 3, 512, 512});
    image_to_tensor(stream, Image(pixels, {Pixels::kRgb8, 300, 200}), input, {.filter = Filter::kNearest});
    return threshold(stream, argmax(stream, input, 1).values, 0.19F).read<std::uint8_t>(stream);
  };
  frame();
  const std::uint64_t peak = device.stats().peak;
  for (int i = 0; i < 8; ++i) EXPECT_TRUE(frame() == Bytes(std::size_t{512} * 512, 255));
  EXPECT_EQ(device.stats().peak, peak);
}

struct Ranked {
  std::vector<std::int32_t> indices;
  std::vector<float> values;
  std::vector<float> shares;
};

Ranked rank_by_sorting(const std::vector<float>& input, const Shape& shape, std::size_t k) {
  const auto outer = static_cast<std::size_t>(shape[0]);
  const auto length = static_cast<std::size_t>(shape[1]);
  const auto inner = static_cast<std::size_t>(shape[2]);
  const std::size_t count = outer * k * inner;
  Ranked ranked{std::vector<std::int32_t>(count), std::vector<float>(count), std::vector<float>(count)};
  for (std::size_t line = 0; line < outer * inner; ++line) {
    const auto at = [&](std::size_t i) { return input[(line / inner * length + i) * inner + line % inner]; };
    std::vector<std::size_t> order(length);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater<>(), at);
    double total = 0;
    for (const std::size_t i : order) total += std::exp(static_cast<double>(at(i)));
    for (std::size_t place = 0; place < k; ++place) {
      const std::size_t slot = (line / inner * k + place) * inner + line % inner;
      ranked.indices[slot] = static_cast<std::int32_t>(order[place]);
      ranked.values[slot] = at(order[place]);
      ranked.shares[slot] = static_cast<float>(std::exp(static_cast<double>(at(order[place]))) / total);
    }
  }
  return ranked;
}

TEST_P(Images, ReductionsMatchSorting) {
  std::mt19937 random(6);
  std::size_t turn = 0;
  for (const Shape& shape : {Shape{1, 1, 1},
                             {70001, 2, 1},
                             {5, 31, 1},
                             {7, 33, 1},
                             {3, 1000, 1},
                             {3, 6625, 1},
                             {2, 21, 391},
                             {2, 150, 37},
                             {3, 1025, 3},
                             {0, 9, 4}}) {
    SCOPED_TRACE(testing::PrintToString(shape));
    std::vector<float> input(static_cast<std::size_t>(shape[0] * shape[1] * shape[2]));
    for (float& value : input) value = static_cast<float>(random() % 801) / 4 - 100;  // with ties, and past exp's range
    const Tensor tensor(device.create(input, kMemories.at(turn++ % kMemories.size())), shape);

    const Ranked first = rank_by_sorting(input, shape, 1);
    const Ranking best = argmax(stream, tensor, 1);
    EXPECT_THAT(best.indices.shape(), ElementsAre(shape[0], shape[2]));
    EXPECT_EQ(best.indices.read<std::int32_t>(stream), first.indices);
    EXPECT_EQ(best.values.read<float>(stream), first.values);

    const auto k = static_cast<std::uint32_t>(std::min<std::int64_t>(shape[1], 5));
    const Ranked expected = rank_by_sorting(input, shape, k);
    const Ranking top = top_k(stream, tensor, k, {.axis = -2, .softmax = true});
    EXPECT_EQ(top.indices.read<std::int32_t>(stream), expected.indices);
    EXPECT_TRUE(std::ranges::equal(top.values.read<float>(stream), expected.shares,
                                   [](float a, float b) { return std::abs(a - b) <= 1e-6F; }));
    EXPECT_EQ(top_k(stream, tensor, k, {.axis = 1}).values.read<float>(stream), expected.values);

    Bytes mask;
    for (const float value : input) mask.push_back(value > 2.25F ? 255 : 0);
    EXPECT_EQ(threshold(stream, tensor, 2.25F).read<std::uint8_t>(stream), mask);
  }
}

TEST_P(Images, ReductionsTakeEachTypeAndOddValues) {
  const std::vector<float> odd{-0.0F, -kInfinity, -kNan, 0.0F, kInfinity, kNan, -1};
  std::vector<std::int64_t> order(7);
  top_k(stream, Tensor(odd, {7}), 7, {}, {.indices = order});
  EXPECT_THAT(order, ElementsAre(2, 5, 4, 0, 3, 6, 1));
  EXPECT_THAT(threshold(stream, Tensor(odd, {7}), -1).read<std::uint8_t>(stream),
              ElementsAre(255, 0, 0, 255, 255, 0, 0));

  const std::vector<Float16> halves{{0x3C00}, {0x4200}, {0xC400}};
  const std::vector<Bfloat16> brains{{0x3F80}, {0x4040}, {0xC080}};
  const Bytes bytes{1, 3, 0};
  for (const Tensor& input : {Tensor(halves, {3}), Tensor(brains, {3}), Tensor(bytes, {3})}) {
    Bytes index{kUntouched, kUntouched};
    const auto value = device.allocate<float>(1, Memory::kPinned);
    argmax(stream, input, 0, {index, Tensor(value, {1})});
    EXPECT_THAT(index, ElementsAre(1, kUntouched));
    EXPECT_THAT(value.read(stream), ElementsAre(3));
  }
}

TEST_P(Images, MistakesAreNamedAndWriteNothing) {
  const auto pixels = device.create(Bytes(4096, 1));
  const auto room = device.create(Bytes(4096, kUntouched));
  const Image image(pixels, {Pixels::kRgb8, 8, 8});
  const Tensor input(pixels, Type::kFloat32, {2, 300});
  const auto floats = [&](const Shape& shape) { return Tensor(room, Type::kFloat32, shape); };
  const Tensor tensor = floats({1, 3, 4, 4});
  const auto read = [&](const PixelLayout& layout) { image_to_tensor(stream, Image(pixels, layout), tensor); };
  const auto with = [&](const ImageOptions& options) { image_to_tensor(stream, image, tensor, options); };
  const auto crop = [&](List<Crop> crops) { crops_to_tensor(stream, image, crops, tensor); };
  const Crop whole = Crop::of({0, 0, 8, 8});
  const Bytes constant(12);

  EXPECT_FAILS(INVALID_ARGUMENT, ("stream"), image_to_tensor({}, image, tensor));
  EXPECT_FAILS(INVALID_ARGUMENT, ("pixel format"), read({Pixels::kUndefined, 8, 8}));
  EXPECT_FAILS(INVALID_ARGUMENT, ("0 pixels wide"), read({Pixels::kRgb8, 0, 8}));
  EXPECT_FAILS(INVALID_ARGUMENT, ("row pitch of 8"), read({Pixels::kRgb8, 8, 8, 8}));
  EXPECT_FAILS(INVALID_ARGUMENT, ("row pitch"), read({Pixels::kRgb8, 8, 8, ~std::uint64_t{0}}));
  EXPECT_FAILS(INVALID_ARGUMENT, ("2-byte"), read({Pixels::kRgba16f, 8, 8, 65}));
  EXPECT_FAILS(INVALID_ARGUMENT, ("UV plane"), read({Pixels::kNv12, 8, 8, 0, 32}));
  EXPECT_FAILS(OUT_OF_BOUNDS, ("6144"), read({Pixels::kNv12, 64, 64}));
  EXPECT_FAILS(OUT_OF_BOUNDS, ("`image`"), image_to_tensor(stream, Image(constant, {Pixels::kRgb8, 3, 2}), tensor));
  EXPECT_FAILS(INVALID_POINTER, ("multiple of 4"),
               image_to_tensor(stream, Image(pixels.slice(2, 16), {Pixels::kRgba32f, 1, 1}), tensor));
  EXPECT_FAILS(INVALID_POINTER, ("multiple of 2"),
               image_to_tensor(stream, image, Tensor(room.slice(1, 64), Type::kFloat16, {4, 4})));
  EXPECT_FAILS(SHAPE_MISMATCH, ("layout"), image_to_tensor(stream, image, floats({1, 8, 8, 3})));
  EXPECT_FAILS(SHAPE_MISMATCH, ("rank 2, 3 or 4"), image_to_tensor(stream, image, room));
  EXPECT_FAILS(BUFFER_TOO_SMALL, ("49152"), image_to_tensor(stream, image, floats({3, 64, 64})));
  EXPECT_FAILS(TYPE_MISMATCH, ("int32"), image_to_tensor(stream, image, Tensor(room, Type::kInt32, {4, 4})));
  EXPECT_FAILS(OVERLAP, ("overlap"), image_to_tensor(stream, Image(room, {Pixels::kRgb8, 2, 2}), tensor));
  EXPECT_FAILS(INVALID_ARGUMENT, ("channel 1"), with({.scale = {1, kInfinity}}));
  EXPECT_FAILS(INVALID_ARGUMENT, ("filter"), with({.filter = Filter{9}}));
  EXPECT_FAILS(INVALID_ARGUMENT, ("empty"), with({.crop = {1, 1, 0, 4}}));
  EXPECT_FAILS(INVALID_ARGUMENT, ("range"), with({.crop = {kNan, 1, 4, 4}}));
  EXPECT_FAILS(OUT_OF_BOUNDS, ("batch_index"), with({.batch_index = 1}));
  EXPECT_FAILS(UNSUPPORTED, ("NV12"), tensor_to_image(stream, input, Image(room, {Pixels::kNv12, 2, 2})));
  EXPECT_FAILS(INVALID_ARGUMENT, ("constant"), tensor_to_image(stream, input, Image(constant, {Pixels::kRgb8, 2, 2})));
  EXPECT_FAILS(SHAPE_MISMATCH, ("2 crops"), crop({whole, whole}));
  EXPECT_FAILS(OUT_OF_BOUNDS, ("5 by 4"), crop({{whole.corners, 5, 4}}));
  EXPECT_FAILS(INVALID_ARGUMENT, ("not convex"), crop({Crop{{{{0, 0}, {8, 0}, {0, 8}, {8, 8}}}}}));
  EXPECT_FAILS(INVALID_ARGUMENT, ("crop 0"), crop({Crop::of({0, 0, kInfinity, 1})}));
  EXPECT_FAILS(INVALID_ARGUMENT, ("no axis 2"), argmax(stream, input, 2));
  EXPECT_FAILS(INVALID_ARGUMENT, ("both"), argmax(stream, input, 1, {}));
  EXPECT_FAILS(TYPE_MISMATCH, ("300"), argmax(stream, input, 1, {room}));
  EXPECT_FAILS(SHAPE_MISMATCH, ("[2]"), argmax(stream, input, 1, {.values = floats({3})}));
  EXPECT_FAILS(OVERLAP, ("overlap"), argmax(stream, input, 1, {room.as<std::int32_t>(), room.as<float>()}));
  EXPECT_FAILS(TYPE_MISMATCH, ("int64"), argmax(stream, Tensor(pixels, Type::kInt64, {4})));
  EXPECT_FAILS(INVALID_ARGUMENT, ("301"), top_k(stream, input, 301));
  EXPECT_FAILS(BUFFER_TOO_SMALL, ("600"), threshold(stream, input, 0, room.slice(0, 599)));
  EXPECT_FAILS(OUT_OF_BOUNDS, ("dimension"), Tensor::allocate(stream, Type::kFloat32, {1LL << 40, 1LL << 40}));
  EXPECT_EQ(room.read(stream), Bytes(4096, kUntouched));

  crop({Crop::of({3, 3, 0, 0})});  // detectors do return boxes with no area
  EXPECT_THAT(tensor.read<float>(stream), testing::Each(FloatNear(1.0F / 255, 1e-7F)));
}

using States = support::OnDevice;
ON_BOTH_DEVICES(States);

TEST_P(States, AdvanceOncePerRunAndReset) {
  const Session session = load("running_sum");
  const State zeros = session.create_state({{"next", "total", Tensor::blank(Type::kFloat32, {2})}});
  const State given = session.create_state({{"next", "total", std::vector<float>{100, 200}}});
  const auto x = device.create(std::vector<float>{1, 2});
  const std::array streams{stream, device.create_stream(), Stream()};
  session.warm_up(stream, {{"x", x}}, {"doubled"}, zeros);
  for (int round = 0; round < 2; ++round) {
    for (int step = 1; step <= 9; ++step) {
      const auto n = static_cast<float>(step);
      const Stream& on = streams.at(step % streams.size());
      const Tensor doubled = session.run(on, {{"x", x}}, {"doubled"}, {.state = zeros})[0];
      const Tensor next = session.run(on, {{"x", x}}, {"next"}, {.state = given})[0];
      EXPECT_THAT(doubled.read<float>(on), ElementsAre(2 * n, 4 * n));
      EXPECT_THAT(next.read<float>(on), ElementsAre(100 + n, 200 + 2 * n));
      next.buffer<float>().write(on, {-1, -1});  // an output is the caller's own
    }
    zeros.reset();
    given.reset();
  }
}

TEST_P(States, HoldSeveralValuesAndGrow) {
  const Session pair = load("fibonacci");
  const State numbers = pair.create_state({{"next_a", "a"}, {"next_b", "b", std::vector<std::int64_t>{1}}});
  for (const float expected : {1.0F, 1.0F, 2.0F, 3.0F, 5.0F, 8.0F, 13.0F, 21.0F}) {
    EXPECT_THAT(pair.run(stream, {}, {"y"}, {.state = numbers})[0].read<float>(stream), ElementsAre(expected));
  }
  const State same = pair.create_state({{"next_b", "a", std::vector<std::int64_t>{1}}, {"next_b", "b"}});
  for (const float expected : {0.0F, 1.0F, 2.0F, 4.0F, 8.0F}) {
    EXPECT_THAT(pair.run(stream, {}, {"y"}, {.state = same})[0].read<float>(stream), ElementsAre(expected));
  }

  const Session cache = load("growing_cache");
  const State past = cache.create_state({{"present", "past", Tensor::blank(Type::kFloat32, {0})}});
  for (int round = 0; round < 3; ++round, past.reset()) {
    for (const float n : {1.0F, 2.0F, 3.0F, 4.0F}) {
      EXPECT_THAT(cache.run(stream, {{"x", std::array{n}}}, {"y"}, {.state = past})[0].read<float>(stream),
                  ElementsAre(n * (n + 1) / 2));
    }
  }
}

TEST_P(States, MistakesAreNamedAndAdvanceNothing) {
  const Session session = load("running_sum");
  const std::vector<float> one{1};
  const State state = session.create_state({{"next", "total", one}});
  std::vector<float> two(2);
  EXPECT_FAILS(UNKNOWN_NAME, ("nxet"), session.create_state({{"nxet", "total", one}}));
  EXPECT_FAILS(SHAPE_MISMATCH, ("total", "initial shape"), session.create_state({{"next", "total"}}));
  EXPECT_FAILS(DUPLICATE_NAME, ("total"), session.create_state({{"next", "total", one}, {"doubled", "total", one}}));
  EXPECT_FAILS(TYPE_MISMATCH, ("'y'", "int64"), load("fibonacci").create_state({{"y", "a"}}));
  EXPECT_FAILS(INVALID_ARGUMENT, ("another session"), load("running_sum").run({{"x", one}}, {}, {.state = state}));
  EXPECT_FAILS(DUPLICATE_NAME, ("leave it out"), session.run({{"x", one}, {"total", one}}, {}, {.state = state}));
  EXPECT_FAILS(MISSING_INPUT, ("'x'"), session.run(stream, {}, {}, {.state = state}));
  EXPECT_FAILS(SHAPE_MISMATCH, ("doubled"), session.run({{"x", one}}, {{"doubled", two, {2}}}, {.state = state}));
  EXPECT_THAT(session.run({{"x", one}}, {}, {.state = state})["next"].read<float>(), ElementsAre(2));
}

using GpuPipeline = support::OnGpu;

TEST_F(GpuPipeline, OnlyEnqueuesAndReplaysInPlaceWithState) {
  const Session session = load("running_sum");
  const State state = session.create_state({{"next", "total", Tensor::blank(Type::kFloat32, {64})}});
  const Image image(device.create(Bytes(256, 255)), {Pixels::kGray8, 16, 16});
  const auto x = device.allocate<float>(64);
  const auto y = device.allocate<float>(64);
  const auto best = device.allocate<float>(1);
  const auto frame = [&] {
    image_to_tensor(stream, image, Tensor(x, {8, 8}));
    const Report report = session.run(stream, {{"x", x}}, {{"doubled", y}}, {.state = state}).report;
    argmax(stream, Tensor(y, {64}), 0, {.values = best});
    return report;
  };
  session.warm_up(stream, {{"x", x}}, {{"doubled", y}}, state);
  EXPECT_EQ(frame().path, Path::kReplay);

  support::Gate gate(device, stream);
  for (int i = 0; i < 9; ++i) {
    const Report report = frame();
    EXPECT_EQ(report.path, Path::kReplay) << report.path_reason;
    EXPECT_EQ(report.bytes_copied + report.bytes_uploaded + report.bytes_downloaded, 0U);
  }
  gate.open();
  EXPECT_THAT(best.read(stream), ElementsAre(20));
}

}  // namespace
}  // namespace indwell
