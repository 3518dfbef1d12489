#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace iw {

/// Every block that pools and scratch hand out is aligned to this, as cudaMalloc's are.
constexpr std::uint64_t kAlignment = 256;
constexpr std::uint64_t kMiB = std::uint64_t{1} << 20;
/// Sources deal in multiples of this, which is a GPU's page.
constexpr std::uint64_t kGranule = 2 * kMiB;

/// Contiguous memory from the driver or the system. Destroying it gives it back at once.
class Extent {
 public:
  Extent() = default;
  Extent(const Extent&) = delete;
  Extent& operator=(const Extent&) = delete;
  virtual ~Extent() = default;

  [[nodiscard]] std::byte* data() const noexcept { return data_; }
  [[nodiscard]] std::uint64_t size() const noexcept { return size_; }

  /// Keeps the address. False, with nothing changed, if memory ran out.
  virtual bool grow_to(std::uint64_t /*size*/) { return false; }
  /// Keeps the address, and may stop above `size`.
  virtual void shrink_toward(std::uint64_t /*size*/) noexcept {}

 protected:
  std::byte* data_ = nullptr;
  std::uint64_t size_ = 0;
};

class MemorySource {
 public:
  MemorySource() = default;
  MemorySource(const MemorySource&) = delete;
  MemorySource& operator=(const MemorySource&) = delete;
  virtual ~MemorySource() = default;

  /// Null if memory ran out.
  virtual std::unique_ptr<Extent> allocate(std::uint64_t size, bool resizable) = 0;
  [[nodiscard]] virtual bool can_resize() const noexcept { return false; }
};

}  // namespace iw
