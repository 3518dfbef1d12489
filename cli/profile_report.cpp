#include "profile_report.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <vector>

#include "text.hpp"

namespace cli {
namespace {

using Json = nlohmann::ordered_json;

/// One launch, or all those of one kernel.
struct Row {
  std::string kernel;
  double microseconds = 0;
  double floor_microseconds = 0;
  std::size_t launches = 1;
  std::string shape{};
  std::string work{};
};

/// A kernel that matches attention or a norm stands for dozens of nodes.
std::string listed(const Json& names, std::size_t most) {
  std::string text;
  for (std::size_t i = 0; i < std::min(names.size(), most); ++i)
    text += (i == 0 ? "" : " ") + printable(names[i].get<std::string>());
  return names.size() > most ? fmt::format("{} (+{})", text, names.size() - most) : text;
}

std::vector<Row> read_launches(const Json& profile) {
  std::vector<Row> launches;
  for (const Json& launch : profile.at("kernels")) {
    launches.push_back(
        {.kernel = printable(launch.at("kernel").get<std::string>()),
         .microseconds = launch.at("microseconds"),
         .floor_microseconds = launch.at("floor_microseconds"),
         .shape = printable(launch.at("shape").get<std::string>()),
         .work = fmt::format("{}: {}", listed(launch.at("operators"), 6), listed(launch.at("nodes"), 2))});
  }
  return launches;
}

std::vector<Row> totals_by_kernel(const std::vector<Row>& launches) {
  std::vector<Row> totals;
  for (const Row& launch : launches) {
    auto total = std::ranges::find(totals, launch.kernel, &Row::kernel);
    if (total == totals.end()) total = totals.insert(total, {.kernel = launch.kernel, .launches = 0});
    total->microseconds += launch.microseconds;
    total->floor_microseconds += launch.floor_microseconds;
    ++total->launches;
  }
  return totals;
}

std::size_t widest(const std::vector<Row>& rows, std::string Row::* column, std::string_view title) {
  std::size_t width = title.size();
  for (const Row& row : rows) width = std::max(width, (row.*column).size());
  return width;
}

std::string times(const Row& row, double all_microseconds) {
  const double share = all_microseconds > 0 ? 100 * row.microseconds / all_microseconds : 0;
  const std::string distance =
      row.floor_microseconds > 0 ? fmt::format("{:.1f}x", row.microseconds / row.floor_microseconds) : "-";
  return fmt::format("{:9.1f} {:5.1f}% {:9.1f} {:>9}", row.microseconds, share, row.floor_microseconds, distance);
}

}  // namespace

std::string profile_table(std::string_view profile) {
  const Json parsed = Json::parse(profile);
  std::vector<Row> launches = read_launches(parsed);
  std::vector<Row> totals = totals_by_kernel(launches);
  for (auto* rows : {&launches, &totals}) std::ranges::stable_sort(*rows, std::greater(), &Row::microseconds);
  double sum = 0;
  double floor = 0;
  for (const Row& total : totals) {
    sum += total.microseconds;
    floor += total.floor_microseconds;
  }

  const std::size_t kernel_width = widest(launches, &Row::kernel, "kernel");
  const std::size_t shape_width = widest(launches, &Row::shape, "shape");
  const std::string titles =
      fmt::format("{:>9} {:>6} {:>9} {:>9}  {:<{}}", "us", "share", "floor us", "of floor", "kernel", kernel_width);
  std::string table = fmt::format("{}  {:<{}}  operators: nodes\n", titles, "shape", shape_width);
  for (const Row& row : launches) {
    table += fmt::format("{}  {:<{}}  {:<{}}  {}\n", times(row, sum), row.kernel, kernel_width, row.shape, shape_width,
                         row.work);
  }
  table += fmt::format("\n{}  launches\n", titles);
  for (const Row& row : totals)
    table += fmt::format("{}  {:<{}}  {}\n", times(row, sum), row.kernel, kernel_width, row.launches);
  return table +
         fmt::format("\n{:.1f} us in all. The {} launches add up to {:.1f} us, and their floors to {:.1f} us.\n",
                     parsed.at("microseconds").get<double>(), launches.size(), sum, floor);
}

std::string profile_trace(std::string_view profile) {
  const Json parsed = Json::parse(profile);
  Json events = Json::array();
  events.push_back({{"name", "process_name"}, {"ph", "M"}, {"pid", 1}, {"args", {{"name", "indwell"}}}});
  // In whole nanoseconds, as viewers keep time. Rounding each event apart would make neighbours overlap.
  long long start = 0;
  for (Json launch : parsed.at("kernels")) {
    const long long length = std::llround(launch.at("microseconds").get<double>() * 1000);
    const Json name = launch.at("kernel");
    launch.erase("kernel");
    launch.erase("microseconds");
    events.push_back({{"name", name},
                      {"cat", "kernel"},
                      {"ph", "X"},
                      {"ts", static_cast<double>(start) / 1000},
                      {"dur", static_cast<double>(length) / 1000},
                      {"pid", 1},
                      {"tid", 1},
                      {"args", launch}});
    start += length;
  }
  return Json{{"displayTimeUnit", "ns"}, {"traceEvents", events}}.dump(1, ' ', /*ensure_ascii=*/true) + "\n";
}

}  // namespace cli
