#include "ort/allocator.hpp"

#include <algorithm>
#include <array>
#include <list>
#include <map>
#include <new>
#include <optional>
#include <shared_mutex>
#include <string_view>
#include <utility>

#include "core/memory_source.hpp"
#include "cuda/memory.hpp"
#include "ort/environment.hpp"
#include "ort/runtime.hpp"
#include "platform/exceptions.hpp"

namespace iw::ort {

// The environment is shared, so a session that the application creates during one of our loads can pick up our
// allocator. A shim is therefore never destroyed, and serves such a stranger as ONNX Runtime would without an arena.
struct Allocator::Shim : OrtAllocator {
  Shim(HeapKind heap_kind, const OrtMemoryInfo& memory) : OrtAllocator{}, kind(heap_kind), info(&memory) {
    version = 18;  // the last before GetStats and AllocOnStream
    Alloc = Reserve = [](OrtAllocator* self, size_t size) { return static_cast<Shim*>(self)->allocate_or_throw(size); };
    Free = [](OrtAllocator* self, void* data) { static_cast<Shim*>(self)->free(data); };
    Info = [](const OrtAllocator* self) { return static_cast<const Shim*>(self)->info; };
  }

  // ONNX Runtime checks no result for null: its own allocators throw, so this one must too.
  void* allocate_or_throw(std::uint64_t size) {
    std::array<char, 1024> message;  // has no destructor, which the foreign exception might skip
    try {
      return allocate(size);
    } catch (const std::exception& error) {
      message[std::string_view(error.what()).copy(message.data(), message.size() - 1)] = '\0';
    }
    platform::throw_to_vendor(message.data());
  }

  void* allocate(std::uint64_t size) {
    if (size == 0) return nullptr;
    try {
      const std::shared_lock lock(heap_mutex);
      if (void* data = heap != nullptr ? heap->allocate(size) : nullptr) return data;
    } catch (const Error& error) {
      const std::lock_guard lock(failure_mutex);
      failure = error;
      throw;
    }
    void* data = kind == HeapKind::kCpu ? ::operator new(size, std::align_val_t{kAlignment})
                                        : cuda::allocate_unmanaged(kind == HeapKind::kCudaPinned, size);
    if (data == nullptr) throw std::bad_alloc();
    return data;
  }

  void free(void* data) {
    const std::shared_lock lock(heap_mutex);
    if (data == nullptr || (heap != nullptr && heap->free(data))) return;
    if (kind == HeapKind::kCpu) {
      ::operator delete(data, std::align_val_t{kAlignment});
    } else {
      cuda::free_unmanaged(kind == HeapKind::kCudaPinned, data);
    }
  }

  HeapKind kind;
  const OrtMemoryInfo* info;
  std::shared_mutex heap_mutex;
  Heap* heap = nullptr;
  bool taken = false;
  std::mutex failure_mutex;
  std::optional<Error> failure;
};

namespace {

std::mutex shims_mutex;
std::mutex registration_mutex;

}  // namespace

const OrtMemoryInfo& memory_info(HeapKind kind, int index) {
  static std::mutex mutex;
  static auto* const made = new std::map<std::pair<HeapKind, int>, OrtMemoryInfo*>;
  const std::lock_guard lock(mutex);
  OrtMemoryInfo*& info = (*made)[{kind, index}];
  if (info != nullptr) return *info;
  if (kind == HeapKind::kCpu) {
    check(api().CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &info));
  } else if (kind == HeapKind::kCuda) {
    check(api().CreateMemoryInfo("Cuda", OrtDeviceAllocator, index, OrtMemTypeDefault, &info));
  } else {
    check(api().CreateMemoryInfo("CudaPinned", OrtDeviceAllocator, index, OrtMemTypeCPUOutput, &info));
  }
  return *info;
}

bool is_device_memory(const OrtMemoryInfo& info) {
  OrtMemoryInfoDeviceType type{};
  api().MemoryInfoGetDeviceType(&info, &type);
  return type != OrtMemoryInfoDeviceType_CPU && api().MemoryInfoGetDeviceMemType(&info) == OrtDeviceMemoryType_DEFAULT;
}

Allocator::Allocator(HeapKind kind, int index, Heap& heap) {
  static auto* const shims = new std::list<Shim>;
  const OrtMemoryInfo& info = memory_info(kind, index);
  const std::lock_guard lock(shims_mutex);
  const auto spare = std::ranges::find_if(*shims, [&](const Shim& shim) { return !shim.taken && shim.info == &info; });
  shim_ = spare != shims->end() ? &*spare : &shims->emplace_back(kind, info);
  shim_->taken = true;
  const std::lock_guard attach(shim_->heap_mutex);
  shim_->heap = &heap;
}

Allocator::~Allocator() {
  const std::lock_guard lock(shims_mutex);
  const std::lock_guard detach(shim_->heap_mutex);
  shim_->heap = nullptr;
  shim_->taken = false;
}

void Allocator::rethrow_if_cause_of(const Error& error) const {
  const std::lock_guard lock(shim_->failure_mutex);
  if (!shim_->failure) return;
  // Concurrent runs overwrite each other's failures, so the start of the message has to do.
  const std::string_view ours = shim_->failure->what();
  if (std::string_view(error.what()).find(ours.substr(0, ours.find(':') + 1)) != std::string_view::npos)
    throw Error(*shim_->failure);
}

Registration::Registration(const std::vector<const Allocator*>& allocators) : lock_(registration_mutex) {
  try {
    for (const Allocator* allocator : allocators) {
      const OrtMemoryInfo* info = allocator->shim_->info;
      OrtAllocator* theirs = nullptr;
      check(api().GetSharedAllocator(&environment(), info, &theirs));
      // For the CPU, an answer may be only the fallback. Removing it tells: that fails if nothing is registered.
      const Owned<OrtStatus> absent(api().UnregisterAllocator(&environment(), info), api().ReleaseStatus);
      replaced_.push_back({info, absent ? nullptr : theirs});
      check(api().RegisterAllocator(&environment(), allocator->shim_));
    }
  } catch (...) {
    restore();
    throw;
  }
}

void Registration::restore() noexcept {
  for (const auto& [info, theirs] : replaced_) {
    api().ReleaseStatus(api().UnregisterAllocator(&environment(), info));
    if (theirs != nullptr) api().ReleaseStatus(api().RegisterAllocator(&environment(), theirs));
  }
}

}  // namespace iw::ort
