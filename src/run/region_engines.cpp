#include "run/region_engines.hpp"

#include <functional>

#include "cuda/stream.hpp"

namespace iw {
namespace {

/// Blocks are freed with their work still queued. The next user of those bytes is later on the same stream.
class Borrowed final : public engine::Arena {
 public:
  explicit Borrowed(ort::Heap& heap) noexcept : heap_(heap) {}
  Borrowed(const Borrowed&) = delete;
  Borrowed& operator=(const Borrowed&) = delete;
  ~Borrowed() override {
    for (std::byte* block : blocks_) heap_.free(block);
  }

  std::byte* allocate(std::uint64_t size) override {
    void* const block = heap_.allocate(size);
    if (block == nullptr) fail(INDWELL_ERROR_INTERNAL, "ONNX Runtime ran a region on a thread of its own");
    return blocks_.emplace_back(static_cast<std::byte*>(block));
  }
  void release(std::byte* block) override {
    std::erase(blocks_, block);
    heap_.free(block);
  }

 private:
  ort::Heap& heap_;
  std::vector<std::byte*> blocks_;
};

}  // namespace

RegionEngines::RegionEngines(Device& device, BlockPool& weights, ort::Heap& heap, cuda::NativeStream stream,
                             ort::Partition partition)
    : heap_(heap), stream_(stream), operators_(std::move(partition), std::bind_front(&RegionEngines::compute, this)) {
  for (const auto& model : operators_.partition().regions) {
    Region& region = regions_.emplace_back(device);
    device.memory().with_room([&] {
      if (model->likely() && model->likely()->can_fault) region.faults.reserve();
      region.engine.emplace(model, device.context(), weights, stream);
    });
  }
}

void RegionEngines::begin(const ScratchRegion& scratch) noexcept {
  scratch_ = &scratch;
  notes_ = {};
}

void RegionEngines::assign_faults(const ScratchRegion& scratch, StreamId stream) noexcept {
  for (Region& region : regions_) region.faults.assign(scratch, stream);
}

void RegionEngines::compute(std::size_t index, std::span<const Feed> feeds,
                            const ort::RegionOperators::MakeOutput& make_output) try {
  Region& region = regions_[index];
  const std::vector<onnx::Declaration>& outputs = region.engine->model().proto().graph.outputs;
  std::vector<Fetch> fetches(outputs.size());
  for (std::size_t i = 0; i < fetches.size(); ++i) fetches[i].port = i;
  Borrowed arena(heap_);
  bool placed = false;
  const auto place = [&] {
    for (Fetch& fetch : fetches) fetch.data = make_output(fetch);
    placed = true;
  };
  const auto fault_word = [&](const engine::Program& program) { return region.faults.word_for(*scratch_, program); };
  const engine::Ran ran = region.engine->run({feeds, fetches, arena, stream_, fault_word, place});
  if (ran.wait_reason != nullptr) notes_.wait_reason = ran.wait_reason;
  if (notes_.obstacle.empty()) notes_.obstacle = ran.program->obstacle;
  if (placed) return;
  for (const Fetch& fetch : fetches) {
    std::byte* const output = make_output(fetch);
    const std::uint64_t size = byte_size(outputs[fetch.port].type, fetch.shape.dimensions());
    if (size > 0) cuda::copy(output, fetch.data, size, stream_);
  }
} catch (const Error& error) {
  notes_.failure = error;
  // The engine's advice is to choose this executor.
  if (error.code() == INDWELL_ERROR_UNSUPPORTED)
    notes_.failure = Error(error.code(), format("{} and with fusion off", error.what()));
  throw;
}

}  // namespace iw
