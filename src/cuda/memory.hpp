#pragma once

#include <cstdint>
#include <memory>

#include "core/memory_source.hpp"
#include "cuda/context.hpp"
#include "indwell/c/buffer.h"

namespace iw::cuda {

/// Device or pinned memory. Virtual memory can grow in place, and freeing it does not wait for the whole context as
/// cuMemFree and cuMemFreeHost do, so it is used unless `plain` is set or the GPU lacks it.
std::unique_ptr<MemorySource> make_source(ContextPtr context, indwell_memory_kind kind, bool plain);

/// Fails unless all `size` bytes at `data` are memory of that kind, usable from the context, which must be current.
void check_pointer(const Context& context, indwell_memory_kind kind, const void* data, std::uint64_t size);

/// Whether the address is in device or managed memory.
bool is_on_device(const void* data);
/// Differs between two allocations that have had the same address.
std::uint64_t allocation_id(const void* data);

/// Outside any budget, in the thread's current context. Null if memory ran out.
void* allocate_unmanaged(bool pinned, std::uint64_t size);
void free_unmanaged(bool pinned, void* data);

}  // namespace iw::cuda
