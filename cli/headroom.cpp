#include "headroom.hpp"

#include <algorithm>
#include <chrono>
#include <nlohmann/json.hpp>

namespace cli {
namespace {

using Clock = std::chrono::steady_clock;
using Json = nlohmann::ordered_json;

constexpr double kLargestHalf = 65504;

double median_ms(const indwell::Session& session, const std::vector<indwell::Input>& inputs) {
  constexpr int kWarmingRuns = 4;
  for (int run = 0; run < kWarmingRuns; ++run) session.run(inputs);
  std::vector<double> times;
  for (const auto end = Clock::now() + std::chrono::milliseconds(200); times.empty() || Clock::now() < end;) {
    const auto start = Clock::now();
    session.run(inputs);
    times.push_back(std::chrono::duration<double, std::milli>(Clock::now() - start).count());
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

std::string joined(const Json& names) {
  std::string text;
  for (const Json& name : names) text += (text.empty() ? "" : " ") + printable(name.get<std::string>());
  return text;
}

}  // namespace

Json measure_headroom(const Opened& model, const Options& options, const std::vector<indwell::Input>& inputs) {
  Json report = Json::parse(model.session.describe()).at("precision");
  if (!report.at("active").get<bool>()) return report;
  Json& steps = report["steps"] = Json::parse(model.session.profile(inputs)).value("peaks", Json::array());
  for (Json& step : steps) step["headroom"] = kLargestHalf / step.at("peak").get<double>();

  indwell::SessionOptions wide = session_options(options);
  wide.precision = indwell::Precision::kModel;
  report["fp16_ms"] = median_ms(model.session, inputs);
  report["fp32_ms"] = median_ms(model.device.load(to_path(options.model), wide), inputs);
  return report;
}

void print_headroom(const Json& report) {
  if (!report.at("active").get<bool>()) {
    fmt::print("Nothing ran on halves: {}\n", printable(report.at("reason").get<std::string>()));
    return;
  }
  fmt::print("\n{:>10} {:>10}  {:6}  {}\n", "headroom", "peak", "stored", "operators: nodes");
  for (const Json& step : report.at("steps")) {
    fmt::print("{:9.3g}x {:10.3g}  {:6}  {}: {}\n", step.at("headroom").get<double>(), step.at("peak").get<double>(),
               step.at("type").get<std::string>(), joined(step.at("operators")), joined(step.at("nodes")));
  }
  if (report.at("redone_runs") != 0) fmt::print("This input overflowed, so its first run was redone in fp32\n");
  const auto narrow = report.at("fp16_ms").get<double>();
  const auto wide = report.at("fp32_ms").get<double>();
  fmt::print("A run takes {:.3g} ms, against {:.3g} ms in fp32: {:.2f} times as fast\n", narrow, wide, wide / narrow);
}

}  // namespace cli
