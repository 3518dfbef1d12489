// Plain and virtual memory, pointers' attributes, and copies that check their ranges when they run.
#include <cstring>

#include "recording_driver/state.hpp"

#ifdef _WIN32
#include <windows.h>
#else
#include <sys/mman.h>
#endif

using recording::Allocation;
using recording::current;
using recording::fault;
using recording::state;

namespace {

constexpr std::size_t kGranule = 2 << 20;

void* pointer(CUdeviceptr address) {
  return reinterpret_cast<void*>(address);
}

#ifdef _WIN32
CUdeviceptr reserve(std::size_t size) {
  return reinterpret_cast<CUdeviceptr>(VirtualAlloc(nullptr, size, MEM_RESERVE, PAGE_NOACCESS));
}
void commit(CUdeviceptr address, std::size_t size) {
  VirtualAlloc(pointer(address), size, MEM_COMMIT, PAGE_READWRITE);
}
void decommit(CUdeviceptr address, std::size_t size) {
  VirtualFree(pointer(address), size, MEM_DECOMMIT);
}
void release(CUdeviceptr address, std::size_t) {
  VirtualFree(pointer(address), 0, MEM_RELEASE);
}
#else
CUdeviceptr reserve(std::size_t size) {
  void* data = mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return data != MAP_FAILED ? reinterpret_cast<CUdeviceptr>(data) : 0;
}
void commit(CUdeviceptr address, std::size_t size) {
  mprotect(pointer(address), size, PROT_READ | PROT_WRITE);
  if (recording::setting("RECORDING_POISON", 0) != 0) std::memset(pointer(address), 0xFF, size);
}
void decommit(CUdeviceptr address, std::size_t size) {
  madvise(pointer(address), size, MADV_DONTNEED);
  mprotect(pointer(address), size, PROT_NONE);
}
void release(CUdeviceptr address, std::size_t size) {
  munmap(pointer(address), size);
}
#endif

std::size_t free_memory() {
  std::size_t left = recording::kMemorySize;
  for (const auto& [address, each] : state().memory) {
    if (each.type == CU_MEMORYTYPE_DEVICE && each.gpu == current()->gpu) left -= each.size;
  }
  return left;
}

const std::pair<const CUdeviceptr, Allocation>* find(CUdeviceptr address) {
  auto after = state().memory.upper_bound(address);
  if (after == state().memory.begin()) return nullptr;
  --after;
  return address - after->first < after->second.size ? &*after : nullptr;
}

bool is_mapped(CUdeviceptr address, std::size_t size) {
  for (CUdeviceptr at = address; at < address + size;) {
    const auto* found = find(at);
    if (found == nullptr) return fault("work touched memory that is not mapped") == CUDA_SUCCESS;
    at = found->first + found->second.size;
  }
  return true;
}

CUresult allocate(CUdeviceptr& address, std::size_t size, CUmemorytype type) {
  if (size > free_memory()) return CUDA_ERROR_OUT_OF_MEMORY;
  address = reserve(size);
  commit(address, size);
  state().memory[address] = {size, type, current()->gpu, current(), state().next_id++};
  return CUDA_SUCCESS;
}

CUresult free_plain(recording::Lock& lock, CUdeviceptr address) {
  recording::drain_context(lock);
  const auto found = state().memory.extract(address);
  if (found.empty()) return fault("memory was freed twice");
  release(address, found.mapped().size);
  return CUDA_SUCCESS;
}

}  // namespace

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  RECORDED(kContext, *free = free_memory(); *total = recording::kMemorySize; return CUDA_SUCCESS;);
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t size) {
  RECORDED(kContext, return allocate(*address, size, CU_MEMORYTYPE_DEVICE););
}

CUresult cuMemFree(CUdeviceptr address) {
  RECORDED(kContext, return free_plain(lock, address););
}

CUresult cuMemHostAlloc(void** data, size_t size, unsigned) {
  RECORDED(kContext, {
    CUdeviceptr address = 0;
    const CUresult result = allocate(address, size, CU_MEMORYTYPE_HOST);
    *data = pointer(address);
    return result;
  });
}

CUresult cuMemFreeHost(void* data) {
  RECORDED(kContext, return free_plain(lock, reinterpret_cast<CUdeviceptr>(data)););
}

CUresult cuMemGetAllocationGranularity(size_t* granularity, const CUmemAllocationProp*,
                                       CUmemAllocationGranularity_flags) {
  RECORDED(kNothing, *granularity = kGranule; return CUDA_SUCCESS;);
}

CUresult cuMemAddressReserve(CUdeviceptr* address, size_t size, size_t, CUdeviceptr, unsigned long long) {
  RECORDED(kNothing, {
    *address = reserve(size);
    if (*address == 0) return CUDA_ERROR_OUT_OF_MEMORY;
    state().objects.insert(pointer(*address));
    return CUDA_SUCCESS;
  });
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t size) {
  RECORDED(kNothing, {
    if (find(address) != nullptr) return fault("addresses were freed while mapped");
    if (recording::forget(pointer(address), "an address range")) release(address, size);
    return CUDA_SUCCESS;
  });
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, size_t size, const CUmemAllocationProp* properties,
                     unsigned long long) {
  RECORDED(kContext, {
    if (size % kGranule != 0) return fault("virtual memory was not a whole number of pages");
    if (size > free_memory()) return CUDA_ERROR_OUT_OF_MEMORY;
    const bool on_device = properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE;
    auto* made = new Allocation{size, on_device ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST, current()->gpu, nullptr,
                                state().next_id++};
    state().objects.insert(made);
    *handle = reinterpret_cast<CUmemGenericAllocationHandle>(made);
    return CUDA_SUCCESS;
  });
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  RECORDED(kNothing, {
    if (recording::forget(pointer(handle), "physical memory")) delete static_cast<Allocation*>(pointer(handle));
    return CUDA_SUCCESS;
  });
}

CUresult cuMemMap(CUdeviceptr address, size_t, size_t, CUmemGenericAllocationHandle handle, unsigned long long) {
  RECORDED(kNothing, {
    if (find(address) != nullptr) return fault("an address was mapped twice");
    state().memory[address] = *static_cast<Allocation*>(pointer(handle));
    return CUDA_SUCCESS;
  });
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t size, const CUmemAccessDesc*, size_t) {
  RECORDED(kNothing, commit(address, size); return is_mapped(address, size) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;);
}

CUresult cuMemUnmap(CUdeviceptr address, size_t size) {
  RECORDED(kNothing, {
    const auto found = state().memory.extract(address);
    if (found.empty() || found.mapped().size != size) return fault("what was unmapped was not one mapping");
    decommit(address, size);
    return CUDA_SUCCESS;
  });
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* which, void** values, CUdeviceptr address) {
  RECORDED(kNothing, {
    const auto* found = find(address);
    for (unsigned i = 0; found != nullptr && i < count; ++i) {
      const auto put = [&](CUpointer_attribute attribute, auto value) {
        if (which[i] == attribute) *static_cast<decltype(value)*>(values[i]) = value;
      };
      put(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, static_cast<unsigned>(found->second.type));
      put(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, found->second.gpu);
      put(CU_POINTER_ATTRIBUTE_CONTEXT, found->second.context);
      put(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, found->first);
      put(CU_POINTER_ATTRIBUTE_RANGE_SIZE, found->second.size);
      put(CU_POINTER_ATTRIBUTE_BUFFER_ID, found->second.id);
    }
    return CUDA_SUCCESS;
  });
}

CUresult cuMemcpyAsync(CUdeviceptr target, CUdeviceptr source, size_t size, CUstream stream) {
  RECORDED(kContext, {
    CUgraphNode_st node{CU_GRAPH_NODE_TYPE_MEMCPY, {}, {}};
    node.copy.srcMemoryType = node.copy.dstMemoryType = CU_MEMORYTYPE_UNIFIED;
    node.copy.srcDevice = source;
    node.copy.dstDevice = target;
    const bool to_pageable = find(target) == nullptr;
    const bool from_pageable = find(source) == nullptr;
    // Like the real driver: a pageable source is read at once, unless the copy is captured.
    const bool captured = recording::resolve(stream).capture != nullptr;
    const std::string staged = from_pageable && !captured ? std::string(static_cast<char*>(pointer(source)), size) : "";
    const auto done = std::make_shared<bool>(captured || !to_pageable);
    node.work = [=] {
      if ((from_pageable || is_mapped(source, size)) && (to_pageable || is_mapped(target, size))) {
        std::memmove(pointer(target), staged.empty() ? pointer(source) : staged.data(), size);
      }
      return *done = true;
    };
    const CUresult result = recording::enqueue(stream, std::move(node));
    if (result == CUDA_SUCCESS && !*done) recording::wait_until(lock, [&] { return *done; });
    return result;
  });
}

CUresult cuMemsetD8Async(CUdeviceptr target, unsigned char value, size_t size, CUstream stream) {
  const auto fill = [=] {
    if (is_mapped(target, size)) std::memset(pointer(target), value, size);
    return true;
  };
  RECORDED(kContext, return recording::enqueue(stream, {CU_GRAPH_NODE_TYPE_MEMSET, {}, fill}););
}
