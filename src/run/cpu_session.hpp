#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <thread>
#include <unordered_map>

#include "ort/session.hpp"
#include "run/session.hpp"

namespace iw {

/// Runs are done when they return, and any number may go on at once.
class CpuSession final : public Session {
 public:
  CpuSession(DevicePtr device, const model::Source& source, const ort::SessionOptions& options);

  [[nodiscard]] const ModelInfo& info() const noexcept override { return model_->info(); }
  [[nodiscard]] std::string replay_obstacle() const override;
  Outcome run(Operation& operation, Request& request) override;

 private:
  /// Weights while the loading thread asks, and scratch during runs, on whichever thread ONNX Runtime asks.
  class Heap final : public ort::Heap {
   public:
    Heap(BlockPool& weights, BlockPool& scratch) noexcept : weights_(weights), scratch_(scratch) {}
    ~Heap() override;

    void* allocate(std::uint64_t size) override;
    bool free(void* data) override;
    /// Takes a block of scratch for good. ONNX Runtime's free of it will do nothing.
    std::optional<BlockPool::Block> take_over(const void* data);
    /// The most scratch that was held at once since the last call.
    std::uint64_t take_peak();

    std::atomic<std::thread::id> loader;
    std::atomic<int> runs{0};

   private:
    struct Entry {
      BlockPool* pool;  // null once taken over
      BlockPool::Block block;
    };
    BlockPool& weights_;
    BlockPool& scratch_;
    std::mutex mutex_;
    std::unordered_map<const void*, Entry> blocks_;
    std::uint64_t scratch_bytes_ = 0;
    std::uint64_t most_scratch_ = 0;
  };

  void attempt(Request& request);
  std::vector<ort::Produced> compute(const Request& request, const std::vector<Feed>& feeds);

  Heap heap_;
  ort::Allocator allocator_;
  std::optional<ort::Session> model_;
};

}  // namespace iw
