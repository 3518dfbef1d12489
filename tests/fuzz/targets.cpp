#include "targets.hpp"

#include <cstdio>
#include <cstdlib>
#include <protozero/exception.hpp>
#include <stdexcept>

#include "core/error.hpp"
#include "engine/model.hpp"
#include "engine/plan.hpp"
#include "model/external_data.hpp"
#include "model/source.hpp"
#include "npy.hpp"
#include "text.hpp"

namespace fuzz {
namespace {

void require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "not so: %s\n", what);
  std::abort();
}

void npy(std::string_view input) {
  require(cli::to_utf8(cli::to_utf32(input)) == input, "any bytes survive UTF-32");
  require(cli::printable(input.substr(0, 256)).find_first_of("\x1b\n\r") == std::string::npos, "text stays text");
  cli::Array array;
  try {
    array = cli::parse_npy(input);
  } catch (const std::runtime_error&) {
    return;
  }
  const cli::Array again = cli::parse_npy(cli::format_npy(array));
  require(again.shape == array.shape && again.data == array.data && again.kind == array.kind,
          "an array survives saving");
}

void model(std::string_view input) {
  try {
    // With no base folder, a location that the input names is refused and never opened.
    static_cast<void>(iw::model::Source::from_bytes(std::as_bytes(std::span(input)), ""));
  } catch (const iw::Error&) {  // any other exception is a fault
  }
  try {
    std::map<std::string, std::string> moved;
    for (const auto& [location, size] : iw::model::external_locations(input)) moved[location] = location + ".moved";
    for (const auto& [location, size] : iw::model::external_locations(iw::model::relocate_weights(input, moved))) {
      require(location.empty() || location.ends_with(".moved"), "every location that is named is moved");
    }
  } catch (const protozero::exception&) {
  } catch (const iw::Error&) {
  }
}

/// Hands out addresses that nothing reads.
class NoMemory final : public iw::engine::Arena {
 public:
  std::byte* allocate(std::uint64_t size) override {
    if (size > (std::uint64_t{1} << 36U)) iw::fail(INDWELL_ERROR_OUT_OF_MEMORY, "no GPU has that much");
    return reinterpret_cast<std::byte*>(std::uintptr_t{1} << 40U);  // NOLINT(performance-no-int-to-ptr)
  }
  void release(std::byte* /*block*/) override {}
};

/// Imports, compiles and plans, with 8 for each open size and 1 for each value that is read on the host.
void engine(std::string_view input) {
  try {
    const auto source = iw::model::Source::from_bytes(std::as_bytes(std::span(input)), "");
    iw::engine::Model model(iw::onnx::read_model(source), {});
    require(!model.likely() || model.coverage().uncovered.empty(), "a model with a program is covered");
    if (!model.coverage().uncovered.empty()) return;
    std::vector<std::int64_t> ones(iw::ir::kMostFolded + 1, 1);
    std::vector<iw::Feed> feeds;
    for (const iw::onnx::Declaration& port : model.proto().graph.inputs) {
      std::vector<std::int64_t> shape = port.dims;
      std::ranges::replace(shape, -1, 8);
      feeds.push_back({reinterpret_cast<std::byte*>(ones.data()), iw::Shape(shape)});
    }
    auto [program, sizes] = model.program_for(feeds);
    iw::engine::Bindings bindings{std::vector<std::byte*>(program->buffers.size())};
    NoMemory arena;
    const iw::engine::Limits limits{86, 28, 48 << 10};
    iw::engine::Planner planner(*program, sizes, limits, bindings, arena);
    planner.check(0);
    std::vector<const iw::engine::Step*> steps;
    for (const iw::engine::Step& step : program->steps) {
      if (step.form == nullptr) break;
      if (sizes(step.when) != 0) steps.push_back(&step);
    }
    planner.lay_out(steps, 0);
    iw::engine::Plan plan;
    for (const iw::engine::Step* step : steps) planner.emit(*step, plan);
    for (const iw::engine::Launch& launch : plan.launches) {
      require(launch.shape.grid.x > 0 && launch.shape.dynamic_shared_bytes <= limits.shared_memory_cap, "a GPU takes each launch");
    }
  } catch (const iw::Error&) {  // any other exception is a fault
  }
}

}  // namespace

void run(std::string_view target, std::string_view input) {
  if (target == "npy") return npy(input);
  if (target == "model") return model(input);
  require(target == "engine", "the target is npy, model or engine");
  engine(input);
}

}  // namespace fuzz
