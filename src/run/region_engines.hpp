#pragma once

#include <deque>
#include <optional>

#include "engine/engine.hpp"
#include "ort/allocator.hpp"
#include "ort/region_operators.hpp"
#include "run/fault_words.hpp"

namespace iw {

/// The engines behind the region operators of one of ONNX Runtime's sessions. They launch on its stream and borrow from
/// its heap, so a capture of that stream holds their work too.
class RegionEngines {
 public:
  /// What the regions met in one call of the model.
  struct Notes {
    const char* wait_reason = nullptr;
    /// Why the run must not be replayed, or "".
    std::string obstacle;
    /// ONNX Runtime would turn it into text.
    std::optional<Error> failure;
  };

  /// Loads the weights, with the context current. All that it is given by reference must outlive it.
  RegionEngines(Device& device, BlockPool& weights, ort::Heap& heap, cuda::NativeStream stream,
                ort::Partition partition);

  [[nodiscard]] const ort::RegionOperators& operators() const noexcept { return operators_; }

  /// Call it before each call of the model.
  void begin(const ScratchRegion& scratch) noexcept;
  [[nodiscard]] const Notes& notes() const noexcept { return notes_; }
  /// As `FaultWords::assign`.
  void assign_faults(const ScratchRegion& scratch, StreamId stream) noexcept;

 private:
  struct Region {
    explicit Region(Device& device) noexcept : faults(device) {}

    FaultWords faults;
    std::optional<engine::Engine> engine;
  };

  void compute(std::size_t index, std::span<const Feed> feeds, const ort::RegionOperators::MakeOutput& make_output);

  ort::Heap& heap_;
  cuda::NativeStream stream_;
  ort::RegionOperators operators_;
  std::deque<Region> regions_;
  const ScratchRegion* scratch_ = nullptr;
  Notes notes_;
};

}  // namespace iw
