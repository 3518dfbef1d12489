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
      if (!blocks.empty()) cuda::synchronize(stream_);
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
    bindings.addresses[index] = address_of(program.buffers[index]);
    if (bindings.addresses[index] == nullptr) return false;
  }
  return true;
}

std::byte* Weights::address_of(const Buffer& buffer) const {
  const auto found = buffer.fixed ? addresses_.find(buffer.key) : addresses_.end();
  return found != addresses_.end() ? found->second : nullptr;
}

std::vector<const Step*> Weights::make(const Program& program, std::vector<int> wanted, Bindings& bindings,
                                       Launcher& launcher, cuda::NativeStream stream, bool watches_overflow) {
  // `missing` are the buffers that must be made, whether they stay or not.
  std::vector<bool> missing(program.buffers.size());
  for (const int index : wanted) missing[index] = true;
  std::vector<const Step*> steps;
  for (const Step& step : std::views::reverse(program.prelude)) {
    if (std::ranges::none_of(step.outputs, [&](const Access& x) { return missing[x.buffer]; })) continue;
    step.for_each_read(
        [&](const Access& x) { missing[x.buffer] = missing[x.buffer] || bindings.addresses[x.buffer] == nullptr; });
    steps.push_back(&step);
  }
  std::ranges::reverse(steps);

  Temporaries temporaries(workshop_, stream);
  std::vector<u32> words(1 + program.prelude.size());  // the fault's, then the overflows'
  bindings.fault_word = reinterpret_cast<u32*>(temporaries.allocate(words.size() * sizeof(u32)));
  if (watches_overflow) bindings.overflow_words = bindings.fault_word + 1;
  cuda::fill_with_zeros(bindings.fault_word, words.size() * sizeof(u32), stream);
  ir::Evaluation evaluation(*program.sizes);
  Planner planner(program, evaluation, launcher.context()->capabilities(), bindings, temporaries);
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
  std::ranges::for_each(wanted, provide);
  cuda::copy(words.data(), bindings.fault_word, words.size() * sizeof(u32), stream);
  cuda::synchronize(stream);
  if (words[0] != 0) fail_with_fault(*program.origins, words[0]);
  std::erase_if(steps, [&](const Step* step) { return words[1 + (step - program.prelude.data())] == 0; });
  return steps;
}

Weights::Loaded Weights::load(const Program& program, Launcher& launcher, cuda::NativeStream stream,
                              bool watches_overflow) {
  ir::Evaluation evaluation(*program.sizes);
  const auto size_of = [&](int index) {
    return static_cast<u64>(evaluation(program.buffers[index].count)) * bytes_of(program.buffers[index].type);
  };
  std::vector<std::pair<int, u64>> offsets;
  u64 size = 0;
  for (const int index : program.weights) {
    if (address_of(program.buffers[index]) != nullptr) continue;
    offsets.emplace_back(index, size);
    size = std::min(size + round_up(std::max<u64>(size_of(index), 1), kAlignment), u64{1} << 62U);
  }
  if (offsets.empty()) return {};

  Bindings bindings;
  for (const Buffer& buffer : program.buffers) {
    std::byte* const own = address_of(buffer);
    bindings.addresses.push_back(own != nullptr || spare_ == nullptr ? own : spare_->address_of(buffer));
  }
  Temporaries kept(pool_, stream);
  std::byte* const base = kept.allocate(size);
  std::vector<int> wanted;
  for (const auto& [index, offset] : offsets) {
    if (const std::byte* const spare = std::exchange(bindings.addresses[index], base + offset)) {
      cuda::copy(base + offset, spare, size_of(index), stream);
    } else {
      wanted.push_back(index);
    }
  }
  Loaded loaded{.waited = !wanted.empty()};
  if (loaded.waited) loaded.overflowed = make(program, std::move(wanted), bindings, launcher, stream, watches_overflow);
  if (!loaded.overflowed.empty()) return loaded;

  blocks_.push_back(std::move(kept.blocks.front()));
  kept.blocks.clear();
  for (const auto& [index, offset] : offsets) addresses_[program.buffers[index].key] = base + offset;
  return loaded;
}

void fail_with_fault(const std::vector<ir::Origin>& origins, u32 code) {
  fail(INDWELL_ERROR_RUN_FAILED, "{}: an index is out of range",
       code <= origins.size() ? model::printable(origins[code - 1].label()) : "a node");
}

}  // namespace iw::engine
