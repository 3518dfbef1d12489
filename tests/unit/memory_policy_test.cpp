// Drives the budget, the pools, the scratch regions and the graph cache with random operations and injected failures,
// over a model of a device that knows what is mapped and what work is in flight.
#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "core/device_memory.hpp"
#include "core/replay_plan.hpp"
#include "core/replay_safety.hpp"

namespace {

using iw::kMiB;
constexpr std::size_t kStreams = 3;

struct Range {
  std::uintptr_t start;
  std::uint64_t size;

  Range(const void* data, std::uint64_t bytes) : start(reinterpret_cast<std::uintptr_t>(data)), size(bytes) {}
  [[nodiscard]] bool overlaps(const Range& other) const {
    return start < other.start + other.size && other.start < start + size;
  }
};

struct TestFence final : iw::Fence {
  using Fence::Fence;
  [[nodiscard]] bool done() const noexcept override { return passed; }
  void wait() const override { ADD_FAILURE() << "the policy waited"; }

  bool passed = false;
  std::vector<std::shared_ptr<const TestFence>> after;
};

struct Work {
  Range range;
  std::shared_ptr<TestFence> fence;
  const void* region;
};

struct TestGraph final : iw::CachedGraph {
  std::vector<Range> touches;
};

struct Model {
  explicit Model(unsigned seed) : random(seed) {}

  std::uint64_t below(std::uint64_t end) { return random() % end; }
  [[nodiscard]] bool is_mapped(const Range& range) const {
    return std::ranges::any_of(extents, [&](const iw::Extent* extent) {
      const Range whole(extent->data(), extent->size());
      return range.start >= whole.start && range.start + range.size <= whole.start + whole.size;
    });
  }
  [[nodiscard]] std::uint64_t mapped() const {
    std::uint64_t bytes = 0;
    for (const iw::Extent* extent : extents) bytes += extent->size();
    return bytes;
  }
  void unmap(const Range& range) const {
    for (const Work& each : work) EXPECT_FALSE(!each.fence->passed && each.range.overlaps(range)) << "freed in flight";
  }

  std::mt19937_64 random;
  std::uintptr_t next_address = std::uintptr_t{1} << 40;
  std::vector<const iw::Extent*> extents;
  std::vector<Work> work;
};

class TestExtent final : public iw::Extent {
 public:
  TestExtent(Model& model, std::uint64_t size) : model_(model) {
    data_ = reinterpret_cast<std::byte*>(model.next_address += std::uintptr_t{1} << 32);
    size_ = size;
    model.extents.push_back(this);
  }
  ~TestExtent() override {
    model_.unmap({data_, size_});
    std::erase(model_.extents, this);
  }
  bool grow_to(std::uint64_t size) override { return model_.below(20) != 0 && (size_ = size) > 0; }
  void shrink_toward(std::uint64_t size) noexcept override {
    size = std::min(size_, size + model_.below(2) * iw::kGranule);
    model_.unmap({data_ + size, size_ - size});
    size_ = size;
  }

 private:
  Model& model_;
};

struct TestSource final : iw::MemorySource {
  TestSource(Model& owner, bool resizes) : model(owner), resizable(resizes) {}
  std::unique_ptr<iw::Extent> allocate(std::uint64_t size, bool /*resizable*/) override {
    return model.below(20) == 0 ? nullptr : std::make_unique<TestExtent>(model, size);
  }
  [[nodiscard]] bool can_resize() const noexcept override { return resizable; }

  Model& model;
  bool resizable;
};

class Simulation {
 public:
  explicit Simulation(unsigned seed)
      : model_(seed),
        memory_({std::make_unique<TestSource>(model_, seed % 2 == 0), std::make_unique<TestSource>(model_, false),
                 std::make_unique<TestSource>(model_, false)},
                {96 * kMiB, static_cast<indwell_growth>(seed % 3), 12}, [](const iw::FenceSet&) {}) {}

  void step() {
    try {
      const std::uint64_t choice = model_.below(1000);
      const iw::StreamId stream = model_.below(kStreams);
      if (choice < 150)
        allocate(model_.below(2) == 0 ? stream : iw::kNoStream);
      else if (choice < 310)
        release();
      else if (choice < 380)
        use(stream);
      else if (choice < 750)
        run(stream);
      else if (choice < 985)
        advance(stream);
      else if (choice < 988)
        memory_.trim();
      else if (choice < 994)
        memory_.budget().set_limit((24 + model_.below(200)) * kMiB);
      else
        age();
    } catch (const iw::Error& error) {
      ASSERT_EQ(error.code(), INDWELL_ERROR_OUT_OF_MEMORY) << error.what();
      ++refusals;
    }
    check();
  }

  void end() {
    while (!blocks_.empty()) release();
    for (const auto& fence : queued_) fence->passed = true;
    memory_.trim();
    EXPECT_EQ(memory_.budget().usage().reserved, 0U);
    EXPECT_TRUE(model_.extents.empty());
  }

  int refusals = 0;
  int replays = 0;

 private:
  std::uint64_t any_size() { return 1 + model_.below(std::uint64_t{1} << (8 + model_.below(17))); }

  std::shared_ptr<TestFence> fence_on(iw::StreamId stream) {
    return queued_.emplace_back(std::make_shared<TestFence>(stream));
  }

  void advance(iw::StreamId stream) {
    for (std::uint64_t steps = 1 + model_.below(8); steps > 0; --steps) {
      const auto next = std::ranges::find_if(queued_, [&](const auto& fence) { return fence->stream() == stream; });
      if (next == queued_.end() || !std::ranges::all_of((*next)->after, &TestFence::passed)) break;
      (*next)->passed = true;
      (*next)->after.clear();
      queued_.erase(next);
    }
    std::erase_if(model_.work, [](const Work& work) { return work.fence->passed; });
    memory_.budget().collect();
  }

  void allocate(iw::StreamId stream) {
    const std::uint64_t size = any_size();
    iw::BlockPool::Block block = memory_.device_buffers().allocate(size, stream);
    const Range range(block.data, block.size);
    EXPECT_GE(block.size, size);
    EXPECT_EQ(range.start % iw::kAlignment, 0U);
    for (const auto& other : blocks_) EXPECT_FALSE(range.overlaps({other.data, other.size}));
    for (const Work& work : model_.work)
      EXPECT_FALSE(work.range.overlaps(range) && work.fence->stream() != stream) << "reused in flight";
    blocks_.push_back(std::move(block));
  }

  void use(iw::StreamId stream) {
    if (blocks_.empty()) return;
    iw::BlockPool::Block& block = blocks_[model_.below(blocks_.size())];
    model_.work.push_back({{block.data, block.size}, fence_on(stream), nullptr});
    block.uses.add(model_.work.back().fence);
  }

  void release() {
    if (blocks_.empty()) return;
    std::swap(blocks_[model_.below(blocks_.size())], blocks_.back());
    memory_.device_buffers().release(std::move(blocks_.back()));
    blocks_.pop_back();
  }

  void age() {
    memory_.device_buffers().age();
    memory_.scratch().age();
  }

  void run(iw::StreamId stream) {
    const auto lease =
        memory_.scratch().lease({stream, stream == 0 ? nullptr : stream_life_, &session_, last_region_, nullptr});
    iw::ScratchRegion& region = lease.region();
    last_region_ = &region;
    auto graph = graphs_.empty() ? nullptr : graphs_[model_.below(graphs_.size())].lock();
    const bool replay = graph && !graph->evicted && graph->region == &region && model_.below(4) != 0;
    replays += replay ? 1 : 0;
    if (!replay) graph = lay_out(region);

    const auto fence = fence_on(stream);
    if (region.last_use()) fence->after.push_back(std::static_pointer_cast<const TestFence>(region.last_use()));
    for (const Range& range : graph->touches) {
      for (const Work& work : model_.work) EXPECT_FALSE(work.range.overlaps(range) && work.region != &region);
      for (const auto& block : blocks_) EXPECT_FALSE(range.overlaps({block.data, block.size}));
    }
    for (const Range& range : graph->touches) model_.work.push_back({range, fence, &region});
    if (!replay && graph->charge.bytes() > 0) {
      memory_.graphs().insert(graph);
      graphs_.push_back(graph);
    }
    region.finish_run(fence, graph->extent);
  }

  std::shared_ptr<TestGraph> lay_out(iw::ScratchRegion& region) {
    auto graph = std::make_shared<TestGraph>();
    region.consolidate();
    region.begin_layout();
    std::vector<Range> live;
    const auto free_one = [&] {
      std::swap(live[model_.below(live.size())], live.back());
      EXPECT_TRUE(region.free(reinterpret_cast<void*>(live.back().start)));
      live.pop_back();
    };
    try {
      // Large runs are rare, so that regions decay between them.
      const std::uint64_t scale = model_.below(300) == 0 ? 1 : 32;
      for (int i = 0; i < 6; ++i) {
        const std::uint64_t size = 1 + (scale == 1 ? model_.below(12 * kMiB) : any_size() / 8);
        const Range range(region.allocate(size), size);
        for (const Range& other : live) EXPECT_FALSE(range.overlaps(other));
        live.push_back(graph->touches.emplace_back(range));
        if (model_.below(3) == 0) free_one();
      }
      if (model_.below(2) == 0) graph->charge = memory_.budget().charge(iw::Purpose::kGraphs, kMiB / 2);
    } catch (const iw::Error&) {
      while (!live.empty()) free_one();
      throw;
    }
    while (!live.empty()) free_one();
    graph->owner = &session_;
    graph->region = &region;
    graph->extent = region.extent();
    return graph;
  }

  void check() {
    const iw::BudgetUsage usage = memory_.budget().usage();
    std::erase_if(graphs_, [](const auto& graph) { return graph.expired(); });
    ASSERT_LE(graphs_.size(), 12U);
    ASSERT_LE(usage.reserved, usage.limit);
    ASSERT_EQ(usage.reserved, model_.mapped() + graphs_.size() * kMiB / 2);
    for (const auto& block : blocks_) ASSERT_TRUE(model_.is_mapped({block.data, block.size}));
    for (const auto& graph : graphs_) {
      const auto held = graph.lock();
      for (const Range& range : held->touches) ASSERT_TRUE(model_.is_mapped(range)) << "a graph points at freed memory";
    }
  }

  Model model_;
  iw::RunCounters session_;
  iw::DeviceMemory memory_;
  std::shared_ptr<const void> stream_life_ = std::make_shared<int>();
  const iw::ScratchRegion* last_region_ = nullptr;
  std::vector<std::shared_ptr<TestFence>> queued_;
  std::vector<iw::BlockPool::Block> blocks_;
  std::vector<std::weak_ptr<TestGraph>> graphs_;
};

TEST(MemoryPolicy, HoldsItsInvariantsUnderRandomUseAndFailures) {
  int refusals = 0;
  int replays = 0;
  for (unsigned seed = 0; seed < 12 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Simulation simulation(seed);
    for (int step = 0; step < 3000 && !HasFailure(); ++step) simulation.step();
    simulation.end();
    refusals += simulation.refusals;
    replays += simulation.replays;
  }
  EXPECT_GT(refusals, 50);
  EXPECT_GT(replays, 500);
}

TEST(ReplayPolicy, CapturesWhenAShapeRecursAndBacksOffIfThatIsWasted) {
  iw::ReplayPlan plan;
  std::vector<int> captured_at;
  for (int run = 1; run <= 20; ++run) {
    if (plan.after_plain_run(false, true, false).in_place) captured_at.push_back(run);
  }
  EXPECT_EQ(captured_at, (std::vector{2, 5, 10, 19}));
  plan.note_replay();
  EXPECT_FALSE(plan.after_plain_run(false, false, false).via_slots);
  EXPECT_TRUE(plan.after_plain_run(false, false, false).via_slots);

  iw::ReplayPlan slow;
  slow.slow_to_plan = true;
  const iw::CaptureChoice choice = slow.after_plain_run(false, false, false);
  EXPECT_TRUE(choice.in_place && choice.via_slots);
}

TEST(ReplayPolicy, ThePlanTableDropsItsOldestWithItsGraphsUnlessWarmedUp) {
  iw::RunCounters session;
  iw::GraphCache cache(10);
  iw::PlanTable plans(cache, 2);
  const auto add = [&](const char* key, bool pinned) {
    const auto graph = std::make_shared<TestGraph>();
    graph->owner = &session;
    graph->pinned = pinned;
    cache.insert(graph);
    plans.get(key).add(graph, {});
    return std::weak_ptr(graph);
  };
  const auto warmed = add("a", true);
  const auto oldest = add("b", false);
  const auto newest = add("c", false);
  EXPECT_TRUE(oldest.expired());
  EXPECT_FALSE(warmed.expired());
  EXPECT_TRUE(cache.evict_least_recent());
  EXPECT_TRUE(newest.expired());
  EXPECT_EQ(session.evictions, 2U);
}

TEST(ReplayPolicy, TrustsOnlyKernelsMemsetsAndDeviceCopies) {
  EXPECT_EQ(iw::judge_capture({.nodes = 9, .transfers = 3}, false), "");
  EXPECT_NE(iw::judge_capture({.nodes = 9}, true), "");
  EXPECT_NE(iw::judge_capture({.nodes = 9, .host_copies = 1}, false), "");
  EXPECT_NE(iw::judge_capture({.nodes = 9, .allocations = 2}, false), "");
  EXPECT_NE(iw::judge_capture({.nodes = 9, .other_nodes = 1}, false), "");
  EXPECT_EQ(iw::judge_run({.host_input_bytes = iw::kMostKeyedBytes}, {}, {}), "");
  EXPECT_NE(iw::judge_run({.host_input_bytes = iw::kMostKeyedBytes + 1}, {}, {}), "");
}

}  // namespace
