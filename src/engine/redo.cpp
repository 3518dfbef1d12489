// The part of half_precision.hpp that runs a program on halves, and its fp32 twin if it must.

#include <bit>

#include "core/process.hpp"
#include "core/shape.hpp"
#include "cuda/pending_waits.hpp"
#include "cuda/stream.hpp"
#include "engine/half_precision.hpp"

namespace iw::engine {
namespace {

/// Passes blocks on from an arena, and can give them all back.
class Borrower final : public Arena {
 public:
  explicit Borrower(Arena& lender) noexcept : lender_(lender) {}

  std::byte* allocate(u64 size) override {
    taken += size;
    return blocks_.emplace_back(lender_.allocate(size));
  }
  void release(std::byte* block) override {
    std::erase(blocks_, block);
    lender_.release(block);
  }
  void give_back() {
    while (!blocks_.empty()) release(blocks_.back());
  }

  u64 taken = 0;

 private:
  Arena& lender_;
  std::vector<std::byte*> blocks_;
};

/// For a layout that is only read as offsets.
class Ruler final : public Arena {
 public:
  static constexpr std::uintptr_t kOrigin = kAlignment;

  std::byte* allocate(u64 /*size*/) override { return reinterpret_cast<std::byte*>(kOrigin); }
  void release(std::byte* /*block*/) override {}
};

/// What a redo's graph points at. The graph outlasts its launches.
struct Sequel {
  Sequel() = default;
  Sequel(const Sequel&) = delete;
  Sequel& operator=(const Sequel&) = delete;
  ~Sequel() {
    if (!graph) return;
    defer([fence = last_use->get()] { return precedes(fence, kNoStream); },
          [owner = context, held = std::make_shared<decltype(graph)>(std::move(graph))] {
            cuda::free_when_safe(owner, [held] { held->reset(); });
          });
  }

  cuda::ContextPtr context;
  std::shared_ptr<const LastUse> last_use;
  std::shared_ptr<const OverflowWatch> watch;
  std::shared_ptr<const Loan> spill;
  std::unique_ptr<cuda::ExecutableGraph> graph;
};

}  // namespace

std::shared_ptr<Loan> HalfPrecision::spill(Execution& wide, u64 room) {
  std::vector<std::byte*>& addresses = wide.bindings.addresses;
  const std::vector<std::byte*> given = addresses;
  Ruler ruler;
  wide.lay_out_in(ruler);
  struct Place {
    std::size_t buffer;
    u64 offset;
    bool spills;
  };
  std::vector<Place> places;
  u64 first_spilt = room;
  u64 end = 0;
  for (std::size_t buffer = 0; buffer < addresses.size(); ++buffer) {
    if (addresses[buffer] == given[buffer]) continue;
    const u64 offset = reinterpret_cast<std::uintptr_t>(addresses[buffer]) - Ruler::kOrigin;
    const u64 top = offset + round_up(wide.planner.bytes_of(static_cast<int>(buffer)), kAlignment);
    if (places.emplace_back(Place{buffer, offset, top > room}).spills) first_spilt = std::min(first_spilt, offset);
    end = std::max(end, top);
  }

  std::shared_ptr<Loan> loan = end > room ? spill_.lock() : nullptr;
  if (const u64 size = end - first_spilt; end > room && (!loan || loan->size() < size)) {
    // In steps of an eighth or more, since pinning is slow and shapes may keep growing.
    const u64 step = std::max<u64>(std::bit_floor(size) / 4, kAlignment);
    spill_ = loan = std::make_shared<Loan>(memory_.pinned, round_up(size, step), last_use_, wide.run.stream_id);
  }
  std::byte* const on_device = room > 0 ? wide.run.arena.allocate(room) : nullptr;
  for (const auto& [buffer, offset, spills] : places)
    addresses[buffer] = spills ? loan->as<std::byte>() + (offset - first_spilt) : on_device + offset;
  return loan;
}

Recording HalfPrecision::with_sequel(Choice narrow_choice, Choice wide_choice, const Run& run, Draw draw,
                                     const std::function<void()>& submit) {
  const cuda::ContextPtr& context = launcher_.context();
  const std::shared_ptr<OverflowWatch>& watch = twins_.front().watch;
  Borrower workspace(run.arena);
  Execution narrow(std::move(narrow_choice), run, workspace, context->capabilities(), draw);
  weights_.find(*narrow.program(), narrow.bindings);
  narrow.bind();
  for (Fetch& fetch : run.fetches) {  // both programs must write the same place
    const int buffer = narrow.program()->outputs[fetch.port].buffer;
    if (const u64 size = narrow.planner.bytes_of(buffer); fetch.data == nullptr && size > 0)
      narrow.bindings.addresses[buffer] = fetch.data = run.arena.allocate(size);
  }
  watch->attach(narrow);
  narrow.next_stage();
  Borrower layout(run.arena);
  narrow.lay_out_in(layout);
  narrow.plan(plan_);
  Recording recording{.nodes = plan_.launches.size()};
  submit();

  // By the time of the redo, what the narrow program kept in the arena is of no use.
  workspace.give_back();
  layout.give_back();
  Run again = run;
  again.on_shapes = nullptr;
  Execution wide(std::move(wide_choice), again, run.arena, context->capabilities(), draw);
  spare_.find(*wide.program(), wide.bindings);
  wide.bind();
  wide.next_stage();
  const auto sequel = std::make_shared<Sequel>();
  sequel->context = context;
  sequel->last_use = last_use_;
  sequel->watch = watch;
  sequel->spill = spill(wide, layout.taken);

  cuda::KernelChain chain;
  const u64 condition = chain.add_condition(*context);
  Plan judgement;
  watch->judge(narrow, judgement, condition);
  launcher_.append(chain, judgement, judgement.launches);
  chain.continue_if(condition, *context);
  watch->plan_redo(wide, plan_);
  launcher_.append(chain, plan_, plan_.launches);
  sequel->graph = chain.instantiate(context);
  recording.nodes += judgement.launches.size() + 1 + plan_.launches.size();
  recording.sequel = {sequel, sequel->graph.get()};
  return recording;
}

void HalfPrecision::run_and_wait(Choice narrow_choice, Choice wide_choice, const Run& run, Draw draw) {
  OverflowWatch& watch = *twins_.front().watch;
  const Limits& limits = launcher_.context()->capabilities();
  Borrower arena(run.arena);
  Execution narrow(std::move(narrow_choice), run, arena, limits, draw);
  weights_.find(*narrow.program(), narrow.bindings);
  narrow.bind();
  watch.attach(narrow);
  // Each stage is judged, since sizes that come from a spoilt one could be anything.
  do {
    if (!narrow.next_stage()) return;
    narrow.plan(plan_);
    watch.judge(narrow, plan_, std::nullopt);
    launcher_.launch(plan_, run.stream);
    cuda::synchronize(run.stream);
  } while (!watch.verdict());

  arena.give_back();
  Execution wide(std::move(wide_choice), run, run.arena, limits, draw);
  spare_.find(*wide.program(), wide.bindings);
  for (wide.bind(); wide.next_stage();) {
    watch.plan_redo(wide, plan_);
    launcher_.launch(plan_, run.stream);
  }
  cuda::synchronize(run.stream);  // so that a graph that is recorded next knows what it found
}

std::vector<Peak> HalfPrecision::find_peaks(Choice wide_choice, const Run& run, Draw draw) {
  std::vector<Fetch> fetches(run.fetches.begin(), run.fetches.end());
  Run own = run;
  own.fetches = fetches;
  Borrower arena(run.arena);
  Execution wide(std::move(wide_choice), own, arena, launcher_.context()->capabilities(), draw);
  const Program& program = *wide.program();
  std::vector<float> values(program.steps.size());
  std::byte* const words = arena.allocate(values.size() * sizeof(float));
  cuda::fill_with_zeros(words, values.size() * sizeof(float), run.stream);
  spare_.find(program, wide.bindings);
  for (wide.bind(); wide.next_stage();) {
    plan_with_peaks(wide, plan_, reinterpret_cast<u32*>(words));
    launcher_.launch(plan_, run.stream);
  }
  cuda::synchronize(run.stream);
  cuda::copy(values.data(), words, values.size() * sizeof(float), run.stream);
  cuda::synchronize(run.stream);
  arena.give_back();

  const std::set<std::string> halves = stored_as_halves(*twins_.front().narrow);
  std::vector<Peak> peaks;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (values[i] == 0 || program.steps[i].origins.empty()) continue;
    Peak& peak = peaks.emplace_back(Peak{.value = values[i]});
    for (const int origin : std::set(program.steps[i].origins.begin(), program.steps[i].origins.end()))
      peak.origins.push_back((*program.origins)[origin]);
    peak.is_narrowed = halves.contains(peak.origins.back().output);
  }
  return peaks;
}

void HalfPrecision::run(Choice narrow, Choice wide, const Run& run, Draw draw, Ran& ran) {
  ran.program = narrow.program;
  if (ran.program->stages > 1) ran.wait_reason = kReadsBack;
  // That saves making a graph.
  if (run.blocks || ran.program->stages > 1) return run_and_wait(std::move(narrow), std::move(wide), run, draw);
  const auto launch = [&] { launcher_.launch(plan_, run.stream); };
  launched_ = with_sequel(std::move(narrow), std::move(wide), run, draw, launch).sequel;
  launched_->launch(run.stream);
}

Recording HalfPrecision::record(Choice narrow, Choice wide, const Run& run, Draw draw) {
  std::unique_ptr<cuda::ExecutableGraph> graph;
  const auto make_graph = [&] { graph = launcher_.make_graph(plan_, plan_.launches); };
  Recording recording = with_sequel(std::move(narrow), std::move(wide), run, draw, make_graph);
  recording.graph = std::move(graph);
  return recording;
}

}  // namespace iw::engine
