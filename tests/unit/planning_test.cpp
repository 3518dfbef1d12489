#include "planning.hpp"

#include <gtest/gtest.h>

#include <ctime>
#include <functional>
#include <protozero/pbf_writer.hpp>

#include "engine/launcher.hpp"
#include "ops/coverage.hpp"
#include "support/fixture.hpp"

namespace iw::test {
namespace {

using engine::Limits;

// An RTX 2060, an A100, an RTX 3060, 4090, an H100 and an RTX 5070.
constexpr auto kGpus = std::to_array<Limits>({{75, 30, 64 << 10, 64 << 10},
                                              {80, 108, 163 << 10, 164 << 10},
                                              {86, 28, 99 << 10, 100 << 10},
                                              {89, 128, 99 << 10, 100 << 10},
                                              {90, 132, 227 << 10, 228 << 10},
                                              {120, 48, 99 << 10, 100 << 10}});

model::Source source_of(const std::filesystem::path& path) {
  return model::Source::from_path(path.string(), "");
}

void expect_consistent_passes(const std::filesystem::path& path) {
  const auto source = source_of(path);
  const onnx::Model proto = onnx::read_model(source);
  int passes = 0;
  const auto observe = [&](std::string_view pass, const ir::Graph& graph) {
    ++passes;
    EXPECT_EQ(ir::find_inconsistency(graph), "") << path << " after " << pass;
  };
  engine::compile(proto, ops::find_host_inputs(proto), nullptr, {.observe = observe});
  EXPECT_GT(passes, 1);
}

TEST(Passes, LeaveTheGraphConsistent) {
  for (const char* name : {"det", "rec", "cls"}) expect_consistent_passes(support::model_path(name));
  int compiled = 0;
  for (const char* folder : {"fusion", "samples"}) {
    for (const auto& entry : std::filesystem::directory_iterator(support::models_folder() / folder)) {
      if (entry.path().extension() != ".onnx") continue;
      const auto source = source_of(entry.path());
      if (!engine::Model(onnx::read_model(source), {}).likely()) continue;
      expect_consistent_passes(entry.path());
      ++compiled;
    }
  }
  EXPECT_GT(compiled, 200);
}

TEST(Planning, RealModelsFitEveryGpu) {
  const std::map<std::string, std::vector<std::vector<std::int64_t>>> models{
      {"det", {{1, 3, 32, 32}, {1, 3, 736, 1280}, {2, 3, 2176, 3840}}},
      {"rec", {{1, 3, 48, 16}, {6, 3, 48, 320}, {32, 3, 48, 2000}}},
      {"cls", {{1, 3, 48, 192}, {64, 3, 48, 192}}}};
  for (const auto& [name, shapes] : models) {
    const auto source = source_of(support::model_path(name));
    for (Limits gpu : kGpus) {
      engine::Model model(onnx::read_model(source), {.tf32 = gpu.compute_capability >= 80});
      ASSERT_TRUE(model.likely()) << name;
      for (const std::uint32_t cap : {gpu.shared_memory_cap, 48U << 10U}) {
        gpu.shared_memory_cap = cap;
        for (const auto& shape : shapes) {
          SCOPED_TRACE(format("{} at {} on sm_{} with {} bytes", name, to_text(shape), gpu.compute_capability, cap));
          const Feed feed{NoMemory::address(), Shape(shape)};
          const Planned planned = plan_run(model, {&feed, 1}, gpu);
          EXPECT_EQ(planned.program, model.likely());
          EXPECT_GE(planned.plan.launches.size(), planned.program->steps.size());
          const auto preloaded = engine::possible_kernels(*planned.program);
          for (const engine::Launch& launch : planned.plan.launches) {
            const std::string_view kernel = launch.module->names[launch.kernel];
            EXPECT_TRUE(can_launch(launch.shape, gpu)) << kernel;
            EXPECT_FALSE(gpu.compute_capability < 80 && kernel.ends_with("tf32")) << kernel;
            EXPECT_TRUE(preloaded.contains({launch.module, launch.kernel})) << kernel;
          }
        }
      }
    }
  }
}

/// Writes a model whose input "x" is floats of [n, 8, h, 8].
class ModelWriter {
 public:
  std::string node(const char* type, const std::vector<std::string>& inputs) {
    std::string output = format("t{}", nodes++);
    protozero::pbf_writer node(graph_, 1);
    for (const std::string& input : inputs) node.add_string(1, input);
    node.add_string(2, output);
    node.add_string(4, type);
    if (std::string_view(type) == "Concat") {
      protozero::pbf_writer axis(node, 5);
      axis.add_string(1, "axis");
      axis.add_int64(3, 1);
    }
    return output;
  }

  /// No two are equal.
  std::string weight(const std::vector<std::int64_t>& dims) {
    std::string name = format("k{}", weights_++);
    const std::vector<float> values(byte_size(INDWELL_TYPE_UINT8, dims), static_cast<float>(weights_) + 0.5F);
    protozero::pbf_writer tensor(graph_, 5);
    tensor.add_packed_int64(1, dims.begin(), dims.end());
    tensor.add_int32(2, INDWELL_TYPE_FLOAT32);
    tensor.add_packed_float(4, values.begin(), values.end());
    tensor.add_string(8, name);
    return name;
  }

  std::string finish(const std::vector<std::string>& outputs) {
    declare(11, "x", {-1, 8, -1, 8});
    for (const std::string& output : outputs) declare(12, output, {});
    std::string bytes;
    protozero::pbf_writer model(bytes);
    model.add_int64(1, 10);
    model.add_message(7, graph_bytes_);
    protozero::pbf_writer(model, 8).add_int64(2, 21);
    return bytes;
  }

  int nodes = 0;

 private:
  void declare(protozero::pbf_tag_type field, const std::string& name, const std::vector<std::int64_t>& dims) {
    protozero::pbf_writer port(graph_, field);
    port.add_string(1, name);
    protozero::pbf_writer type(port, 2);
    protozero::pbf_writer tensor(type, 1);
    tensor.add_int32(1, INDWELL_TYPE_FLOAT32);
    protozero::pbf_writer shape(tensor, 2);
    for (const std::int64_t dim : dims) protozero::pbf_writer(shape, 1).add_int64(1, dim);
  }

  std::string graph_bytes_;
  protozero::pbf_writer graph_{graph_bytes_};
  int weights_ = 0;
};

struct Growth {
  const char* name;
  /// Adds a layer after `last`.
  std::string (*layer)(ModelWriter& to, const std::string& last);
  /// The operator that takes every layer's result; "" if they are all outputs; or null if only the last counts.
  const char* joined_by = nullptr;
};

std::string scaled(ModelWriter& to, const std::string& x) {
  return to.node("Tanh", {to.node("Mul", {x, to.weight({})})});
}

std::string convolved(ModelWriter& to, const std::string& x) {
  return to.node("Relu", {to.node("Conv", {x, to.weight({8, 8, 1, 1})})});
}

std::string attended(ModelWriter& to, const std::string& x) {
  const auto projected = [&] { return to.node("MatMul", {x, to.weight({8, 8})}); };
  const std::string keys = projected();
  return to.node("MatMul", {to.node("Softmax", {to.node("MatMul", {projected(), keys})}), projected()});
}

std::string folded(ModelWriter& to, const std::string& x) {
  return to.node("Add", {x == "x" ? to.node("Conv", {x, to.weight({8, 8, 1, 1})}) : x, to.weight({8, 1, 1})});
}

// clang-format off
constexpr auto kGrowths = std::to_array<Growth>({
    {"ElementWiseChain", scaled},
    {"ConvolutionChain", convolved},
    {"AttentionChain", attended},
    {"BiasChain", folded},
    {"ViewChain", [](ModelWriter& to, const std::string& x) { return to.node("Neg", {to.node("Transpose", {x})}); }},
    {"ConstantChain", [](ModelWriter& to, const std::string& x) {
       return scaled(to, x == "x" ? to.weight({8, 8, 8}) : x); }},
    {"SummedSiblings", [](ModelWriter& to, const std::string&) { return scaled(to, "x"); }, "Sum"},
    {"JoinedSiblings", [](ModelWriter& to, const std::string&) { return convolved(to, "x"); }, "Concat"},
    {"AttendingSiblings", [](ModelWriter& to, const std::string&) { return attended(to, "x"); }, "Sum"},
    {"SiblingOutputs", [](ModelWriter& to, const std::string&) { return convolved(to, "x"); }, ""},
});
// clang-format on

double seconds_to_load_and_plan(const Growth& growth, int nodes) {
  ModelWriter writer;
  std::vector<std::string> results;
  while (writer.nodes < nodes) results.push_back(growth.layer(writer, results.empty() ? "x" : results.back()));
  if (growth.joined_by == nullptr) {
    results = {results.back()};
  } else if (*growth.joined_by != '\0') {
    results = {writer.node(growth.joined_by, results)};
  }
  const std::string bytes = writer.finish(results);

  const std::clock_t start = std::clock();
  const auto source = model::Source::from_bytes(std::as_bytes(std::span(bytes)), "");
  engine::Model model(onnx::read_model(source), {});
  EXPECT_TRUE(model.likely()) << model.fault();
  EXPECT_EQ(model.describe(source).outputs.size(), results.size());
  const Feed feed{NoMemory::address(), Shape(std::vector<std::int64_t>{2, 8, 8, 8})};
  EXPECT_FALSE(plan_run(model, {&feed, 1}, kGpus[2]).plan.launches.empty());
  return static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
}

using Loading = testing::TestWithParam<Growth>;

#if defined(NDEBUG) && !defined(_WIN32)
constexpr int kMostNodes = 50000;
#else
// A sanitizer's build is many times slower, and Wine's heap searches a list of its free blocks, which is quadratic.
constexpr int kMostNodes = 5000;
#endif

TEST_P(Loading, GrowsLinearly) {
  // Twenty times the nodes would take 400 times as long if it were quadratic. Caches account for some more than 20.
  const double small = std::max(seconds_to_load_and_plan(GetParam(), kMostNodes / 20), 0.01);
  EXPECT_LT(seconds_to_load_and_plan(GetParam(), kMostNodes), 70 * small);
}

INSTANTIATE_TEST_SUITE_P(, Loading, testing::ValuesIn(kGrowths), [](const auto& each) { return each.param.name; });

}  // namespace
}  // namespace iw::test
