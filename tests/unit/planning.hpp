#pragma once

// Plans a model as a run would, with no GPU.

#include <cstdint>
#include <vector>

#include "engine/model.hpp"
#include "engine/plan.hpp"

namespace iw::test {

/// Hands out addresses that nothing reads.
class NoMemory final : public engine::Arena {
 public:
  std::byte* allocate(std::uint64_t size) override {
    if (size > (std::uint64_t{1} << 36U)) fail(INDWELL_ERROR_OUT_OF_MEMORY, "no GPU has that much");
    return address();
  }
  void release(std::byte* /*block*/) override {}
  static std::byte* address() {
    return reinterpret_cast<std::byte*>(std::uintptr_t{1} << 40U);  // NOLINT(performance-no-int-to-ptr)
  }
};

struct Planned {
  std::shared_ptr<const engine::Program> program;
  /// The packing of the weights, and then the steps up to the first that waits for the device.
  engine::Plan plan{};
};

inline Planned plan_run(engine::Model& model, std::span<const Feed> feeds, const engine::Limits& limits) {
  auto [program, sizes] = model.program_for(feeds);
  engine::Bindings bindings;
  for (const engine::Buffer& buffer : program->buffers) {
    const bool given = buffer.fixed || buffer.home == engine::Buffer::Home::kInput;
    bindings.addresses.push_back(given ? NoMemory::address() : nullptr);
  }
  NoMemory arena;
  engine::Planner planner(*program, sizes, limits, bindings, arena);
  engine::check_requirements(*program, sizes, 0);
  std::vector<const engine::Step*> steps;
  for (const engine::Step& step : program->steps) {
    if (step.form == nullptr) break;
    if (sizes(step.when) != 0) steps.push_back(&step);
  }
  planner.lay_out(steps, 0);
  Planned planned{program};
  for (const engine::Step& step : program->prelude) planner.emit(step, planned.plan);
  for (const engine::Step* step : steps) planner.emit(*step, planned.plan);
  return planned;
}

inline bool can_launch(const cuda::LaunchShape& shape, const engine::Limits& limits) {
  const auto within = [](std::uint32_t size, std::uint32_t most) { return size >= 1 && size <= most; };
  return within(shape.grid.x, INT32_MAX) && within(shape.grid.y, UINT16_MAX) && within(shape.grid.z, UINT16_MAX) &&
         within(shape.block.x, 1024) && shape.dynamic_shared_bytes <= limits.shared_memory_cap;
}

}  // namespace iw::test
