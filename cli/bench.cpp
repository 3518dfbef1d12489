#include <algorithm>
#include <chrono>
#include <nlohmann/json.hpp>

#include "input_sets.hpp"
#include "open.hpp"

namespace cli {
namespace {

using Clock = std::chrono::steady_clock;
using Json = nlohmann::ordered_json;

double milliseconds(Clock::duration time) {
  return std::chrono::duration<double, std::milli>(time).count();
}

double quantile(std::vector<double> values, double share) {
  std::ranges::sort(values);
  return values[static_cast<std::size_t>(share * static_cast<double>(values.size()))];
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
