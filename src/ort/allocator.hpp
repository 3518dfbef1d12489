#pragma once

#include <onnxruntime_c_api.h>

#include <cstdint>
#include <vector>

#include "core/error.hpp"

namespace iw::ort {

enum class HeapKind : std::uint8_t { kCpu, kCuda, kCudaPinned };

/// Shared and never released. `index` is the GPU's.
const OrtMemoryInfo& memory_info(HeapKind kind, int index);
bool is_device_memory(const OrtMemoryInfo& info);

/// Where one kind of a session's memory comes from.
class Heap {
 public:
  Heap() = default;
  Heap(const Heap&) = delete;
  Heap& operator=(const Heap&) = delete;
  virtual ~Heap() = default;

  /// Null if the request is not the session's. Fails with OUT_OF_MEMORY.
  virtual void* allocate(std::uint64_t size) = 0;
  /// False if the block is not of this heap.
  virtual bool free(void* data) = 0;
};

/// Presents a heap to ONNX Runtime. It must outlive the session, and the heap must outlive it.
class Allocator {
 public:
  Allocator(HeapKind kind, int index, Heap& heap) : kind_(kind), info_(&memory_info(kind, index)), heap_(&heap) {}
  Allocator(const Allocator&) = delete;
  Allocator& operator=(const Allocator&) = delete;
  ~Allocator();

  /// ONNX Runtime turns our exception into text. If that is the cause of `error`, throws the original.
  void rethrow_if_cause_of(const Error& error) const;

 private:
  friend class Registration;
  struct Shim;
  void leave_shim() const noexcept;

  HeapKind kind_;
  const OrtMemoryInfo* info_;
  Heap* heap_;
  mutable Shim* shim_ = nullptr;  // what ONNX Runtime holds, from the load on
};

/// While it lives, what this thread allocates in ONNX Runtime is these allocators' session's.
class AllocatorScope {
 public:
  explicit AllocatorScope(const std::vector<const Allocator*>& allocators) noexcept;
  AllocatorScope(const AllocatorScope&) = delete;
  AllocatorScope& operator=(const AllocatorScope&) = delete;
  ~AllocatorScope();

 private:
  const std::vector<const Allocator*>* previous_;
};

/// While it lives, new sessions take these allocators, and keep them for life. The last to end puts back what the
/// application had registered. Loads of one kind of memory overlap, and tell their allocations apart by AllocatorScope.
/// One that is `alone` waits instead, which a session needs if it runs operators on threads of its own.
class Registration {
 public:
  Registration(const std::vector<const Allocator*>& allocators, bool alone);
  Registration(const Registration&) = delete;
  Registration& operator=(const Registration&) = delete;
  ~Registration();

 private:
  struct Registry;
  static Registry& registry();
};

}  // namespace iw::ort
