#include "engine/weights.hpp"

#include <bit>
#include <ranges>

#include "core/shape.hpp"
#include "cuda/stream.hpp"
#include "model/file_kind.hpp"

namespace iw::engine {
namespace {

/// Blocks that are kept until the stream is idle.
class Temporaries final : public Arena {
 public:
  Temporaries(BlockPool& pool, cuda::NativeStream stream) noexcept : pool_(pool), stream_(stream) {}
  Temporaries(const Temporaries&) = delete;
  Temporaries& operator=(const Temporaries&) = delete;
  ~Temporaries() override {
    try {
      cuda::synchronize(stream_);
    } catch (const Error&) {  // the context is lost, and no work will run
    }
    for (BlockPool::Block& block : blocks) pool_.release(std::move(block));
  }

  std::byte* allocate(u64 size) override {
    blocks.reserve(std::bit_ceil(blocks.size() + 1));
    return blocks.emplace_back(pool_.allocate(size)).data;
  }
  void release(std::byte* /*block*/) override {}

  std::vector<BlockPool::Block> blocks;

 private:
  BlockPool& pool_;
  cuda::NativeStream stream_;
};

void upload(const Buffer& buffer, std::byte* address, cuda::NativeStream stream) {
  if (buffer.constant->dropped) {
    ir::uncovered(
        "these inputs need a weight in a form that was not kept. Load the model with the executor 'onnxruntime'");
  }
  cuda::copy(address, buffer.constant->bytes.data(), buffer.constant->bytes.size(), stream);
}

}  // namespace

Weights::~Weights() {
  for (BlockPool::Block& block : blocks_) pool_.release(std::move(block));
}

bool Weights::find(const Program& program, Bindings& bindings) const {
  for (const int index : program.weights) {
    const auto found = addresses_.find(program.buffers[index].key);
    if (found == addresses_.end()) return false;
    bindings.addresses[index] = found->second;
  }
  return true;
}

void Weights::load(const Program& program, Launcher& launcher, cuda::NativeStream stream) {
  Bindings bindings{std::vector<std::byte*>(program.buffers.size())};
  for (std::size_t index = 0; index < program.buffers.size(); ++index) {
    const auto found = program.buffers[index].fixed ? addresses_.find(program.buffers[index].key) : addresses_.end();
    if (found != addresses_.end()) bindings.addresses[index] = found->second;
  }
  Temporaries temporaries(pool_, stream);
  ir::Evaluation evaluation(*program.sizes);
  Planner planner(program, evaluation, launcher.context()->capabilities(), bindings, temporaries);

  // `missing` are the buffers that must be made, whether they stay or not.
  std::vector<bool> missing(program.buffers.size());
  std::vector<std::pair<int, u64>> offsets;
  u64 size = 0;
  for (const int index : program.weights) {
    if (bindings.addresses[index] != nullptr) continue;
    missing[index] = true;
    offsets.emplace_back(
        index, std::exchange(size, std::min(size + round_up(std::max<u64>(planner.bytes_of(index), 1), kAlignment),
                                            u64{1} << 62U)));
  }
  if (offsets.empty()) return;
  std::vector<const Step*> steps;
  for (const Step& step : std::views::reverse(program.prelude)) {
    if (std::ranges::none_of(step.outputs, [&](const Access& x) { return missing[x.buffer]; })) continue;
    step.for_each_read([&](const Access& x) { missing[x.buffer] = bindings.addresses[x.buffer] == nullptr; });
    steps.push_back(&step);
  }
  std::ranges::reverse(steps);

  std::byte* const base = temporaries.allocate(size + kAlignment);
  bindings.fault_word = reinterpret_cast<u32*>(base + size);
  cuda::fill_with_zeros(bindings.fault_word, sizeof(u32), stream);
  for (const auto& [index, offset] : offsets) bindings.addresses[index] = base + offset;
  planner.lay_out(steps, 0);
  const auto provide = [&](int index) {
    if (missing[index] && program.buffers[index].constant)
      upload(program.buffers[index], bindings.addresses[index], stream);
    missing[index] = false;
  };
  for (const Step* step : steps) {
    step->for_each_read([&](const Access& x) { provide(x.buffer); });
    Plan plan;
    planner.emit(*step, plan);
    for (Launch& launch : plan.launches) launch.overlaps = false;  // its weights are still being made
    launcher.launch(plan, stream);
  }
  for (const auto& [index, offset] : offsets) provide(index);
  u32 fault = 0;
  cuda::copy(&fault, bindings.fault_word, sizeof fault, stream);
  cuda::synchronize(stream);
  if (fault != 0) fail_with_fault(*program.origins, fault);

  blocks_.push_back(std::move(temporaries.blocks.front()));
  temporaries.blocks.erase(temporaries.blocks.begin());
  for (const auto& [index, offset] : offsets) addresses_[program.buffers[index].key] = base + offset;
}

void fail_with_fault(const std::vector<ir::Origin>& origins, u32 code) {
  fail(INDWELL_ERROR_RUN_FAILED, "{}: an index is out of range",
       code <= origins.size() ? model::printable(origins[code - 1].label()) : "a node");
}

}  // namespace iw::engine
