// doctor and inspect: the library's JSON, laid out for a person.
#include <nlohmann/json.hpp>

#include "open.hpp"

namespace cli {
namespace {

using Json = nlohmann::ordered_json;

std::string text_of(const Json& value) {
  return printable(value.is_string() ? value.get<std::string>() : value.dump());
}

void print_library(const Json& library) {
  const bool found = library.at("found");
  const char* const standing = found ? "ok" : library.at("required") ? "MISSING" : "absent";
  fmt::print("  {:<8}{}", standing, text_of(library.at("name")));
  for (const char* key : {"version", "path"}) {
    if (const std::string text = text_of(library.at(key)); !text.empty()) fmt::print("  {}", text);
  }
  fmt::print("\n");
  if (found) return;
  fmt::print("          {}\n", text_of(library.at("problem")));
  for (const Json& place : library.at("searched")) fmt::print("          looked in: {}\n", text_of(place));
  fmt::print("          {}\n", text_of(library.at("remedy")));
}

void print_device(const Json& device) {
  const bool is_gpu = device.at("kind") == "cuda";
  fmt::print("  {:<8}{}, {} free of {}", is_gpu ? "cuda:" + text_of(device.at("index")) : "cpu",
             text_of(device.at("name")), size_text(device.at("free_memory")), size_text(device.at("total_memory")));
  if (is_gpu) fmt::print(", sm_{}, {}", text_of(device.at("compute_capability")), text_of(device.at("uuid")));
  fmt::print("\n");
  if (is_gpu && !device.at("engine").at("ready"))
    fmt::print("          the engine cannot run: {}\n", text_of(device.at("engine").at("reason")));
}

void print_verdict(const Json& ready) {
  const bool on_cpu = ready.at("cpu");
  if (!ready.at("cuda"))
    return fmt::print("\nModels {}.\n", on_cpu ? "can run on the CPU, but not on a GPU" : "cannot run");
  fmt::print("\nModels can run {}.\n", on_cpu ? "on the CPU and on the GPU" : "on the GPU. The CPU needs ONNX Runtime");
  if (!ready.at("engine")) {
    fmt::print("On the GPU they run through ONNX Runtime alone, and image operations do not run.\n");
  } else if (!ready.at("onnxruntime_cuda")) {
    fmt::print(
        "ONNX Runtime's CUDA build, with cuBLAS and cuDNN, is only for models that the engine does not cover.\n"
        "`indwell inspect MODEL` says whether it covers one.\n");
  }
}

std::string declared_shape(const indwell::Port& port) {
  if (!port.has_shape) return "any shape";
  std::string text;
  for (std::size_t axis = 0; axis < port.shape.size(); ++axis) {
    const std::string& name = port.dimension_names[axis];
    text += axis == 0 ? "" : ", ";
    text += port.shape[axis] >= 0 ? std::to_string(port.shape[axis]) : name.empty() ? "?" : printable(name);
  }
  return "[" + text + "]";
}

void print_ports(const char* title, const std::vector<indwell::Port>& ports) {
  fmt::print("{}\n", title);
  for (const auto& port : ports) {
    const char* const container = port.kind == indwell::ValueKind::kSequence   ? "sequence "
                                  : port.kind == indwell::ValueKind::kMap      ? "map "
                                  : port.kind == indwell::ValueKind::kOptional ? "optional "
                                                                               : "";
    const std::string type = port.type == indwell::Type::kUndefined ? "" : name_of(port.type);
    fmt::print("  {}  {}{} {}\n", printable(port.name), container, type, *container ? "" : declared_shape(port));
  }
}

/// Metadata can hold a whole vocabulary.
std::string shortened(const Json& value) {
  constexpr std::size_t kLimit = 200;
  const std::string text = value.is_string() ? value.get<std::string>() : value.dump();
  if (text.size() <= kLimit) return printable(text);
  std::size_t end = kLimit;
  while ((text[end] & 0xc0) == 0x80) --end;
  return fmt::format("{}... ({} bytes; --json has all)", printable(text.substr(0, end)), text.size());
}

void print_fusion(const Json& fusion) {
  if (fusion.at("layers").empty()) return fmt::print("fusion: none, since {}\n", text_of(fusion.at("reason")));
  fmt::print("fusion{}: {} of {} convolutions, in {} layers\n", fusion.at("active") ? "" : " (on a GPU)",
             text_of(fusion.at("fused_convolutions")), text_of(fusion.at("convolutions")), fusion.at("layers").size());
  for (const Json& layer : fusion.at("layers")) {
    fmt::print("  {:<23} {} ", text_of(layer.at("kind")), text_of(layer.at("output")));
    for (const Json& op : layer.at("operators")) fmt::print(" {}", text_of(op));
    fmt::print("\n");
  }
}

void print_engine(const Json& engine) {
  if (engine.at("covered")) return fmt::print("engine: covers the model, in {} steps\n", text_of(engine.at("steps")));
  constexpr std::size_t kShown = 20;
  const Json& uncovered = engine.at("uncovered");
  fmt::print("engine: does not cover the model, which so needs ONNX Runtime\n");
  for (std::size_t i = 0; i < std::min(uncovered.size(), kShown); ++i) {
    const std::string operator_name = text_of(uncovered[i].at("op"));
    const std::string node = text_of(uncovered[i].at("node"));
    const std::string subject = node.empty() ? operator_name : fmt::format("{} '{}'", operator_name, node);
    fmt::print("  {}{}{}\n", subject, subject.empty() ? "" : ": ", text_of(uncovered[i].at("reason")));
  }
  if (uncovered.size() > kShown) fmt::print("  and {} more; --json has all\n", uncovered.size() - kShown);
}

void print_precision(const Json& precision) {
  if (precision.at("requested") == "model") return;
  fmt::print("precision: {}\n", precision.at("active") ? "fp16" : text_of(precision.at("reason")));
  for (const Json& each : precision.at("fp32_products"))
    fmt::print("  {} '{}' is left in fp32: {}\n", text_of(each.at("op")), text_of(each.at("node")),
               text_of(each.at("reason")));
}

void print_coverage(const Options& options) {
  const std::string json = indwell::examine_model(to_path(options.model));
  if (options.json) return print_json(json);
  const Json report = Json::parse(json);
  if (report.at("engine").at("covered")) print_fusion(report.at("fusion"));
  print_engine(report.at("engine"));
}

}  // namespace

void print_json(const std::string& json) {
  fmt::print("{}\n", Json::parse(json).dump(2, ' ', /*ensure_ascii=*/true));
}

int doctor(const Options& options) {
  const Json report = Json::parse(indwell::diagnose());
  const Json& ready = report.at("ready");
  if (options.json) {
    print_json(report.dump());
  } else {
    fmt::print("indwell {}\n\nLibraries\n", text_of(report.at("version")));
    for (const Json& library : report.at("libraries")) print_library(library);
    fmt::print("\nDevices\n");
    for (const Json& device : report.at("devices")) print_device(device);
    if (!report.at("features").at("kernels")) {
      fmt::print("\nThis build had no nvcc, so it lacks the engine and image operations on the GPU.\n");
    }
    print_verdict(ready);
  }
  const Json& runtime = report.at("libraries").at(0);
  if (runtime.at("found") || !runtime.at("required")) return 0;
  fmt::print(stderr, "indwell: ONNX Runtime could not be loaded\n");
  return 1;
}

int inspect(const Options& options) {
  indwell::Session session;
  try {
    session = open_model(options).session;
  } catch (const indwell::Error& error) {
    const bool lacks_library =
        error.code() == INDWELL_ERROR_MISSING_LIBRARY || error.code() == INDWELL_ERROR_LIBRARY_TOO_OLD;
    if (!lacks_library || options.device != "auto") throw;
    print_coverage(options);
    fmt::print(stderr, "indwell: the model cannot run here: {}\n", printable(error.what()));
    return 1;
  }
  if (options.json) {
    print_json(session.describe());
    return 0;
  }
  const Json description = Json::parse(session.describe());
  print_ports("inputs", session.inputs());
  print_ports("outputs", session.outputs());
  for (const auto& [key, value] : description.items()) {
    if (key == "inputs" || key == "outputs" || key == "fusion" || key == "engine" || key == "precision") continue;
    if (value.empty() || text_of(value).empty()) continue;
    if (key == "version" && value == INT64_MAX) continue;  // ONNX Runtime's way to say that there is none
    if (key == "operators") {
      fmt::print("{}:", key);
      for (const Json& name : value) fmt::print(" {}", text_of(name));
      fmt::print("\n");
      continue;
    }
    if (!value.is_structured()) {
      fmt::print("{}: {}\n", key, shortened(value));
      continue;
    }
    fmt::print("{}\n", key);
    for (const auto& [name, item] : value.items()) {
      const std::string label = key == "opsets" && name.empty() ? "ai.onnx" : printable(name);
      fmt::print("  {}{}\n", value.is_object() ? label + ": " : "", shortened(item));
    }
  }
  if (description.contains("fusion")) print_fusion(description.at("fusion"));
  if (description.contains("engine")) print_engine(description.at("engine"));
  print_precision(description.at("precision"));
  return 0;
}

}  // namespace cli
