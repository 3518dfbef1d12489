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

  std::byte* allocate(u64 size) override { return blocks_.emplace_back(lender_.allocate(size)); }
  void release(std::byte* block) override {
    std::erase(blocks_, block);
    lender_.release(block);
  }
  void give_back() {
    while (!blocks_.empty()) release(blocks_.back());
  }

 private:
  Arena& lender_;
  std::vector<std::byte*> blocks_;
};

}  // namespace

/// What a redo's graph points at. The graph outlasts its launches.
struct Sequel {
  Sequel(cuda::ContextPtr owner, std::shared_ptr<const LastUse> use, std::shared_ptr<const OverflowWatch> judge)
      : context(std::move(owner)), last_use(std::move(use)), watch(std::move(judge)), fault_word(watch->fault_word()) {}
  Sequel(const Sequel&) = delete;
  Sequel& operator=(const Sequel&) = delete;
  ~Sequel() {
    if (!graph && !rolling) return;
    defer([fence = last_use->get()] { return precedes(fence, kNoStream); },
          [owner = context, held = std::make_shared<std::pair<decltype(graph), decltype(rolling)>>(
                                std::move(graph), std::move(rolling))] {
            cuda::free_when_safe(owner, [held] { *held = {}; });
          });
  }

  cuda::ContextPtr context;
  std::shared_ptr<const LastUse> last_use;
  std::shared_ptr<const OverflowWatch> watch;
  const u32* fault_word;
  std::shared_ptr<const Loan> spill;
  std::unique_ptr<cuda::ExecutableGraph> graph;
  std::unique_ptr<RollingGraph> rolling;  // in its place
  FencePtr after_launch;
};

namespace {

/// A conditional's body lies on the device, where a launch that is still queued might meet a change to it. So runs
/// that are queued ahead take turns among several. Null if all are busy.
std::shared_ptr<Sequel> take_idle(std::vector<std::shared_ptr<Sequel>>& sequels, const LastUse& last_use) {
  constexpr std::size_t kMostSequels = 8;
  if (sequels.empty()) return nullptr;
  sequels.back()->after_launch = last_use.get();
  const auto is_idle = [](const std::shared_ptr<Sequel>& each) { return precedes(each->after_launch, kNoStream); };
  // The latest has the least to change.
  const auto chosen = is_idle(sequels.back()) ? sequels.end() - 1 : sequels.begin();
  std::shared_ptr<Sequel> idle = is_idle(*chosen) ? *chosen : nullptr;
  if (idle || sequels.size() == kMostSequels) sequels.erase(chosen);
  return idle;
}

}  // namespace

std::shared_ptr<Loan> HalfPrecision::spill(Execution& wide, const Layout& layout, std::span<std::byte> room) {
  const auto spills = [&](const Layout::Block& block) { return block.offset + block.size > room.size(); };
  u64 first_spilt = layout.size;
  for (const Layout::Block& block : layout.blocks) {
    if (spills(block)) first_spilt = std::min(first_spilt, block.offset);
  }

  const u64 size = layout.size - first_spilt;
  std::shared_ptr<Loan> loan = size > 0 ? spill_.lock() : nullptr;
  if (size > 0 && (!loan || loan->size() < size)) {
    // In steps of an eighth or more, since pinning is slow and shapes may keep growing.
    const u64 step = std::max<u64>(std::bit_floor(size) / 4, kAlignment);
    spill_ = loan = std::make_shared<Loan>(memory_.pinned, round_up(size, step), last_use_, wide.run.stream_id);
  }
  for (const Layout::Block& block : layout.blocks) {
    if (block.size == 0) continue;
    wide.bindings.addresses[block.buffer] =
        spills(block) ? loan->as<std::byte>() + (block.offset - first_spilt) : room.data() + block.offset;
  }
  return loan;
}

void HalfPrecision::start_narrow(Execution& narrow) {
  narrow.bindings.tilings = &tilings_;
  weights_.find(*narrow.program(), narrow.bindings);
  narrow.bind();
  for (Fetch& fetch : narrow.run.fetches) {  // both programs must write the same place
    const int buffer = narrow.program()->outputs[fetch.port].buffer;
    if (const u64 size = narrow.planner.bytes_of(buffer); fetch.data == nullptr && size > 0)
      narrow.bindings.addresses[buffer] = fetch.data = narrow.run.arena.allocate(size);
  }
  twins_.front().watch->attach(narrow);
  narrow.next_stage();
}

void HalfPrecision::start_wide(Execution& wide) {
  wide.bindings.tilings = &tilings_;
  spare_.find(*wide.program(), wide.bindings);
  wide.bind();
  wide.next_stage();
}

std::unique_ptr<cuda::KernelChain> HalfPrecision::chain_for_redo(Execution& narrow) {
  auto chain = std::make_unique<cuda::KernelChain>();
  const u64 condition = chain->add_condition(*launcher_.context());
  Plan judgement;
  twins_.front().watch->judge(narrow, judgement, condition);
  launcher_.append(*chain, judgement, judgement.launches);
  chain->continue_if(condition, *launcher_.context());
  return chain;
}

Recording HalfPrecision::with_sequel(Choice narrow_choice, Choice wide_choice, const Run& run, Draw draw,
                                     const std::function<void()>& submit) {
  const cuda::ContextPtr& context = launcher_.context();
  const std::shared_ptr<OverflowWatch>& watch = twins_.front().watch;
  Borrower workspace(run.arena);
  Execution narrow(std::move(narrow_choice), run, workspace, context->capabilities(), draw);
  start_narrow(narrow);
  const u64 room = narrow.planner.place(narrow.planner.arrange(narrow.steps(), 0)).size();
  narrow.plan(plan_);
  Recording recording{.nodes = plan_.launches.size()};
  submit();

  // By the time of the redo, what the narrow program kept in the arena is of no use.
  workspace.give_back();
  Run again = run;
  again.on_shapes = nullptr;
  Execution wide(std::move(wide_choice), again, run.arena, context->capabilities(), draw);
  start_wide(wide);
  const auto sequel = std::make_shared<Sequel>(context, last_use_, watch);
  sequel->spill =
      spill(wide, wide.planner.arrange(wide.steps(), 0), {room > 0 ? run.arena.allocate(room) : nullptr, room});

  const auto chain = chain_for_redo(narrow);
  watch->plan_redo(wide, plan_);
  launcher_.append(*chain, plan_, plan_.launches);
  sequel->graph = chain->instantiate(context);
  recording.nodes += 2 + plan_.launches.size();
  recording.sequel = {sequel, sequel->graph.get()};
  return recording;
}

void HalfPrecision::roll(RollingGraph& graph, Choice narrow_choice, Choice wide_choice, const Run& run, Draw draw) {
  const cuda::ContextPtr& context = launcher_.context();
  const std::shared_ptr<OverflowWatch>& watch = twins_.front().watch;
  Execution narrow(std::move(narrow_choice), run, run.arena, context->capabilities(), draw);
  start_narrow(narrow);
  const std::span<std::byte> room = graph.launch(narrow, launcher_);

  Run again = run;
  again.on_shapes = nullptr;
  Execution wide(std::move(wide_choice), again, run.arena, context->capabilities(), draw);
  start_wide(wide);
  const std::vector<std::byte*> given = wide.bindings.addresses;
  const auto takes_this_run = [&](Sequel& sequel) {
    wide.bindings.addresses = given;
    sequel.spill = spill(wide, sequel.rolling->arrange(wide), room);
    return sequel.rolling->update(wide, launcher_, watch.get());
  };
  std::shared_ptr<Sequel> sequel = take_idle(graph.sequels, *last_use_);
  if (!sequel || sequel->watch != watch || sequel->fault_word != watch->fault_word() || !takes_this_run(*sequel)) {
    sequel = std::make_shared<Sequel>(context, last_use_, watch);
    sequel->rolling = std::make_unique<RollingGraph>();
    takes_this_run(*sequel);
    sequel->rolling->build(launcher_, chain_for_redo(narrow));
  }
  launched_ = {sequel, &sequel->rolling->graph()};
  graph.sequels.push_back(std::move(sequel));
  launched_->launch(run.stream);
  if (any_has_room(run.feeds)) graph.anticipate(narrow, launcher_, model_.examples_of(run.feeds));
}

void HalfPrecision::run_and_wait(Choice narrow_choice, Choice wide_choice, const Run& run, Draw draw) {
  OverflowWatch& watch = *twins_.front().watch;
  const Limits& limits = launcher_.context()->capabilities();
  Borrower arena(run.arena);
  Execution narrow(std::move(narrow_choice), run, arena, limits, draw);
  narrow.bindings.tilings = &tilings_;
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
