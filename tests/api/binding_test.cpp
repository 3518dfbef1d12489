#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>

#include "support/cuda.hpp"
#include "support/fixture.hpp"

namespace {

using indwell::Memory;
using indwell::Shape;
using indwell::Tensor;
using indwell::Type;
using support::affine;
using support::small_numbers;
using Floats = std::vector<float>;
constexpr std::array kKinds{Memory::kDevice, Memory::kHost, Memory::kPinned};
// Enough for a GPU to go from a plain run to a replay.
constexpr unsigned kRounds = 5;

using Binding = support::OnDevice;
ON_BOTH_DEVICES(Binding);
using GpuBinding = support::OnGpu;

TEST_P(Binding, DescribesTheModel) {
  const auto session = load("pair");
  const auto inputs = session.inputs();
  ASSERT_EQ(inputs.size(), 2U);
  EXPECT_EQ(inputs[1].name, "b");
  EXPECT_EQ(inputs[1].type, Type::kFloat32);
  EXPECT_EQ(inputs[1].shape, (Shape{-1, 3}));
  EXPECT_EQ(inputs[1].dimension_names, (std::vector<std::string>{"N", ""}));
  EXPECT_EQ(session.outputs().at(1).name, "product");
  EXPECT_EQ(session.metadata("labels"), "cat,dog");
  EXPECT_EQ(session.metadata("other"), std::nullopt);
  EXPECT_EQ(nlohmann::json::parse(session.describe())["producer"], "indwell tests");
  EXPECT_FALSE(load("any_rank").inputs().at(0).has_shape);
  EXPECT_TRUE(load("loop").inputs().at(0).has_shape);
}

TEST_P(Binding, TakesEveryKindOfMemoryAlignedOrNot) {
  const auto session = load("affine");
  unsigned seed = 0;
  for (const Memory from : kKinds) {
    for (const Memory to : kKinds) {
      for (const unsigned offset : {0U, 1U}) {
        const auto x = device.allocate<float>(1001, from).slice(offset, 1000);
        const auto y = device.allocate<float>(1001, to).slice(offset, 1000);
        for (unsigned round = 0; round < kRounds; ++round) {
          const Floats values = small_numbers(1000, ++seed);
          x.write(stream, values);
          session.run(stream, {{"x", x}}, {round % 2 == 0 ? indwell::Output("y", y) : indwell::Output("y", y, {1000})});
          ASSERT_EQ(y.read(stream), affine(values)) << seed;
        }
      }
    }
  }
}

TEST_P(Binding, OutputsAreChosenByNameAndPooledOnesOutliveLaterRuns) {
  auto session = load("pair");
  std::vector<Tensor> kept;
  for (unsigned round = 0; round < 2 * kRounds; ++round) {
    const Floats a(300'000, static_cast<float>(round));
    const Floats b(300'000, 3);
    const auto result = session.run(stream, {{"b", b}, {"a", a}}, {"product"});
    ASSERT_EQ(result.outputs.size(), 1U);
    kept.push_back(result["product"]);
  }
  const auto all = session.run({{"a", Floats{1, 2, 3}}, {"b", Floats{4, 5, 6}}});
  session = {};
  EXPECT_EQ(all["sum"].read<float>(), (Floats{5, 7, 9}));
  EXPECT_EQ(all[1].shape(), (Shape{1, 3}));
  for (unsigned round = 0; round < kept.size(); ++round) {
    EXPECT_TRUE(kept[round].read<float>() == Floats(300'000, 3.0F * static_cast<float>(round))) << round;
  }
}

TEST_P(Binding, OutputWiredToAnInputIsWritten) {
  const auto session = load("wired");
  const auto x = device.allocate<float>(4);
  const auto x_out = device.allocate<float>(4);
  const auto z_out = device.allocate<float>(4);
  for (unsigned round = 0; round < kRounds; ++round) {
    const Floats values = small_numbers(4, round);
    const Floats z = small_numbers(4, 100 + round);
    x.write(stream, values);
    const auto result = session.run(stream, {{"x", x}, {"z", z}}, {{"x", x_out, {4}}, {"z", z_out}, "y"});
    EXPECT_FALSE(result.report.waited) << result.report.wait_reason;
    EXPECT_EQ(x_out.read(stream), values);
    EXPECT_EQ(z_out.read(stream), z);
    EXPECT_EQ(result["y"].read<float>(stream).at(3), -values[3]);

    const auto alone = session.run(stream, {{"x", x}, {"z", z}}, {"x"});
    x.write(stream, Floats(4, 99));
    EXPECT_EQ(alone["x"].read<float>(stream), values);
  }
}

TEST_P(Binding, RefusesOverlapsAndNamesGivenTwice) {
  const auto session = load("pair");
  const auto memory = device.create(Floats{1, 2, 3, 4, 5, 6, 0, 0, 0, 0, 0, 0});
  const auto a = memory.slice(0, 3);
  const auto b = memory.slice(3, 3);
  EXPECT_FAILS(OVERLAP, ("'sum'", "'b'"), session.run({{"a", a}, {"b", b}}, {{"sum", memory.slice(5, 3)}}));
  EXPECT_FAILS(OVERLAP, ("'sum'", "'product'"),
               session.run({{"a", a}, {"b", b}}, {{"sum", memory.slice(6, 3)}, {"product", memory.slice(8, 3)}}));
  EXPECT_FAILS(DUPLICATE_NAME, ("'sum'"), session.run({{"a", a}, {"b", b}}, {"sum", "sum"}));
  EXPECT_FAILS(DUPLICATE_NAME, ("'a'"), session.run({{"a", a}, {"a", b}}));
  const auto square = device.allocate<float>(16);
  EXPECT_FAILS(OVERLAP, (), load("square").run({{"x", square}}, {{"y", square}}));

  session.run({{"a", a}, {"b", a}}, {{"sum", memory.slice(6, 3)}, {"product", memory.slice(9, 3)}});
  EXPECT_EQ(memory.read(), (Floats{1, 2, 3, 4, 5, 6, 2, 4, 6, 1, 4, 9}));
}

TEST_P(Binding, ReadsAHostInputWhenCalled) {
  const auto session = load("affine");
  Floats x(50'000);
  const indwell::Input bound("x", x);
  std::vector<Tensor> results;
  for (unsigned round = 0; round < 20; ++round) {
    std::ranges::fill(x, static_cast<float>(round));
    results.push_back(session.run(stream, {bound})[0]);
    std::ranges::fill(x, -1.0F);
  }
  for (unsigned round = 0; round < results.size(); ++round) {
    EXPECT_TRUE(results[round].read<float>(stream) == affine(Floats(x.size(), static_cast<float>(round)))) << round;
  }
}

TEST_P(Binding, ShapesThatDependOnData) {
  const auto session = load("positives");
  const auto room = device.allocate<float>(130);
  const auto input_with = [](std::size_t positives) {
    Floats x(200, -1);
    std::fill_n(x.begin(), positives, 5.0F);
    return x;
  };
  for (const std::int64_t rows : {100, 96, 0, 120}) {
    const Floats x = input_with(rows);
    EXPECT_EQ(session.run(stream, {{"x", x}})["y"].read<float>(stream), Floats(rows, 5));
    room.write(stream, Floats(130, 7));
    EXPECT_EQ(session.run(stream, {{"x", x}}, {{"y", room}})["y"].shape(), Shape{rows});
    Floats expected(130, 7);
    std::fill_n(expected.begin(), rows, 5.0F);
    EXPECT_EQ(room.read(stream), expected);
  }

  room.write(stream, Floats(130, 7));
  try {
    session.run(stream, {{"x", input_with(120)}}, {{"y", room.slice(0, 100)}});
    ADD_FAILURE();
  } catch (const indwell::Error& error) {
    EXPECT_EQ(error.code(), INDWELL_ERROR_BUFFER_TOO_SMALL);
    EXPECT_EQ(error.bytes_needed(), 480U);
    EXPECT_EQ(error.bytes_held(), 400U);
  }
  EXPECT_FAILS(SHAPE_MISMATCH, ("'y'", "[120]", "[100]"),
               session.run(stream, {{"x", input_with(120)}}, {{"y", room, {100}}}));
  EXPECT_EQ(room.read(stream), Floats(130, 7));
}

TEST_P(Binding, AWarmShapeStillChecksItsOutput) {
  const auto session = load("affine");
  const auto x = device.create(Floats(8, 1));
  const auto y = device.create(Floats(8, 0));
  for (unsigned round = 0; round < kRounds; ++round) session.run(stream, {{"x", x}}, {{"y", y}});
  EXPECT_FAILS(BUFFER_TOO_SMALL, ("32 bytes"), session.run(stream, {{"x", x}}, {{"y", y.slice(0, 7)}}));
  EXPECT_FAILS(BUFFER_TOO_SMALL, ("'y'"), session.run(stream, {{"x", x}}, {{"y", y.slice(0, 7), {8}}}));
  EXPECT_FAILS(SHAPE_MISMATCH, ("[2, 4]"), session.run(stream, {{"x", x}}, {{"y", y, {2, 4}}}));
}

TEST_P(Binding, NamesWhatIsWrongAndStaysUsable) {
  const auto session = load("pair");
  const Floats six(6, 1);
  Floats out(6);
  std::vector<double> doubles(6);
  EXPECT_FAILS(MISSING_INPUT, ("'b'", "float32 [?, 3]"), session.run({{"a", six}}));
  EXPECT_FAILS(UNKNOWN_NAME, ("'c'", "'a', 'b'"), session.run({{"a", six}, {"c", six}}));
  EXPECT_FAILS(UNKNOWN_NAME, ("'total'", "'sum', 'product'"), session.run({{"a", six}, {"b", six}}, {"total"}));
  EXPECT_FAILS(TYPE_MISMATCH, ("'b'", "float64", "float32"), session.run({{"a", six}, {"b", doubles}}));
  EXPECT_FAILS(TYPE_MISMATCH, ("'sum'"), session.run({{"a", six}, {"b", six}}, {{"sum", doubles}}));
  EXPECT_FAILS(SHAPE_MISMATCH, ("'b'", "rank 1", "[?, 3]"), session.run({{"a", six}, {"b", six, {6}}}));
  EXPECT_FAILS(SHAPE_MISMATCH, ("[3, 2]", "[?, 3]"), session.run({{"a", six}, {"b", six, {3, 2}}}));
  EXPECT_FAILS(SHAPE_MISMATCH, ("4 elements"), session.run({{"a", six}, {"b", Floats(4)}}));
  EXPECT_FAILS(SHAPE_MISMATCH, ("Give the shape"), load("blur").run({{"x", six}}));
  EXPECT_FAILS(OUT_OF_BOUNDS, ("'b'", "36 bytes"), session.run({{"a", six}, {"b", six, {3, 3}}}));
  EXPECT_FAILS(INVALID_ARGUMENT, ("negative"), session.run({{"a", six}, {"b", six, {-2, 3}}}));
  EXPECT_FAILS(INVALID_ARGUMENT, ("too many"), session.run({{"a", six}, {"b", six, {std::int64_t{1} << 62, 3}}}));
  EXPECT_FAILS(INVALID_ARGUMENT, ("constant"), session.run({{"a", six}, {"b", six}}, {{"sum", six}}));
  EXPECT_FAILS(INVALID_POINTER, ("'b'", "null"),
               session.run({{"a", six}, {"b", Tensor::at(Memory::kDevice, nullptr, Type::kFloat32, {2, 3})}}));
  EXPECT_FAILS(RUN_FAILED, ("node", "broadcast"), session.run({{"a", six}, {"b", Floats(9)}}, {"sum"}));

  session.run({{"a", six}, {"b", six}}, {{"sum", out}});
  EXPECT_EQ(out, Floats(6, 2));
}

TEST_P(Binding, ScalarsEmptyTensorsAndHighRanks) {
  const auto session = load("any_rank");
  for (unsigned round = 0; round < kRounds; ++round) {
    for (const Shape& shape : {Shape{}, Shape{0}, Shape{3, 0, 2}, Shape{2, 1, 2, 1, 2, 1, 2, 3}}) {
      Floats x = small_numbers(Tensor::blank(Type::kFloat32, shape).size(), round);
      const auto y = session.run(stream, {{"x", x, shape}})["y"];
      EXPECT_EQ(y.shape(), shape);
      for (float& value : x) value = -value;
      EXPECT_EQ(y.read<float>(stream), x);
    }
    const Tensor nothing = Tensor::at(Memory::kDevice, nullptr, Type::kFloat32, {0});
    EXPECT_EQ(session.run(stream, {{"x", nothing}}, {{"y", nothing}})["y"].shape(), Shape{0});
  }
}

TEST_P(Binding, TensorsOver4GiB) {
  constexpr std::uint64_t kSize = (std::uint64_t{4} << 30) + 4096;
  if (device.info().free_memory < 4 * kSize) GTEST_SKIP() << "too little memory";
  const auto x = device.allocate<std::uint8_t>(kSize);
  const auto y = device.allocate<std::uint8_t>(kSize);
  x.write({1, 2, 3}, kSize - 3);
  y.write({0, 0, 0}, kSize - 3);
  EXPECT_EQ(load("bytes").run({{"x", x}}, {{"y", y, {kSize}}})["y"].size(), kSize);
  EXPECT_EQ(y.slice(kSize - 3, 3).read(), (std::vector<std::uint8_t>{1, 2, 3}));
}

TEST_P(Binding, EveryElementTypeRoundTrips) {
  struct Case {
    Type type;
    std::vector<std::uint8_t> bytes;
    Floats values;
  };
  const std::vector<Case> cases{
      {Type::kBool, {1, 0, 1}, {1, 0, 1}},
      {Type::kUint8, {200, 3}, {200, 3}},
      {Type::kInt8, {0xFE}, {-2}},
      {Type::kUint16, {0, 0x80}, {32768}},
      {Type::kInt16, {0xFF, 0xFF}, {-1}},
      {Type::kInt32, {0, 0, 1, 0}, {65536}},
      {Type::kUint32, {7, 0, 0, 0}, {7}},
      {Type::kInt64, {0, 0, 0, 0, 1, 0, 0, 0}, {4294967296.0F}},
      {Type::kUint64, {9, 0, 0, 0, 0, 0, 0, 0}, {9}},
      {Type::kFloat64, {0, 0, 0, 0, 0, 0, 0xF8, 0x3F}, {1.5}},
      {Type::kFloat16, {0x00, 0x3E, 0x00, 0xC0}, {1.5, -2}},
      {Type::kBfloat16, {0xC0, 0x3F}, {1.5}},
      {Type::kFloat8E4m3fn, {0x38, 0xC0}, {1, -2}},
      {Type::kFloat8E4m3fnuz, {0x40}, {1}},
      {Type::kFloat8E5m2, {0x3C, 0x3E}, {1, 1.5}},
      {Type::kFloat8E5m2fnuz, {0x40}, {1}},
      {Type::kUint4, {0xF1, 0x02}, {1, 15, 2}},
      {Type::kInt4, {0x21, 0xF3, 0x78, 0x05}, {1, 2, 3, -1, -8, 7, 5}},
      {Type::kFloat8E8m0, {127, 129}, {1, 4}},
      {Type::kUint2, {0b11100100, 0b01}, {0, 1, 2, 3, 1}},
      {Type::kInt2, {0b11100100}, {0, 1, -2, -1}},
  };
  const auto runtime = nlohmann::json::parse(indwell::diagnose())["libraries"][0]["version"].get<std::string>();
  for (const Case& each : cases) {
    if (each.type >= Type::kFloat8E8m0 && runtime < "1.27") continue;  // older ones have no casts for these
    SCOPED_TRACE(name_of(each.type));
    const auto session =
        load("type_" + std::to_string(static_cast<int>(each.type)), {.optimization = indwell::Optimization::kNone});
    EXPECT_EQ(session.inputs().at(0).type, each.type);
    const Tensor x(device.create(each.bytes), each.type, {static_cast<std::int64_t>(each.values.size())});
    for (unsigned round = 0; round < 3; ++round) {
      const auto result = session.run(stream, {{"x", x}});
      EXPECT_EQ(result["wide"].read<float>(stream), each.values);
      EXPECT_EQ(result["back"].type(), each.type);
      EXPECT_EQ(result["back"].buffer().as<std::uint8_t>().read(stream), each.bytes);
    }
  }
}

TEST_P(Binding, MisspeltOptionsAreErrors) {
  EXPECT_FAILS(UNKNOWN_OPTION, ("session.disable_prepaking"),
               load("affine", {.config = {{"session.disable_prepaking", "1"}}}));
  EXPECT_FAILS(UNKNOWN_OPTION, ("use_tf33"), load("affine", {.provider_options = {{"use_tf33", "1"}}}));
  EXPECT_FAILS(INVALID_ARGUMENT, ("enable_cuda_graph"),
               load("affine", {.provider_options = {{"enable_cuda_graph", "1"}}}));
  EXPECT_FAILS(INVALID_ARGUMENT, ("intra_op_threads"), load("affine", {.intra_op_threads = -1}));
  const auto session = load("affine", {.intra_op_threads = 2,
                                       .inter_op_threads = 2,
                                       .config = {{"session.disable_prepacking", "1"}},
                                       .provider_options = {{"use_tf32", "0"}}});
  EXPECT_EQ(session.run({{"x", Floats{1}}})[0].read<float>(), Floats{3});
}

TEST_P(Binding, MessagesGoToTheCallbackAndNowhereElse) {
  const auto messages = std::make_shared<std::string>();
  testing::internal::CaptureStderr();
  auto session = load("pair", {.log = [messages](indwell::LogLevel, std::string_view text) { *messages += text; }});
  EXPECT_FAILS(RUN_FAILED, (), session.run({{"a", Floats(6)}, {"b", Floats(9)}}));
  EXPECT_FAILS(RUN_FAILED, (), load("pair").run({{"a", Floats(6)}, {"b", Floats(9)}}));
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
  EXPECT_NE(messages->find("broadcast"), std::string::npos) << *messages;
  session = {};
  indwell::finish_releases();
  EXPECT_EQ(messages.use_count(), 1);
}

TEST_F(GpuBinding, RawPointersAreCheckedBeforeAnyLaunch) {
  const auto session = load("affine");
  const support::DeviceBlock block(device, 400);
  Floats host(100, 1);
  EXPECT_FAILS(INVALID_POINTER, ("'x'", "pageable"),
               session.run(stream, {{"x", Tensor::at(Memory::kDevice, host.data(), {100})}}));
  EXPECT_FAILS(INVALID_POINTER, ("'y'", "past the end"),
               session.run(stream, {{"x", host}}, {{"y", Tensor::at(Memory::kDevice, block.data() + 1, {100})}}));
  EXPECT_EQ(session.stats().plain_runs, 0U);
  const auto report =
      session.run(stream, {{"x", host}}, {{"y", Tensor::at(Memory::kDevice, block.data(), {100})}}).report;
  EXPECT_EQ(report.bytes_uploaded, 400U);
  EXPECT_EQ(device.wrap<float>(block.data(), 100).read(stream), Floats(100, 3));
}

TEST_F(GpuBinding, ComputeNodesOnTheCpuAreListedOrRefused) {
  const auto nodes = nlohmann::json::parse(load("determinant").describe())["cpu_nodes"];
  EXPECT_EQ(nodes, nlohmann::json::parse(R"([{"name": "det", "operator": "Det"}])"));
  EXPECT_FAILS(CPU_NODES, ("Det 'det'"), load("determinant", {.refuse_cpu_nodes = true}));
  EXPECT_NO_THROW(static_cast<void>(load("rec", {.refuse_cpu_nodes = true})));  // it has only shape arithmetic there
}

}  // namespace
