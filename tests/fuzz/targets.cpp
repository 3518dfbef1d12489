#include "targets.hpp"

#include <cstdio>
#include <cstdlib>
#include <protozero/exception.hpp>
#include <stdexcept>

#include "core/error.hpp"
#include "model/external_data.hpp"
#include "model/source.hpp"
#include "npy.hpp"
#include "text.hpp"
#include "unit/planning.hpp"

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

}  // namespace

bool plans(std::string_view input) {
  try {
    const auto source = iw::model::Source::from_bytes(std::as_bytes(std::span(input)), "");
    iw::engine::Model model(iw::onnx::read_model(source), {});
    require(!model.likely() || model.coverage().uncovered.empty(), "a model with a program is covered");
    if (!model.coverage().uncovered.empty()) return false;
    require(model.describe(source).outputs.size() == model.proto().graph.outputs.size(), "each output is described");
    std::vector<std::int64_t> ones(iw::ir::kMostFolded + 1, 1);
    std::vector<iw::Feed> feeds;
    for (const iw::onnx::Declaration& port : model.proto().graph.inputs) {
      std::vector<std::int64_t> shape = port.dims;
      std::ranges::replace(shape, -1, 8);
      feeds.push_back({reinterpret_cast<std::byte*>(ones.data()), iw::Shape(shape)});
    }
    const iw::engine::Limits limits{86, 28, 48 << 10, 100 << 10};
    const iw::test::Planned planned = iw::test::plan_run(model, feeds, limits);
    for (const iw::engine::Launch& launch : planned.plan.launches) {
      require(iw::test::can_launch(launch.shape, limits), "a GPU takes each launch");
    }
    return true;
  } catch (const iw::Error&) {  // any other exception is a fault
    return false;
  }
}

void run(std::string_view target, std::string_view input) {
  if (target == "npy") return npy(input);
  if (target == "model") return model(input);
  require(target == "engine", "the target is npy, model or engine");
  plans(input);
}

}  // namespace fuzz
