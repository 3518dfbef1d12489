#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>

namespace iw::platform {

/// A regular file, mapped read-only. Copies share the mapping.
class MappedFile {
 public:
  static std::optional<MappedFile> open(const std::filesystem::path& path, std::string* why_not = nullptr);

  [[nodiscard]] std::span<const std::byte> bytes() const noexcept { return {data_.get(), size_}; }

  /// Nothing if it would reach past the end.
  template <typename T>
  [[nodiscard]] std::optional<T> read(std::uint64_t offset) const {
    if (offset > size_ || size_ - offset < sizeof(T)) return std::nullopt;
    T value;
    std::memcpy(&value, data_.get() + offset, sizeof(T));
    return value;
  }

  /// Up to the next zero byte, or the end.
  [[nodiscard]] std::string read_text(std::uint64_t offset) const {
    if (offset >= size_) return {};
    const char* file = reinterpret_cast<const char*>(data_.get());
    return {file + offset, std::find(file + offset, file + size_, '\0')};
  }

 private:
  MappedFile(std::shared_ptr<const std::byte> data, std::size_t size) : data_(std::move(data)), size_(size) {}

  std::shared_ptr<const std::byte> data_;
  std::size_t size_;
};

}  // namespace iw::platform
