#include "engine/plan.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include "core/memory_source.hpp"
#include "core/scope_exit.hpp"
#include "core/shape.hpp"
#include "engine/emitter.hpp"
#include "model/file_kind.hpp"

namespace iw::engine {
namespace {

using Block = Layout::Block;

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

void check_requirements(const Program& program, ir::Evaluation& sizes, int stage) {
  const auto first = std::ranges::lower_bound(program.requirements, stage, {}, &ir::Requirement::stage);
  std::array<i64, kernels::kMostAxes> dims{};
  for (auto each = first; each != program.requirements.end() && each->stage == stage; ++each) {
    const bool holds = sizes(each->condition) != 0;
    if (each->message != nullptr ? holds : !holds) continue;
    if (each->message == nullptr) {
      std::ranges::transform(each->shown[0], dims.begin(), std::ref(sizes));
      if (ir::is_possible(std::span(dims).first(each->shown[0].size()))) continue;
    }
    std::vector<std::vector<i64>> shown;
    for (const Dims& list : each->shown) shown.push_back(sizes(list));
    fail(INDWELL_ERROR_RUN_FAILED, "{}: {}",
         each->origin >= 0 ? model::printable((*program.origins)[each->origin].label()) : "an input",
         ir::fill_in(each->message != nullptr ? each->message : "no tensor can have the shape {}", shown));
  }
}

u64 Planner::bytes_of(int buffer) {
  return static_cast<u64>(evaluation_(program_.buffers[buffer].count)) *
         kernels::bytes_of(program_.buffers[buffer].type);
}

Layout Planner::arrange(std::span<const Step* const> steps, int stage, bool slack) {
  const auto size_of = [&](int buffer) {
    const u64 size = bytes_of(buffer);
    const bool may_grow = slack && !program_.buffers[buffer].count.known();
    return round_up(size, may_grow ? std::max<u64>(std::bit_floor(size) / 4, 8 * kAlignment) : kAlignment);
  };
  std::vector<Block> blocks;
  std::vector<int> places(program_.buffers.size(), -1);
  const auto joins =
      static_cast<std::size_t>(std::ranges::find(steps, Step::Lane::kJoined, &Step::lane) - steps.begin());
  for (std::size_t index = 0; index < steps.size(); ++index) {
    const auto use = [&](const Access& x) {
      if (bindings_.addresses[x.buffer] != nullptr) return;
      if (places[x.buffer] < 0) {
        places[x.buffer] = static_cast<int>(blocks.size());
        blocks.push_back({x.buffer, size_of(x.buffer), index, index});
      }
      Block& block = blocks[places[x.buffer]];
      block.last = std::max(block.last, program_.buffers[x.buffer].last_stage > stage ? steps.size() : index);
      if (!steps[index]->is_aside()) return;
      block.first = 0;
      block.last = std::max(block.last, joins);
    };
    steps[index]->for_each_read(use);
    std::ranges::for_each(steps[index]->outputs, use);
  }
  const u64 size = pack(blocks, steps.size());
  return {std::move(blocks), size};
}

bool Planner::fits(const Layout& layout) {
  return std::ranges::all_of(layout.blocks, [&](const Block& block) { return bytes_of(block.buffer) <= block.size; });
}

std::span<std::byte> Planner::place(const Layout& layout) {
  std::byte* const base = layout.size > 0 ? arena_.allocate(layout.size) : nullptr;
  for (const Block& block : layout.blocks)
    bindings_.addresses[block.buffer] = block.size > 0 ? base + block.offset : nullptr;
  return {base, layout.size};
}

std::byte* Planner::workspace(u64 bytes, int which) {
  std::span<std::byte>& held = workspaces_.at(which);
  if (bytes > held.size()) {
    if (!held.empty()) arena_.release(std::exchange(held, {}).data());
    held = {arena_.allocate(bytes), round_up(bytes, kAlignment)};
  }
  if (premises_ != nullptr) premises_->workspaces.emplace_back(std::pair(bytes, which), held.data());
  return held.data();
}

Tensor Planner::tensor(const Access& access) {
  Tensor x;  // NOLINT(cppcoreguidelines-pro-type-member-init): only `rank` axes are read
  if (!access) return x;
  x.type = access.type;
  x.rank = access.rank();
  x.padded = access.padded;
  for (int axis = 0; axis < x.rank; ++axis) {
    x.dims[axis] = evaluate(access.dims[axis]);
    x.strides[axis] = x.dims[axis] > 1 ? evaluate(access.strides[axis]) : 0;
  }
  x.data = bindings_.addresses[access.buffer];
  if (premises_ != nullptr) premises_->addresses.emplace_back(access.buffer, x.data);
  if (x.data != nullptr && x.count() > 0) x.data += evaluate(access.offset) * kernels::bytes_of(x.type);
  return x;
}

void Planner::emit(const Step& step, Plan& plan) {
  const auto is_empty = [&](const Access& x) {
    return std::ranges::any_of(x.dims, [&](Dim dim) { return evaluate(dim) == 0; });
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

void Planner::note(Premises& premises, const std::function<void()>& work) {
  premises.sizes.clear();
  premises.addresses.clear();
  premises.workspaces.clear();
  premises.fault_word = bindings_.fault_word;
  premises_ = &premises;
  const ScopeExit restore([&] { premises_ = nullptr; });
  work();
}

bool Planner::still_hold(const Premises& premises) {
  const auto all = [](const auto& pairs, auto now) {
    return std::ranges::all_of(pairs, [&](const auto& pair) { return now(pair.first) == pair.second; });
  };
  return premises.fault_word == bindings_.fault_word && all(premises.sizes, std::ref(evaluation_)) &&
         all(premises.addresses, [&](int buffer) { return bindings_.addresses[buffer]; }) &&
         all(premises.workspaces, [&](std::pair<u64, int> asked) { return workspace(asked.first, asked.second); });
}

void Planner::emit(const Step& step, Plan& plan, Sweep& sweep) {
  bindings_.sweep = &sweep;
  const ScopeExit restore([&] { bindings_.sweep = nullptr; });
  emit(step, plan);
}

}  // namespace iw::engine
