#include "engine/profile.hpp"

#include <nlohmann/json.hpp>

#include "platform/system.hpp"

namespace iw::engine {
namespace {

constexpr int kRepeats = 16;
constexpr double kLaunchMicroseconds = 1;

double peak_per_clock(int architecture, std::string_view kernel) {
  if (kernel.starts_with("integers")) return 2 * operations_per_clock(architecture, Math::kHalf);
  const Math math = kernel.ends_with("_f16") ? Math::kHalf : kernel.ends_with("_tf32") ? Math::kTf32 : Math::kFloat;
  return operations_per_clock(architecture, math);
}

/// Those of its elements that lie apart in memory.
double bytes_in(const Tensor& x) {
  double bytes = x.rank > 0 || x.data != nullptr ? bytes_of(x.type) : 0;
  for (int axis = 0; axis < x.rank; ++axis) bytes *= x.strides[axis] != 0 ? static_cast<double>(x.dims[axis]) : 1;
  return bytes;
}

/// The nodes' own, and their operators'.
std::pair<std::vector<std::string>, std::vector<std::string>> names_of(const std::vector<ir::Origin>& origins) {
  std::pair<std::vector<std::string>, std::vector<std::string>> names;
  for (const ir::Origin& origin : origins) {
    names.first.push_back(origin.identifier());
    names.second.push_back(origin.operator_type);
  }
  return names;
}

}  // namespace

double Profile::time(const Plan& plan, std::span<const Launch> launches, int repeats) {
  const auto graph = launcher_.make_graph(plan, launches, repeats);
  return std::min(graph->time(stream_), graph->time(stream_)) / repeats;
}

void Profile::add(const Plan& plan, const Program& program, Planner& planner) {
  const cuda::Rates rates = launcher_.context()->rates();
  const Limits& limits = launcher_.context()->capabilities();
  for (const Launch& launch : plan.launches) {
    const Step& step = *launch.step;
    Entry& entry = entries_.emplace_back(Entry{launch});
    for (const int origin : step.origins) entry.origins.push_back((*program.origins)[origin]);
    const Tensor y = planner.tensor(step.outputs[0]);
    for (int axis = 0; axis < y.rank; ++axis) entry.shape += format("{}{}", axis > 0 ? "x" : "", y.dims[axis]);
    entry.bytes = bytes_in(y);
    // A gather reads as much of its table as it writes.
    const bool gathers = std::holds_alternative<ir::Index>(step.op);
    step.for_each_read([&](const Access& x) {
      entry.bytes += gathers ? std::min(bytes_in(y), bytes_in(planner.tensor(x))) : bytes_in(planner.tensor(x));
    });
    const double operations = peak_per_clock(limits.compute_capability, launch.module->names[launch.kernel]) *
                              limits.multiprocessors * rates.clocks_per_microsecond;
    entry.floor = std::max({kLaunchMicroseconds, launch.flops / std::max(operations, 1.0),
                            entry.bytes / std::max(rates.bytes_per_microsecond, 1.0)});
    entry.microseconds = time(plan, {&launch, 1}, kRepeats);
  }
  // Last, since it also undoes what repeating did to steps that work in place.
  total_ += time(plan, plan.launches, 1);
  if (!platform::environment("INDWELL_SWEEP_TILINGS")) return;
  for (const Launch& launch : plan.launches) sweep(*launch.step, planner);
}

void Profile::sweep(const Step& step, Planner& planner) {
  constexpr double kEnoughMicroseconds = 100;
  Sweep sweep;
  Plan plan;
  planner.emit(step, plan, sweep);
  if (sweep.candidates.empty() || trials_.contains(sweep.problem)) return;
  const double once = std::max(time(plan, plan.launches, 1), 1.0);
  const int repeats = std::clamp(static_cast<int>(kEnoughMicroseconds / once), 2, kRepeats);
  for (; sweep.next < sweep.candidates.size(); ++sweep.next) {
    plan = {};
    planner.emit(step, plan, sweep);
    const auto graph = launcher_.make_graph(plan, plan.launches, repeats);
    trials_[sweep.problem].emplace_back(sweep.candidates[sweep.next], graph->time(stream_) / repeats);
  }
}

std::string Profile::json(std::span<const Peak> peaks) const {
  auto kernels = nlohmann::ordered_json::array();
  for (const Entry& entry : entries_) {
    const auto [nodes, operators] = names_of(entry.origins);
    const cuda::LaunchShape& shape = entry.launch.shape;
    kernels.push_back({{"kernel", entry.launch.module->names[entry.launch.kernel]},
                       {"nodes", nodes},
                       {"operators", operators},
                       {"shape", entry.shape},
                       {"microseconds", entry.microseconds},
                       {"floor_microseconds", entry.floor},
                       {"flops", static_cast<u64>(entry.launch.flops)},
                       {"bytes", static_cast<u64>(entry.bytes)},
                       {"grid", {shape.grid.x, shape.grid.y, shape.grid.z}},
                       {"block", shape.block.x}});
  }
  nlohmann::ordered_json all{{"microseconds", total_}, {"kernels", kernels}};
  for (const auto& [problem, trials] : trials_) {
    const bool portable = !launcher_.context()->capabilities().has_wgmma();
    auto& listed =
        all["sweeps"].emplace_back(nlohmann::ordered_json{{"problem", problem}, {"portable", portable}})["trials"];
    for (const auto& [candidate, microseconds] : trials) {
      const Tiling& t = candidate.tiling;
      listed.push_back(
          {{"tiling", {static_cast<u32>(t.method), t.rows, t.columns, t.stages, t.splits, t.teams, t.spreads ? 1 : 0}},
           {"microseconds", microseconds},
           {"terms", std::map(candidate.terms.begin(), candidate.terms.end())}});
    }
  }
  for (const Peak& peak : peaks) {
    const auto [nodes, operators] = names_of(peak.origins);
    all["peaks"].push_back({{"nodes", nodes},
                            {"operators", operators},
                            {"peak", peak.value},
                            {"type", peak.is_narrowed ? "fp16" : "fp32"}});
  }
  return all.dump(2, ' ', false, nlohmann::ordered_json::error_handler_t::replace);
}

}  // namespace iw::engine
