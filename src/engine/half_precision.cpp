#include "engine/half_precision.hpp"

#include <algorithm>
#include <atomic>

namespace iw::engine {
namespace {

constexpr std::size_t kMostTwins = 32;
constexpr const char* kNothingToNarrow = "no fp32 convolution or product of the model can work on halves";

void add_once(std::vector<PrecisionNote>& notes, const ir::Origin& origin, std::string reason) {
  if (std::ranges::count(notes, origin.identifier(), &PrecisionNote::node) == 0)
    notes.push_back({origin.identifier(), origin.operator_type, std::move(reason)});
}

/// Whether any of the step's nodes is new to `names`.
bool add_nodes(std::set<std::string>& names, const Program& program, const Step& step) {
  const std::size_t before = names.size();
  for (const int origin : step.origins) names.insert((*program.origins)[origin].output);
  return names.size() > before;
}

}  // namespace

HalfPrecision::HalfPrecision(const Model& model, Launcher& launcher, Weights& weights, RedoMemory memory,
                             cuda::NativeStream stream)
    : model_(model),
      launcher_(launcher),
      weights_(weights),
      memory_(std::move(memory)),
      spare_(*memory_.pinned, weights.pool()),
      redone_(memory_.pinned, sizeof(u32), last_use_) {
  *redone_.as<u32>() = 0;
  if (!cuda::has_conditional_nodes(*launcher_.context())) {
    obstacle_ = "the driver has no conditional graph nodes in this context, so a run could not be redone";
    return;
  }
  OverflowWatch::preload(launcher_);
  report_.active = true;
  weights_.draw_on(&spare_);
  Ran ran;
  if (model_.likely()) likely_ = twins_.emplace_front(make_twin(model_.likely(), nullptr, stream, ran)).narrow;
}

HalfPrecision::Twin HalfPrecision::make_twin(const std::shared_ptr<const Program>& wide,
                                             const std::vector<ops::Example>* examples, cuda::NativeStream stream,
                                             Ran& ran) {
  const auto load = [&](Weights& weights, const Program& program, bool watches) {
    Weights::Loaded loaded = weights.load(program, launcher_, stream, watches);
    if (loaded.waited) {
      ran.wait_reason = kNeededWeights;
      weights_.pool().release_idle();
    }
    return loaded.overflowed;
  };
  try {
    while (true) {
      passes::Narrowed narrowed;
      const auto narrow = std::make_shared<const Program>(model_.compile_on_halves(examples, ranges_, narrowed));
      report_.active = narrowed.half_products > 0;
      report_.wide_products.clear();
      for (const auto& [origin, reason] : narrowed.exceptions)
        add_once(report_.wide_products, (*narrow->origins)[origin], reason);
      if (!report_.active) return {wide, nullptr, nullptr, revision_};

      load(spare_, *wide, false);
      const std::vector<const Step*> overflowed = load(weights_, *narrow, true);
      if (overflowed.empty()) {
        launcher_.preload(*narrow);
        return {wide, narrow,
                std::make_shared<OverflowWatch>(narrow, wide, memory_, last_use_, redone_.as<u32>(), stream),
                revision_};
      }
      bool learnt = false;
      for (const Step* step : overflowed) learnt = add_nodes(ranges_.wide_nodes, *narrow, *step) || learnt;
      if (!learnt) ir::uncovered("a weight is too large for fp16");
    }
  } catch (const Error& error) {
    if (error.code() != INDWELL_ERROR_UNSUPPORTED) throw;
    obstacle_ = error.what();
    return {wide, nullptr, nullptr, revision_};
  }
}

std::optional<Choice> HalfPrecision::choose(const Choice& wide, const Run& run, Ran& ran) {
  revision();
  if (!obstacle_.empty()) return std::nullopt;
  const std::vector<ops::Example> examples = model_.examples_of(run.feeds);
  const auto bound = [&](const Twin& twin) -> std::optional<Choice> {
    auto sizes = twin.narrow ? bind_sizes(*twin.narrow, examples) : std::nullopt;
    return sizes ? std::optional(Choice{twin.narrow, std::move(*sizes)}) : std::nullopt;
  };
  bool is_first = true;
  for (auto twin = twins_.begin(); twin != twins_.end(); ++twin) {
    if (twin->wide != wide.program || twin->revision != revision_) continue;
    is_first = false;
    auto choice = bound(*twin);
    if (twin->narrow && !choice) continue;
    twins_.splice(twins_.begin(), twins_, twin);
    return choice;
  }
  // A twin that a graph still uses may yet have findings.
  for (auto twin = twins_.end(); twins_.size() >= kMostTwins && twin != twins_.begin();) {
    if ((--twin)->watch.use_count() <= 1) twin = twins_.erase(twin);
  }
  const bool is_likely = is_first && wide.program == model_.likely();
  const Twin& made = twins_.emplace_front(make_twin(wide.program, is_likely ? nullptr : &examples, run.stream, ran));
  auto choice = bound(made);
  return choice || !made.narrow || !is_likely ? std::move(choice) : choose(wide, run, ran);
}

std::set<std::string> HalfPrecision::stored_as_halves(const Program& program) {
  std::set<std::string> names;
  // A node's last step makes its result. Earlier ones may round its inputs.
  for (const Step& step : program.steps) {
    const bool is_half = std::ranges::count(step.outputs, Type::kHalf, &Access::type) > 0;
    for (const int origin : step.origins) {
      const std::string& name = (*program.origins)[origin].output;
      if (is_half) {
        names.insert(name);
      } else {
        names.erase(name);
      }
    }
  }
  return names;
}

void HalfPrecision::learn(const Twin& twin) {
  const Findings found = twin.watch->findings();
  const Program& narrow = *twin.narrow;
  const std::set<std::string> halves = stored_as_halves(narrow);
  bool learnt = false;
  bool named = false;
  for (const std::size_t input : found.large_inputs) learnt = ranges_.large_inputs.insert(input).second || learnt;
  for (const auto& [step, peak] : found.large_results) {
    learnt = add_nodes(ranges_.large_results, *twin.wide, *step) || learnt;
    for (const int index : step->origins) {
      const ir::Origin& origin = (*twin.wide->origins)[index];
      if (!halves.contains(origin.output)) continue;
      add_once(report_.overflowed, origin, format("its kernel's result reached {:.3g}", peak));
      named = true;
    }
  }
  const bool is_current = twin.revision == revision_ && !found.flagged.empty();
  // The redo sees only what it stores itself. Past that, the steps that raised their flags are widened by degrees.
  for (std::set<std::string>* names : {&ranges_.large_results, &ranges_.wide_nodes}) {
    if (learnt || !is_current) break;
    named = false;
    for (const Step* step : found.flagged) learnt = add_nodes(*names, narrow, *step) || learnt;
  }
  for (const Step* step : found.flagged) {
    for (const int origin : step->origins) {
      if (!named) add_once(report_.overflowed, (*narrow.origins)[origin], "its kernel met a value above 65,504");
    }
  }
  if (!learnt && is_current) obstacle_ = "runs overflow wherever the model is on halves";
  if (learnt || is_current) ++revision_;
}

u64 HalfPrecision::revision() {
  const u32 redone = std::atomic_ref(*redone_.as<u32>()).load();
  if (redone == redone_seen_) return revision_;
  report_.redone_runs += redone - std::exchange(redone_seen_, redone);
  for (const Twin& twin : twins_) {
    if (twin.watch) learn(twin);
  }
  return revision_;
}

PrecisionReport HalfPrecision::report() {
  revision();
  PrecisionReport report = report_;
  report.active = report.active && obstacle_.empty();
  if (!report.active) report.why_inactive = obstacle_.empty() ? kNothingToNarrow : obstacle_;
  report.pinned_bytes = memory_.pinned->usage().reserved;
  return report;
}

void HalfPrecision::end_turn(FencePtr fence) noexcept {
  last_use_->set(std::move(fence));
  launched_.reset();
}

}  // namespace iw::engine
