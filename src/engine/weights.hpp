#pragma once

#include <unordered_map>

#include "core/block_pool.hpp"
#include "engine/launcher.hpp"

namespace iw::engine {

/// A model's fixed buffers on the device. Each is made once, whichever programs and steps read it.
class Weights {
 public:
  explicit Weights(BlockPool& pool) noexcept : pool_(pool) {}
  Weights(const Weights&) = delete;
  Weights& operator=(const Weights&) = delete;
  /// No work may still read them.
  ~Weights();

  /// Fills in the addresses of the program's weights. False if some are not loaded.
  bool find(const Program& program, Bindings& bindings) const;
  /// Uploads what is missing, runs the part of the prelude that packs it, and waits. Leaves nothing if it fails.
  void load(const Program& program, Launcher& launcher, cuda::NativeStream stream);

 private:
  BlockPool& pool_;
  std::vector<BlockPool::Block> blocks_;
  std::unordered_map<u64, std::byte*> addresses_;
};

/// The error for what a kernel wrote to a `kernels::FaultReport`'s word.
[[noreturn]] void fail_with_fault(const std::vector<ir::Origin>& origins, u32 code);

}  // namespace iw::engine
