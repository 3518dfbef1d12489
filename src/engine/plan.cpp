#include "engine/plan.hpp"

#include <algorithm>
#include <numeric>

#include "core/memory_source.hpp"
#include "core/scope_exit.hpp"
#include "core/shape.hpp"
#include "engine/emitter.hpp"
#include "model/file_kind.hpp"

namespace iw::engine {
namespace {

struct Block {
  int buffer;
  u64 size;
  std::size_t first;  // steps
  std::size_t last;
  u64 offset = 0;
};

/// The largest first, each in the lowest gap among those that are live with it. Returns the bytes that all need.
u64 pack(std::vector<Block>& blocks, std::size_t steps) {
  // Blocks meet in buckets of steps. Those that live very long go below the rest, which keeps the work linear.
  constexpr std::size_t kBucketSteps = 8;
  constexpr std::size_t kLongLife = 512;
  constexpr u64 kMostBytes = u64{1} << 62U;
  u64 floor = 0;
  for (Block& block : blocks) {
    if (block.last - block.first > kLongLife)
      block.offset = std::exchange(floor, std::min(floor + block.size, kMostBytes));
  }
  std::ranges::sort(
      blocks, [](const Block& a, const Block& b) { return a.size != b.size ? a.size > b.size : a.first < b.first; });
  std::vector<std::vector<const Block*>> buckets(steps / kBucketSteps + 1);
  std::vector<const Block*> others;
  u64 top = floor;
  for (Block& block : blocks) {
    if (block.last - block.first > kLongLife) continue;
    others.clear();
    const std::size_t first = block.first / kBucketSteps;
    for (std::size_t bucket = first; bucket <= block.last / kBucketSteps; ++bucket) {
      for (const Block* other : buckets[bucket]) {
        const bool is_new = bucket == first || other->first / kBucketSteps == bucket;
        if (is_new && other->first <= block.last && block.first <= other->last) others.push_back(other);
      }
      buckets[bucket].push_back(&block);
    }
    std::ranges::sort(others, {}, &Block::offset);
    block.offset = floor;
    for (const Block* other : others) {
      if (block.offset + block.size <= other->offset) break;
      block.offset = std::min(std::max(block.offset, other->offset + other->size), kMostBytes);
    }
    top = std::max(top, block.offset + block.size);
  }
  return top;
}

}  // namespace

i64 Tensor::count() const noexcept {
  return std::accumulate(dims.begin(), dims.begin() + rank, i64{1}, std::multiplies());
}

void Planner::check(int stage) {
  const auto first = std::ranges::lower_bound(program_.requirements, stage, {}, &ir::Requirement::stage);
  std::array<i64, kernels::kMostAxes> dims{};
  for (auto each = first; each != program_.requirements.end() && each->stage == stage; ++each) {
    const bool holds = evaluation_(each->condition) != 0;
    if (each->message != nullptr ? holds : !holds) continue;
    if (each->message == nullptr) {
      std::ranges::transform(each->shown[0], dims.begin(), std::ref(evaluation_));
      if (ir::is_possible(std::span(dims).first(each->shown[0].size()))) continue;
    }
    std::vector<std::vector<i64>> shown;
    for (const Dims& list : each->shown) shown.push_back(evaluation_(list));
    fail(INDWELL_ERROR_RUN_FAILED, "{}: {}",
         each->origin >= 0 ? model::printable((*program_.origins)[each->origin].label()) : "an input",
         ir::fill_in(each->message != nullptr ? each->message : "no tensor can have the shape {}", shown));
  }
}

u64 Planner::bytes_of(int buffer) {
  return static_cast<u64>(evaluation_(program_.buffers[buffer].count)) *
         kernels::bytes_of(program_.buffers[buffer].type);
}

void Planner::lay_out(std::span<const Step* const> steps, int stage) {
  std::vector<Block> blocks;
  std::vector<int> places(program_.buffers.size(), -1);
  for (std::size_t index = 0; index < steps.size(); ++index) {
    const auto use = [&](const Access& x) {
      if (bindings_.addresses[x.buffer] != nullptr) return;
      if (places[x.buffer] < 0) {
        places[x.buffer] = static_cast<int>(blocks.size());
        blocks.push_back({x.buffer, round_up(bytes_of(x.buffer), kAlignment), index, index});
      }
      blocks[places[x.buffer]].last = program_.buffers[x.buffer].last_stage > stage ? steps.size() : index;
    };
    steps[index]->for_each_read(use);
    std::ranges::for_each(steps[index]->outputs, use);
  }
  const u64 size = pack(blocks, steps.size());
  std::byte* const base = size > 0 ? arena_.allocate(size) : nullptr;
  for (const Block& block : blocks) bindings_.addresses[block.buffer] = block.size > 0 ? base + block.offset : nullptr;
}

Tensor Planner::tensor(const Access& access) {
  Tensor x;  // NOLINT(cppcoreguidelines-pro-type-member-init): only `rank` axes are read
  if (!access) return x;
  x.type = access.type;
  x.rank = access.rank();
  x.padded = access.padded;
  for (int axis = 0; axis < x.rank; ++axis) {
    x.dims[axis] = evaluation_(access.dims[axis]);
    x.strides[axis] = x.dims[axis] > 1 ? evaluation_(access.strides[axis]) : 0;
  }
  x.data = bindings_.addresses[access.buffer];
  if (x.data != nullptr && x.count() > 0) x.data += evaluation_(access.offset) * kernels::bytes_of(x.type);
  return x;
}

void Planner::emit(const Step& step, Plan& plan) {
  const auto is_empty = [&](const Access& x) {
    return std::ranges::any_of(x.dims, [&](Dim dim) { return evaluation_(dim) == 0; });
  };
  if (std::ranges::all_of(step.outputs, is_empty)) return;
  try {
    Emitter emitter(*this, step, plan);
    step.form->emit(emitter);
  } catch (const Error& error) {
    if (error.code() != INDWELL_ERROR_RUN_FAILED || step.origins.empty()) throw;
    fail(error.code(), "{}: {}", model::printable((*program_.origins)[step.origins.front()].label()), error.what());
  }
}

void Planner::emit(const Step& step, Plan& plan, Sweep& sweep) {
  bindings_.sweep = &sweep;
  const ScopeExit restore([&] { bindings_.sweep = nullptr; });
  emit(step, plan);
}

}  // namespace iw::engine
