// Buffers of any plain type. Sizes and offsets are in elements.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <type_traits>
#include <vector>

#include "indwell/c/buffer.h"
#include "indwell/cpp/base.hpp"
#include "indwell/cpp/stream.hpp"

namespace indwell {

enum class Memory : std::int32_t {
  kDevice = INDWELL_MEMORY_DEVICE,
  kHost = INDWELL_MEMORY_HOST,
  kPinned = INDWELL_MEMORY_PINNED
};

template <typename T>
concept Plain = std::is_trivially_copyable_v<T>;

namespace detail {

using BufferHandle = Handle<indwell_buffer, indwell_buffer_retain, indwell_buffer_release>;

template <typename T>
std::uint64_t bytes_of(std::uint64_t count) {
  if (count > (std::numeric_limits<std::uint64_t>::max)() / sizeof(T)) {
    throw Error(INDWELL_ERROR_OUT_OF_BOUNDS, std::to_string(count) + " elements are more than can be addressed");
  }
  return count * sizeof(T);
}

}  // namespace detail

template <Plain T = std::byte>
class Buffer : public detail::BufferHandle {
 public:
  Buffer() = default;
  /// Takes over one reference.
  explicit Buffer(indwell_buffer* handle) noexcept : detail::BufferHandle(handle) {}

  /// To hand to another library. For device memory on a GPU, a device address.
  [[nodiscard]] T* data() const { return static_cast<T*>(info().data); }
  [[nodiscard]] std::size_t size() const { return static_cast<std::size_t>(size_bytes() / sizeof(T)); }
  [[nodiscard]] std::uint64_t size_bytes() const { return info().size; }
  [[nodiscard]] Memory memory() const { return static_cast<Memory>(info().memory); }

  [[nodiscard]] Buffer slice(std::uint64_t offset, std::uint64_t count) const {
    return Buffer(detail::make<indwell_buffer>(indwell_buffer_slice, handle(), detail::bytes_of<T>(offset),
                                               detail::bytes_of<T>(count)));
  }
  /// The same bytes as elements of another type.
  template <Plain U>
  [[nodiscard]] Buffer<U> as() const noexcept {
    indwell_buffer_retain(handle());
    return Buffer<U>(handle());
  }

  /// Queues the copy. `values` may be reused at once.
  void write(const Stream& stream, List<T> values, std::uint64_t offset = 0) const {
    check(indwell_buffer_write(handle(), stream.handle(), detail::bytes_of<T>(offset), values.data(),
                               values.size_bytes()));
  }
  void write(List<T> values, std::uint64_t offset = 0) const { write(Stream(), values, offset); }

  /// Blocks until the stream's earlier work, and the copy, are done.
  void read_into(const Stream& stream, std::span<T> values, std::uint64_t offset = 0) const {
    check(indwell_buffer_read(handle(), stream.handle(), detail::bytes_of<T>(offset), values.data(),
                              values.size_bytes()));
  }
  [[nodiscard]] std::vector<T> read(const Stream& stream = {}) const {
    if constexpr (std::is_same_v<T, bool>) {  // std::vector<bool> is packed
      const std::vector<std::uint8_t> bytes = as<std::uint8_t>().read(stream);
      return {bytes.begin(), bytes.end()};
    } else {
      std::vector<T> values(size());
      read_into(stream, values);
      return values;
    }
  }

  /// Copies all of `source` to `offset` in this buffer.
  void copy_from(const Stream& stream, const Buffer& source, std::uint64_t offset = 0) const {
    check(indwell_buffer_copy(handle(), detail::bytes_of<T>(offset), source.handle(), 0, source.size_bytes(),
                              stream.handle()));
  }
  void copy_from(const Buffer& source, std::uint64_t offset = 0) const { copy_from(Stream(), source, offset); }

  /// Says that your own work, queued on the stream so far, uses `data()`.
  void record_use(const Stream& stream) const { check(indwell_buffer_record_use(handle(), stream.handle())); }

 private:
  [[nodiscard]] indwell_buffer_info info() const {
    return *this ? detail::query<indwell_buffer_info>(indwell_buffer_get_info, handle()) : indwell_buffer_info{};
  }
};

}  // namespace indwell
