#include <algorithm>
#include <charconv>
#include <chrono>
#include <nlohmann/json.hpp>
#include <random>

#include "arrays.hpp"
#include "open.hpp"

namespace cli {
namespace {

using Clock = std::chrono::steady_clock;
using Json = nlohmann::ordered_json;
using ShapesByName = std::map<std::string, std::vector<indwell::Shape>>;

double milliseconds(Clock::duration time) {
  return std::chrono::duration<double, std::milli>(time).count();
}

double quantile(std::vector<double> values, double share) {
  std::ranges::sort(values);
  return values[static_cast<std::size_t>(share * static_cast<double>(values.size()))];
}

ShapesByName parse_shapes(const std::vector<std::string>& arguments) {
  ShapesByName shapes;
  for (const std::string& argument : arguments) {
    const std::invalid_argument wrong(fmt::format("--shape takes NAME=1x3x224x224, not '{}'", argument));
    const std::size_t split = argument.rfind('=');
    if (split == std::string::npos) throw std::invalid_argument(wrong);
    indwell::Shape& shape = shapes[argument.substr(0, split)].emplace_back();
    const char* const end = argument.data() + argument.size();
    for (const char* at = argument.data() + split; at != end;) {
      const auto [next, error] = std::from_chars(at + 1, end, shape.emplace_back());
      const bool ends_well = next == end || *next == 'x' || *next == 'X' || *next == ',';
      if (error != std::errc() || shape.back() < 0 || !ends_well) throw std::invalid_argument(wrong);
      at = next;
    }
  }
  return shapes;
}

/// Floats are random. Integers are zero, the one value that is a valid index into anything.
indwell::Tensor make_tensor(const indwell::Device& device, const indwell::Port& port, const indwell::Shape& shape) {
  double size = bits_of(port.type) / 8.0;
  for (const std::int64_t dimension : shape) size *= static_cast<double>(dimension);
  if (size > static_cast<double>(device.info().total_memory)) {
    throw std::runtime_error(
        fmt::format("input '{}' at {} is larger than the device's memory", port.name, shape_text(shape)));
  }
  std::vector<std::byte> bytes(indwell::Tensor::blank(port.type, shape).size_bytes());
  std::minstd_rand random;
  const auto fill = [&](auto make) {
    for (std::size_t at = 0; at < bytes.size(); at += sizeof(make())) {
      const auto value = make();
      std::memcpy(&bytes[at], &value, sizeof value);
    }
  };
  if (port.type == indwell::Type::kFloat32) fill([&] { return static_cast<float>(random()) * 0x1p-31F; });
  if (port.type == indwell::Type::kFloat64) fill([&] { return static_cast<double>(random()) * 0x1p-31; });
  if (port.type == indwell::Type::kFloat16) fill([&] { return static_cast<std::uint16_t>(0x3000 + random() % 0xc00); });
  if (port.type == indwell::Type::kBfloat16)
    fill([&] { return static_cast<std::uint16_t>(0x3e00 + random() % 0x180); });
  const auto buffer = device.allocate(bytes.size(), port.on_host ? indwell::Memory::kHost : indwell::Memory::kDevice);
  buffer.write(bytes);
  return {buffer, port.type, shape};
}

indwell::Shape default_shape(const indwell::Port& port) {
  indwell::Shape shape = port.shape;
  if (!port.has_shape || std::ranges::count(shape, -1) > 0) {
    std::ranges::replace(shape, -1, 1);
    fmt::print(stderr, "indwell: the shape of '{0}' is open; using {1}. Choose another with --shape {0}=...\n",
               printable(port.name), shape_text(shape));
  }
  return shape;
}

/// The n-th --shape of each name belongs to the n-th set of inputs.
std::vector<std::vector<indwell::Input>> make_input_sets(const Opened& model, const ShapesByName& shapes,
                                                         const Options& options) {
  const auto ports = model.session.inputs();
  const auto given = load_inputs(model.device, ports, options.inputs);
  const auto is_given = [&](const std::string& name) {
    return std::ranges::count(given, name, &indwell::Input::name) > 0;
  };
  std::size_t count = 1;
  for (const auto& [name, list] : shapes) {
    if (is_given(port_named(ports, name).name)) {
      throw std::invalid_argument(fmt::format("'{}' has both --input and --shape", name));
    }
    count = std::max(count, list.size());
  }
  std::vector sets(count, given);
  for (const auto& port : ports) {
    if (is_given(port.name)) continue;
    if (port.kind != indwell::ValueKind::kTensor || port.type == indwell::Type::kString) {
      throw std::runtime_error(
          fmt::format("input '{}' is no numeric tensor, so it cannot be made up. Give it with --input", port.name));
    }
    const auto list =
        shapes.contains(port.name) ? shapes.at(port.name) : std::vector<indwell::Shape>{default_shape(port)};
    for (std::size_t i = 0; i < count; ++i) {
      sets[i].emplace_back(port.name, make_tensor(model.device, port, list[i % list.size()]));
    }
  }
  return sets;
}

void print_report(const Json& report, const indwell::MemoryStats& memory) {
  const auto number = [&](const char* key) { return report.at(key).get<double>(); };
  const auto text = [&](const char* key) { return printable(report.at(key).get<std::string>()); };
  fmt::print("device     {}\n", text("device"));
  fmt::print("load       {:.1f} ms\nfirst run  {:.3f} ms\n", number("load_ms"), number("first_run_ms"));
  fmt::print("run        {:.4f} ms median, {:.4f} ms at the 99th percentile, of {} runs\n", number("median_ms"),
             number("p99_ms"), number("runs"));
  fmt::print("submit     {:.4f} ms median\n", number("submit_ms"));
  fmt::print("path       {}{}{}\n", text("path"), text("path_reason").empty() ? "" : ": ", text("path_reason"));
  if (!text("wait_reason").empty()) fmt::print("waits      {}\n", text("wait_reason"));
  fmt::print("memory     {} reserved, {} in use, {} at the peak\n", size_text(memory.reserved),
             size_text(memory.in_use), size_text(memory.peak));
  fmt::print("           weights {}, scratch {}, graphs {}, staging {}, buffers {}\n", size_text(memory.weights),
             size_text(memory.scratch), size_text(memory.graphs), size_text(memory.staging), size_text(memory.buffers));
  fmt::print("graphs     {} held, {} captures, {} evictions, {} replays, {} plain runs\n", memory.graphs_held,
             memory.captures, memory.evictions, memory.replays, memory.plain_runs);
}

}  // namespace

int bench(const Options& options) {
  const ShapesByName shapes = parse_shapes(options.shapes);
  const auto load_start = Clock::now();
  const Opened model = open_model(options);
  const double load_ms = milliseconds(Clock::now() - load_start);
  const auto sets = make_input_sets(model, shapes, options);
  const indwell::Stream stream = model.device.create_stream();

  std::vector<double> total_ms;
  std::vector<double> submit_ms;
  indwell::Report last;
  const auto pass = [&] {
    for (const auto& inputs : sets) {
      const auto start = Clock::now();
      indwell::Result result = model.session.run(stream, inputs);
      const auto submitted = Clock::now();
      stream.synchronize();
      total_ms.push_back(milliseconds(Clock::now() - start));
      submit_ms.push_back(milliseconds(submitted - start));
      last = std::move(result.report);
    }
  };
  for (int warm_up = 0; warm_up < 4; ++warm_up) pass();
  const double first_run_ms = total_ms.front();
  total_ms.clear();
  submit_ms.clear();
  const auto start = Clock::now();
  do pass();
  while (milliseconds(Clock::now() - start) < options.seconds * 1000);

  Json used = Json::array();
  for (const auto& inputs : sets) {
    Json& set = used.emplace_back(Json::object());
    for (const auto& input : inputs) set[input.name] = input.value ? input.value.shape() : input.tensor.shape();
  }
  const Json report{{"model", options.model},
                    {"device", model.device.info().name},
                    {"shapes", used},
                    {"load_ms", load_ms},
                    {"first_run_ms", first_run_ms},
                    {"runs", total_ms.size()},
                    {"median_ms", quantile(total_ms, 0.5)},
                    {"p99_ms", quantile(total_ms, 0.99)},
                    {"submit_ms", quantile(submit_ms, 0.5)},
                    {"path", name_of(last.path)},
                    {"path_reason", last.path_reason},
                    {"wait_reason", last.wait_reason},
                    {"memory", Json::parse(model.device.stats_json())}};
  if (options.json) {
    fmt::print("{}\n", report.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace));
  } else {
    print_report(report, model.device.stats());
  }
  return 0;
}

}  // namespace cli
