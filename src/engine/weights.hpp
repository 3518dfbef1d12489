#pragma once

#include <unordered_map>

#include "core/block_pool.hpp"
#include "engine/launcher.hpp"

namespace iw::engine {

/// A model's fixed buffers on the device. Each is made once, whichever programs and steps read it.
class Weights {
 public:
  struct Loaded {
    bool waited = false;
    /// The prelude's steps that overflowed a half. If there are any, nothing was kept.
    std::vector<const Step*> overflowed{};
  };

  /// They lie in `home`, and are made in `workshop`, which is on the device.
  Weights(BlockPool& home, BlockPool& workshop) noexcept : pool_(home), workshop_(workshop) {}
  Weights(const Weights&) = delete;
  Weights& operator=(const Weights&) = delete;
  /// No work may still read them.
  ~Weights();

  /// Fills in the addresses of the program's weights. False if some are not loaded.
  bool find(const Program& program, Bindings& bindings) const;
  /// Uploads what is missing, runs the part of the prelude that packs it, and waits. Leaves nothing if it fails.
  Loaded load(const Program& program, Launcher& launcher, cuda::NativeStream stream, bool watches_overflow = false);
  /// From now on, what `spare` has is copied from there, which needs no wait.
  void draw_on(const Weights* spare) noexcept { spare_ = spare; }
  [[nodiscard]] BlockPool& pool() const noexcept { return pool_; }

 private:
  /// Null if it is not here.
  [[nodiscard]] std::byte* address_of(const Buffer& buffer) const;
  /// Gives each of the buffers in `wanted`, which have their addresses, its contents.
  std::vector<const Step*> make(const Program& program, std::vector<int> wanted, Bindings& bindings, Launcher& launcher,
                                cuda::NativeStream stream, bool watches_overflow);

  BlockPool& pool_;
  BlockPool& workshop_;
  const Weights* spare_ = nullptr;
  std::vector<BlockPool::Block> blocks_;
  std::unordered_map<u64, std::byte*> addresses_;
};

/// The error for what a kernel wrote to a `kernels::FaultReport`'s word.
[[noreturn]] void fail_with_fault(const std::vector<ir::Origin>& origins, u32 code);

}  // namespace iw::engine
