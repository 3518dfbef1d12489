#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "core/block_pool.hpp"
#include "core/graph_cache.hpp"
#include "cuda/graph.hpp"
#include "ort/held_objects.hpp"

namespace iw {

/// A run that can be launched again, with everything outside the scratch region that it points at.
struct CapturedGraph final : CachedGraph {
  CapturedGraph(cuda::ContextPtr owner_context, BlockPool& pool) noexcept
      : context(std::move(owner_context)), constants_pool(pool) {}
  ~CapturedGraph() override;

  cuda::ContextPtr context;
  std::unique_ptr<cuda::ExecutableGraph> executable;
  /// If there is one, it follows each launch.
  std::shared_ptr<const cuda::ExecutableGraph> sequel;
  /// The executor's, when it was recorded.
  std::uint64_t revision = 0;
  std::size_t nodes = 0;
  bool has_transfers = false;
  /// For each input and then each output: where to copy it in the scratch region, or null if nowhere.
  std::vector<std::byte*> slots;
  /// The caller's addresses that its copies and memsets may name, each with its allocation's id. Unlike a kernel, such
  /// a node is tied to the allocation, and not just to the address.
  std::vector<std::pair<const void*, std::uint64_t>> allocations;

  /// What operators copied from the host while it was captured.
  BlockPool& constants_pool;
  std::vector<BlockPool::Block> constants;
  std::vector<ort::Hold> holds;
  FencePtr last_use;
};

}  // namespace iw
