#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>

#include "arrays.hpp"
#include "differences.hpp"
#include "headroom.hpp"
#include "input_sets.hpp"
#include "model_file.hpp"

namespace cli {
namespace {

using Json = nlohmann::ordered_json;
using Names = std::set<std::string>;

/// How a model is loaded and fed on one of the two paths.
struct Side {
  indwell::Device device;
  indwell::SessionOptions options;
  std::vector<indwell::Input> inputs;

  [[nodiscard]] indwell::Session load(const std::string& bytes, const std::filesystem::path& file) const {
    indwell::SessionOptions from_bytes = options;
    from_bytes.base_folder = absolute(file).parent_path();
    return device.load_bytes(std::as_bytes(std::span(bytes)), from_bytes);
  }
};

/// With no rewrite of ONNX Runtime's, each node is computed as the file states it.
Side reference_side(const std::vector<indwell::Input>& inputs) {
  Side side{indwell::Device::cpu(),
            {.optimization = indwell::Optimization::kNone, .log_level = indwell::LogLevel::kError},
            inputs};
  for (indwell::Input& input : side.inputs) {
    if (input.value) continue;
    std::vector<std::byte> bytes(input.tensor.size_bytes());
    input.tensor.buffer().read_into({}, bytes);
    const auto buffer = side.device.allocate(bytes.size());
    buffer.write(bytes);
    input.tensor = {buffer, input.tensor.type(), input.tensor.shape()};
  }
  return side;
}

/// JSON has no infinity, so that is null.
Json to_json(const Difference& difference) {
  return {{"error", difference.error}, {"detail", difference.detail}};
}

/// Runs the model again on both paths with its nodes' values as outputs, a few at a time.
class Search {
 public:
  Search(const Options& options, const Side& chosen, const Side& reference, const indwell::Session& session,
         const Names& failed)
      : path_(to_path(options.model)),
        file_(path_),
        nodes_(file_.nodes_behind(failed)),
        tolerance_(options.tolerance),
        chosen_(chosen),
        reference_(reference) {
    for (const indwell::Port& port : session.outputs()) outputs_.insert(port.name);
  }

  /// The first node that makes one of the values that `watches`, and makes it wrong. Null if there is none.
  [[nodiscard]] Json first_parting(const std::function<bool(const std::string&)>& watches) const {
    std::vector<ExtraOutput> extras;
    for (const ModelNode& node : nodes_) {
      for (const std::string& name : node.outputs) {
        if (node.type != "Constant" && !outputs_.contains(name) && watches(name)) extras.push_back({name});
      }
    }
    const indwell::Session reference = reference_.load(file_.with_outputs(extras), path_);
    std::map<std::string, indwell::Type> types;
    for (const indwell::Port& port : reference.outputs()) {
      if (port.kind == indwell::ValueKind::kTensor && bits_of(port.type) >= 8) types[port.name] = port.type;
    }
    std::erase_if(extras, [&](const ExtraOutput& extra) { return !types.contains(extra.name); });
    for (ExtraOutput& extra : extras) extra.type = types.at(extra.name);
    const indwell::Session chosen = chosen_.load(file_.with_outputs(extras), path_);

    constexpr std::size_t kBatch = 128;
    for (auto next = nodes_.begin(); next != nodes_.end();) {
      std::vector<indwell::Output> wanted;
      std::vector<const ModelNode*> makers;
      for (; next != nodes_.end() && wanted.size() < kBatch; ++next) {
        for (const std::string& name : next->outputs) {
          if (!types.contains(name) && !outputs_.contains(name)) continue;
          wanted.emplace_back(name);
          makers.push_back(&*next);
        }
      }
      if (wanted.empty()) break;
      const indwell::Result actual = chosen.run(chosen_.inputs, wanted);
      const indwell::Result expected = reference.run(reference_.inputs, wanted);
      for (std::size_t i = 0; i < wanted.size(); ++i) {
        const Difference difference = compare(actual.outputs[i], expected.outputs[i]);
        if (difference.error <= tolerance_) continue;
        Json found{{"node", makers[i]->name}, {"op", makers[i]->type}, {"output", wanted[i].name}};
        found.update(to_json(difference));
        return found;
      }
    }
    return nullptr;
  }

 private:
  std::filesystem::path path_;
  ModelFile file_;
  std::vector<ModelNode> nodes_;
  Names outputs_;
  double tolerance_;
  const Side& chosen_;
  const Side& reference_;
};

/// Showing every value keeps kernels from fusing. If that hides the fault, only what the engine stores anyway is shown.
Json find_parting(const Search& search, const Json& description) {
  Json found = search.first_parting([](const std::string& /*value*/) { return true; });
  if (!found.is_null()) return found;
  Names stored;
  for (const Json& layer : description.at("fusion").at("layers")) stored.insert(layer.at("output").get<std::string>());
  found = search.first_parting([&](const std::string& value) { return stored.contains(value); });
  if (found.is_null()) throw std::runtime_error("the paths agree once the nodes' values are outputs too");
  found["fused"] = true;
  return found;
}

void print_report(const Json& report) {
  const auto text = [](const Json& object, const char* key) { return printable(object.at(key).get<std::string>()); };
  const auto error = [&](const Json& object) {
    const std::string detail = text(object, "detail");
    return fmt::format("error {:.2g}{}{}", object.at("error").get<double>(), detail.empty() ? "" : ": ", detail);
  };
  fmt::print("{} on {}, against the CPU, with a tolerance of {:g}\n", text(report, "executor"), text(report, "device"),
             report.at("tolerance").get<double>());
  for (const Json& output : report.at("outputs"))
    fmt::print("{}  {}  {}\n", output.at("agrees").get<bool>() ? "agrees " : "DIFFERS", text(output, "name"),
               error(output));
  if (const Json& node = report.at("first_parting"); !node.is_null()) {
    const std::string name = text(node, "node");
    fmt::print("They first part at {} ({}){}, which makes '{}'\n  {}\n",
               name.empty() ? "a node" : fmt::format("node '{}'", name), text(node, "op"),
               node.contains("fused") ? " or at one that is fused with it" : "", text(node, "output"), error(node));
  } else if (!report.at("agrees").get<bool>()) {
    fmt::print("The node where they part was not found: {}\n", text(report, "search_failure"));
  }
  if (report.contains("precision")) print_headroom(report.at("precision"));
}

}  // namespace

int check(const Options& options) {
  if (!(options.tolerance >= 0) || std::isinf(options.tolerance))
    throw std::invalid_argument("--tolerance takes a number from 0 up");
  const ShapesByName shapes = parse_single_shapes(options.shapes, "check");
  const Opened model = open_model(options);
  const Side chosen{model.device, session_options(options), make_input_sets(model, shapes, options).front()};
  const Side reference = reference_side(chosen.inputs);
  const indwell::Result actual = model.session.run(chosen.inputs);
  const indwell::Result expected = [&] {
    try {
      return reference.device.load(to_path(options.model), reference.options).run(reference.inputs);
    } catch (const indwell::Error& error) {
      throw std::runtime_error(fmt::format("there is nothing to compare with, since on the CPU {}", error.what()));
    }
  }();

  Json outputs = Json::array();
  Names failed;
  for (std::size_t i = 0; i < expected.outputs.size(); ++i) {
    const std::string& name = expected.outputs[i].name;
    const Difference difference = compare(actual.outputs.at(i), expected.outputs[i]);
    if (difference.error > options.tolerance) failed.insert(name);
    outputs.emplace_back(Json{{"name", name}, {"agrees", !failed.contains(name)}}).update(to_json(difference));
  }
  const Json description = Json::parse(model.session.describe());
  Json report{{"model", options.model},
              {"device", model.device.info().name},
              {"executor", description.at("executor")},
              {"tolerance", options.tolerance},
              {"agrees", failed.empty()},
              {"outputs", outputs},
              {"first_parting", nullptr},
              {"search_failure", ""}};
  try {
    if (!failed.empty())
      report["first_parting"] = find_parting(Search(options, chosen, reference, model.session, failed), description);
  } catch (const std::exception& error) {  // the outputs' errors are still worth having
    report["search_failure"] = error.what();
  }
  if (options.precision == "fp16") report["precision"] = measure_headroom(model, options, chosen.inputs);
  if (options.json) {
    fmt::print("{}\n", report.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace));
  } else {
    print_report(report);
  }
  return failed.empty() ? 0 : 1;
}

}  // namespace cli
