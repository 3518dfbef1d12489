#pragma once

#include <onnxruntime_c_api.h>

#include <cstdint>
#include <mutex>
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
  Allocator(HeapKind kind, int index, Heap& heap);
  Allocator(const Allocator&) = delete;
  Allocator& operator=(const Allocator&) = delete;
  ~Allocator();

  /// ONNX Runtime turns our exception into text. If that is the cause of `error`, throws the original.
  void rethrow_if_cause_of(const Error& error) const;

 private:
  friend class Registration;
  struct Shim;
  Shim* shim_;
};

/// While it lives, new sessions take these allocators, and keep them for life. It then puts back what the application
/// had registered. Only one exists at a time.
class Registration {
 public:
  explicit Registration(const std::vector<const Allocator*>& allocators);
  Registration(const Registration&) = delete;
  Registration& operator=(const Registration&) = delete;
  ~Registration() { restore(); }

 private:
  struct Replaced {
    const OrtMemoryInfo* info;
    OrtAllocator* theirs;
  };
  void restore() noexcept;

  std::unique_lock<std::mutex> lock_;
  std::vector<Replaced> replaced_;
};

}  // namespace iw::ort
