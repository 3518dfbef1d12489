#include "ort/allocator.hpp"

#include <algorithm>
#include <array>
#include <condition_variable>
#include <list>
#include <map>
#include <mutex>
#include <new>
#include <optional>
#include <shared_mutex>
#include <span>
#include <string_view>
#include <tuple>
#include <utility>

#include "core/memory_source.hpp"
#include "cuda/memory.hpp"
#include "ort/environment.hpp"
#include "ort/runtime.hpp"
#include "platform/exceptions.hpp"

namespace iw::ort {
namespace {

thread_local const std::vector<const Allocator*>* in_scope = nullptr;

/// What the environment tells shared allocators apart by.
auto place_of(const OrtMemoryInfo& info) noexcept {
  OrtMemoryInfoDeviceType type{};
  int index = 0;
  api().MemoryInfoGetDeviceType(&info, &type);
  api().ReleaseStatus(api().MemoryInfoGetId(&info, &index));
  return std::tuple(type, api().MemoryInfoGetDeviceMemType(&info), api().MemoryInfoGetVendorId(&info), index);
}

/// The environment owns the allocator that a plugin provider shares, so removing that one freed it. False if no plugin
/// has this memory.
bool remake_plugins_allocator(const OrtMemoryInfo& info) noexcept {
  const OrtEpDevice* const* devices = nullptr;
  std::size_t count = 0;
  api().ReleaseStatus(api().GetEpDevices(&environment(), &devices, &count));
  for (const OrtEpDevice* device : std::span(devices, count)) {
    for (const auto type : {OrtDeviceMemoryType_DEFAULT, OrtDeviceMemoryType_HOST_ACCESSIBLE}) {
      const OrtMemoryInfo* const its = api().EpDevice_MemoryInfo(device, type);
      if (its == nullptr || place_of(*its) != place_of(info)) continue;
      OrtAllocator* made = nullptr;
      api().ReleaseStatus(
          api().CreateSharedAllocator(&environment(), device, type, OrtDeviceAllocator, nullptr, &made));
      return true;
    }
  }
  return false;
}

}  // namespace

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
      Heap* const heap = callers_heap();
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
    const auto frees = [data](Heap* heap) { return heap != nullptr && heap->free(data); };
    if (data == nullptr || frees(callers_heap()) || std::ranges::any_of(heaps, frees)) return;
    if (kind == HeapKind::kCpu) {
      ::operator delete(data, std::align_val_t{kAlignment});
    } else {
      cuda::free_unmanaged(kind == HeapKind::kCudaPinned, data);
    }
  }

  [[nodiscard]] Heap* callers_heap() const {
    if (in_scope != nullptr) {
      const auto own = std::ranges::find(*in_scope, this, &Allocator::shim_);
      if (own != in_scope->end()) return (*own)->heap_;
    }
    return heaps.size() == 1 ? heaps.front() : nullptr;
  }

  HeapKind kind;
  const OrtMemoryInfo* info;
  std::shared_mutex heap_mutex;
  std::vector<Heap*> heaps;  // of the sessions that loaded at one time
  std::mutex failure_mutex;
  std::optional<Error> failure;
};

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

Allocator::~Allocator() {
  leave_shim();
}

void Allocator::leave_shim() const noexcept {
  if (shim_ == nullptr) return;
  const std::lock_guard lock(shim_->heap_mutex);
  std::erase(std::exchange(shim_, nullptr)->heaps, heap_);
}

void Allocator::rethrow_if_cause_of(const Error& error) const {
  if (shim_ == nullptr) return;
  const std::lock_guard lock(shim_->failure_mutex);
  if (!shim_->failure) return;
  // Concurrent runs overwrite each other's failures, so the start of the message has to do.
  const std::string_view ours = shim_->failure->what();
  if (std::string_view(error.what()).find(ours.substr(0, ours.find(':') + 1)) != std::string_view::npos)
    throw Error(*shim_->failure);
}

AllocatorScope::AllocatorScope(const std::vector<const Allocator*>& allocators) noexcept
    : previous_(std::exchange(in_scope, &allocators)) {}

AllocatorScope::~AllocatorScope() {
  in_scope = previous_;
}

struct Registration::Registry {
  struct Entry {
    Allocator::Shim* ours;
    OrtAllocator* theirs;
  };

  Allocator::Shim& spare_shim(const Allocator& allocator) {
    for (Allocator::Shim& shim : shims) {
      const std::shared_lock lock(shim.heap_mutex);
      if (shim.heaps.empty() && shim.info == allocator.info_) return shim;
    }
    return shims.emplace_back(allocator.kind_, *allocator.info_);
  }

  void install(const Allocator& allocator) {
    Entry& entry = installed.emplace_back(Entry{&spare_shim(allocator), nullptr});
    check(api().GetSharedAllocator(&environment(), allocator.info_, &entry.theirs));
    // For the CPU, an answer may be only the fallback. Removing it tells: that fails if nothing is registered.
    const Owned<OrtStatus> absent(api().UnregisterAllocator(&environment(), allocator.info_), api().ReleaseStatus);
    if (absent) entry.theirs = nullptr;
    check(api().RegisterAllocator(&environment(), entry.ours));
  }

  void restore() noexcept {
    for (const auto& [ours, theirs] : std::exchange(installed, {})) {
      api().ReleaseStatus(api().UnregisterAllocator(&environment(), ours->info));
      if (theirs != nullptr && !remake_plugins_allocator(*ours->info))
        api().ReleaseStatus(api().RegisterAllocator(&environment(), theirs));
    }
  }

  std::mutex mutex;
  std::condition_variable ended;
  std::list<Allocator::Shim> shims;
  std::vector<Entry> installed;
  int loads = 0;
  bool alone = false;
};

Registration::Registry& Registration::registry() {
  static auto* const instance = new Registry;
  return *instance;
}

Registration::Registration(const std::vector<const Allocator*>& allocators, bool alone) {
  Registry& all = registry();
  const auto serves = [](const Registry::Entry& entry, const Allocator* one) { return entry.ours->info == one->info_; };
  std::unique_lock lock(all.mutex);
  all.ended.wait(lock, [&] {
    return all.loads == 0 || (!alone && !all.alone && std::ranges::equal(all.installed, allocators, serves));
  });
  try {
    for (std::size_t i = 0; i < allocators.size(); ++i) {
      const Allocator& allocator = *allocators[i];
      allocator.leave_shim();  // of an attempt that ran out of memory
      if (all.loads == 0) all.install(allocator);
      Allocator::Shim& shim = *all.installed[i].ours;
      const std::lock_guard attach(shim.heap_mutex);
      shim.heaps.push_back(allocator.heap_);
      allocator.shim_ = &shim;
    }
  } catch (...) {
    if (all.loads == 0) all.restore();
    throw;
  }
  all.alone = alone;
  ++all.loads;
}

Registration::~Registration() {
  Registry& all = registry();
  const std::lock_guard lock(all.mutex);
  if (--all.loads > 0) return;
  all.restore();
  all.ended.notify_all();
}

}  // namespace iw::ort
