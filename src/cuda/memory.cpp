#include "cuda/memory.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>
#include <vector>

#include "core/error.hpp"
#include "core/shape.hpp"
#include "cuda/driver.hpp"
#include "cuda/pending_waits.hpp"

namespace iw::cuda {
namespace {

// A resizable extent gives back only whole pieces, so each is at most as large as those before it together.
constexpr std::uint64_t kLargestPiece = 32 * kMiB;

bool succeeded(CUresult result, const char* action) {
  if (result != CUDA_ERROR_OUT_OF_MEMORY) check(result, action);
  return result == CUDA_SUCCESS;
}

// NOLINTNEXTLINE(performance-no-int-to-ptr): the driver gives addresses as integers
std::byte* pointer(CUdeviceptr address) noexcept {
  return reinterpret_cast<std::byte*>(address);
}

class PlainExtent final : public Extent {
 public:
  PlainExtent(ContextPtr context, bool pinned, std::byte* data, std::uint64_t size) noexcept
      : context_(std::move(context)), pinned_(pinned) {
    data_ = data;
    size_ = size;
  }

  ~PlainExtent() override {
    free_when_safe(context_, [pinned = pinned_, data = data_] { free_unmanaged(pinned, data); });
  }

 private:
  ContextPtr context_;
  bool pinned_;
};

class PlainSource final : public MemorySource {
 public:
  PlainSource(ContextPtr context, bool pinned) noexcept : context_(std::move(context)), pinned_(pinned) {}

  std::unique_ptr<Extent> allocate(std::uint64_t size, bool /*resizable*/) override {
    const ContextScope scope(context_.get());
    scope.check();
    const BlockingSection section(context_.get(), "take more memory from the driver");
    auto* data = static_cast<std::byte*>(allocate_unmanaged(pinned_, size));
    try {
      return data != nullptr ? std::make_unique<PlainExtent>(context_, pinned_, data, size) : nullptr;
    } catch (...) {
      free_unmanaged(pinned_, data);
      throw;
    }
  }

 private:
  ContextPtr context_;
  bool pinned_;
};

/// Where virtual memory lives, and who may touch it.
struct Placement {
  CUmemAllocationProp properties{};
  std::vector<CUmemAccessDesc> access;
};

class VirtualExtent final : public Extent {
 public:
  VirtualExtent(ContextPtr context, Placement placement, CUdeviceptr base, std::uint64_t capacity,
                bool resizable) noexcept
      : context_(std::move(context)),
        placement_(std::move(placement)),
        base_(base),
        capacity_(capacity),
        resizable_(resizable) {
    data_ = pointer(base);
  }

  ~VirtualExtent() override {
    try {
      free_when_safe(context_,
                     [base = base_, capacity = capacity_, pieces = pieces_] { free(base, capacity, pieces); });
    } catch (const std::bad_alloc&) {
      const ContextScope scope(context_.get());
      free(base_, capacity_, pieces_);
    }
  }

  bool grow_to(std::uint64_t size) override {
    if (size > capacity_) return false;
    const ContextScope scope(context_.get());
    scope.check();
    const BlockingSection section(context_.get(), "take more memory from the driver");
    const std::uint64_t before = size_;
    CUresult result = CUDA_SUCCESS;
    while (size_ < size && result == CUDA_SUCCESS)
      result = map_piece(resizable_ ? std::min(size - size_, std::clamp(size_, kGranule, kLargestPiece)) : size);
    if (result == CUDA_SUCCESS) {
      result =
          driver().cuMemSetAccess(base_ + before, size - before, placement_.access.data(), placement_.access.size());
    }
    if (result != CUDA_SUCCESS) shrink_toward(before);
    return succeeded(result, "map memory");
  }

  void shrink_toward(std::uint64_t size) noexcept override {
    if (wait_is_pending(*context_)) return;
    const ContextScope scope(context_.get());
    for (; !pieces_.empty() && size_ - pieces_.back() >= size; pieces_.pop_back()) {
      size_ -= pieces_.back();
      driver().cuMemUnmap(base_ + size_, pieces_.back());
    }
  }

 private:
  static void free(CUdeviceptr base, std::uint64_t capacity, const std::vector<std::uint64_t>& pieces) noexcept {
    CUdeviceptr next = base;
    for (const std::uint64_t piece : pieces) driver().cuMemUnmap(std::exchange(next, next + piece), piece);
    driver().cuMemAddressFree(base, capacity);
  }

  CUresult map_piece(std::uint64_t size) {
    try {
      pieces_.reserve(std::bit_ceil(pieces_.size() + 1));
    } catch (const std::bad_alloc&) {
      return CUDA_ERROR_OUT_OF_MEMORY;
    }
    CUmemGenericAllocationHandle handle = 0;
    CUresult result = driver().cuMemCreate(&handle, size, &placement_.properties, 0);
    if (result != CUDA_SUCCESS) return result;
    result = driver().cuMemMap(base_ + size_, size, 0, handle, 0);
    driver().cuMemRelease(handle);  // the mapping keeps it alive
    if (result == CUDA_SUCCESS) {
      pieces_.push_back(size);
      size_ += size;
    }
    return result;
  }

  ContextPtr context_;
  Placement placement_;
  CUdeviceptr base_;
  std::uint64_t capacity_;
  bool resizable_;
  std::vector<std::uint64_t> pieces_;
};

class VirtualSource final : public MemorySource {
 public:
  VirtualSource(ContextPtr context, Placement placement)
      : context_(std::move(context)),
        placement_(std::move(placement)),
        device_size_(round_up(context_->info().total_memory, kGranule)) {}

  std::unique_ptr<Extent> allocate(std::uint64_t size, bool resizable) override {
    const bool on_device = placement_.properties.location.type == CU_MEM_LOCATION_TYPE_DEVICE;
    if (on_device && size > device_size_) return nullptr;
    const ContextScope scope(context_.get());
    scope.check();
    const BlockingSection section(context_.get(), "take more memory from the driver");
    const std::uint64_t capacity = resizable ? device_size_ : size;
    CUdeviceptr base = 0;
    const CUresult result = driver().cuMemAddressReserve(&base, capacity, kGranule, 0, 0);
    // The driver calls a size beyond the address space invalid.
    if (result == CUDA_ERROR_INVALID_VALUE || !succeeded(result, "reserve addresses")) return nullptr;
    std::unique_ptr<Extent> extent;
    try {
      extent = std::make_unique<VirtualExtent>(context_, placement_, base, capacity, resizable);
    } catch (...) {
      driver().cuMemAddressFree(base, capacity);
      throw;
    }
    if (!extent->grow_to(size)) return nullptr;
    return extent;
  }

  [[nodiscard]] bool can_resize() const noexcept override { return true; }

 private:
  ContextPtr context_;
  Placement placement_;
  std::uint64_t device_size_;
};

/// `fallback` for an attribute that the driver is too old to know.
int optional_attribute(const Context& context, CUdevice_attribute which, int fallback) {
  int value = 0;
  return driver().cuDeviceGetAttribute(&value, which, context.index()) == CUDA_SUCCESS ? value : fallback;
}

struct PointerFacts {
  unsigned type = 0;  // 0 for pageable memory
  unsigned managed = 0;
  int ordinal = 0;
  CUcontext context = nullptr;
  CUdeviceptr start = 0;
  std::size_t size = 0;

  [[nodiscard]] bool on_device() const noexcept { return type == CU_MEMORYTYPE_DEVICE || managed != 0; }
};

PointerFacts facts_about(CUdeviceptr address) {
  PointerFacts facts;
  std::array which{CU_POINTER_ATTRIBUTE_MEMORY_TYPE,      CU_POINTER_ATTRIBUTE_IS_MANAGED,
                   CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,   CU_POINTER_ATTRIBUTE_CONTEXT,
                   CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE};
  std::array<void*, which.size()> values{
      &facts.type, &facts.managed, &facts.ordinal, static_cast<void*>(&facts.context), &facts.start, &facts.size};
  check(driver().cuPointerGetAttributes(static_cast<unsigned>(which.size()), which.data(), values.data(), address),
        "examine a pointer");
  return facts;
}

const char* kind_of(const PointerFacts& facts) {
  if (facts.type == CU_MEMORYTYPE_HOST) return "pinned host";
  return facts.type == 0 ? "pageable host (or freed)" : "device";
}

}  // namespace

void* allocate_unmanaged(bool pinned, std::uint64_t size) {
  void* host = nullptr;
  CUdeviceptr device = 0;
  const CUresult result = pinned ? driver().cuMemHostAlloc(&host, size, 0) : driver().cuMemAlloc(&device, size);
  if (!succeeded(result, "allocate memory")) return nullptr;
  return pinned ? host : pointer(device);
}

void free_unmanaged(bool pinned, void* data) {
  if (pinned) {
    driver().cuMemFreeHost(data);
  } else {
    driver().cuMemFree(reinterpret_cast<CUdeviceptr>(data));
  }
}

bool is_on_device(const void* data) {
  return facts_about(reinterpret_cast<CUdeviceptr>(data)).on_device();
}

std::uint64_t allocation_id(const void* data) {
  CUpointer_attribute which = CU_POINTER_ATTRIBUTE_BUFFER_ID;
  unsigned long long id = 0;
  void* value = &id;
  check(driver().cuPointerGetAttributes(1, &which, &value, reinterpret_cast<CUdeviceptr>(data)), "examine a pointer");
  return id;
}

std::unique_ptr<MemorySource> make_source(ContextPtr context, indwell_memory_kind kind, bool plain) {
  const bool pinned = kind == INDWELL_MEMORY_PINNED;
  Placement placement;
  placement.properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  placement.properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, context->index()};
  placement.access.push_back({placement.properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE});
  bool usable = !plain && context->capabilities().virtual_memory;
  if (usable && pinned) {
    usable = optional_attribute(*context, CU_DEVICE_ATTRIBUTE_HOST_NUMA_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, 0) != 0;
    const int node = std::max(optional_attribute(*context, CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID, 0), 0);
    placement.properties.location = {CU_MEM_LOCATION_TYPE_HOST_NUMA, node};
    placement.access.push_back({placement.properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE});
  }
  std::size_t granularity = 0;
  usable = usable &&
           driver().cuMemGetAllocationGranularity(&granularity, &placement.properties,
                                                  CU_MEM_ALLOC_GRANULARITY_MINIMUM) == CUDA_SUCCESS &&
           granularity != 0 && kGranule % granularity == 0;
  if (usable) {
    auto source = std::make_unique<VirtualSource>(context, std::move(placement));
    try {
      // Containers and virtual machines can forbid host mappings that the GPU says it supports.
      if (!pinned || source->allocate(kGranule, false)) return source;
    } catch (const Error& error) {
      if (error.code() != INDWELL_ERROR_DRIVER) throw;
    }
  }
  return std::make_unique<PlainSource>(std::move(context), pinned);
}

void check_pointer(const Context& context, indwell_memory_kind kind, const void* data, std::uint64_t size) {
  const auto address = reinterpret_cast<CUdeviceptr>(data);
  PointerFacts facts = facts_about(address);
  const bool on_device = facts.on_device();
  if (kind == INDWELL_MEMORY_HOST) {
    if (on_device && facts.managed == 0) {
      fail(INDWELL_ERROR_INVALID_POINTER, "{} is labelled as host memory but is device memory", data);
    }
    return;
  }
  if (kind == INDWELL_MEMORY_DEVICE ? !on_device : facts.type != CU_MEMORYTYPE_HOST) {
    fail(INDWELL_ERROR_INVALID_POINTER, "{} is labelled as {} memory but is {} memory", data,
         kind == INDWELL_MEMORY_DEVICE ? "device" : "pinned", kind_of(facts));
  }
  if (on_device && facts.managed == 0 && facts.ordinal != context.index()) {
    fail(INDWELL_ERROR_WRONG_DEVICE, "{} is memory of GPU {}, and this device is GPU {}", data, facts.ordinal,
         context.index());
  }

  // Memory with no context is virtual: one allocation may be several ranges, and a range need not be mapped to its end.
  const bool is_virtual = facts.context == nullptr;
  const unsigned type = facts.type;
  CUdeviceptr end = facts.start + facts.size;
  while (is_virtual && end - address < size) {
    facts = facts_about(end);
    if (facts.type != type || facts.context != nullptr || facts.start + facts.size <= end) break;
    end = facts.start + facts.size;
  }
  if (end - address < size) {
    fail(INDWELL_ERROR_INVALID_POINTER, "{} bytes at {} run past the end of their allocation, which has {} from there",
         size, data, end - address);
  }
  if (is_virtual && facts_about(address + size - 1).type != type) {
    fail(INDWELL_ERROR_INVALID_POINTER, "{} bytes at {} run past the end of what is mapped there", size, data);
  }
}

}  // namespace iw::cuda
