// Errors, and the parts that the other headers are built from.
#pragma once

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>

#include "indwell/c/base.h"

namespace indwell {

class Error : public std::runtime_error {
 public:
  Error(indwell_error_code code, const std::string& message, std::uint64_t bytes_needed = 0,
        std::uint64_t bytes_held = 0)
      : std::runtime_error(message), code_(code), bytes_needed_(bytes_needed), bytes_held_(bytes_held) {}

  /// One of INDWELL_ERROR_*.
  [[nodiscard]] indwell_error_code code() const noexcept { return code_; }
  [[nodiscard]] std::uint64_t bytes_needed() const noexcept { return bytes_needed_; }
  [[nodiscard]] std::uint64_t bytes_held() const noexcept { return bytes_held_; }

 private:
  indwell_error_code code_;
  std::uint64_t bytes_needed_;
  std::uint64_t bytes_held_;
};

/// Throws the result of a C call, if it is an error.
inline void check(indwell_error* error) {
  if (error == nullptr) return;
  const std::unique_ptr<indwell_error, void (*)(indwell_error*)> owner(error, indwell_error_release);
  throw Error(indwell_error_get_code(error), indwell_error_get_message(error), indwell_error_get_bytes_needed(error),
              indwell_error_get_bytes_held(error));
}

/// A parameter that takes a braced list, or any contiguous range.
template <typename T>
class List : public std::span<const T> {
 public:
  List() = default;
  List(std::initializer_list<T> items) noexcept : std::span<const T>(items.begin(), items.size()) {}
  template <std::ranges::contiguous_range Range>
    requires std::same_as<std::ranges::range_value_t<Range>, T>
  List(const Range& items) noexcept : std::span<const T>(std::ranges::data(items), std::ranges::size(items)) {}
};

namespace detail {

template <typename T, void (*Retain)(T*), void (*Release)(T*)>
class Handle {
 public:
  Handle() = default;
  /// Takes over one reference.
  explicit Handle(T* handle) noexcept : handle_(handle) {}
  Handle(const Handle& other) noexcept : handle_(other.handle_) { Retain(handle_); }
  Handle(Handle&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  Handle& operator=(Handle other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~Handle() {
    if (handle_ != nullptr) Release(handle_);
  }

  /// For calls of the C interface. Borrowed.
  [[nodiscard]] T* handle() const noexcept { return handle_; }
  explicit operator bool() const noexcept { return handle_ != nullptr; }

 private:
  T* handle_ = nullptr;
};

/// Calls a C function whose last parameter receives a new object.
template <typename T, typename Function, typename... Args>
T* make(Function function, Args... arguments) {
  T* made = nullptr;
  check(function(arguments..., &made));
  return made;
}

/// Calls a C function whose last parameter is a struct to fill.
template <typename T, typename Function, typename... Args>
T query(Function function, Args... arguments) {
  T filled{};
  filled.struct_size = sizeof filled;
  check(function(arguments..., &filled));
  return filled;
}

inline std::string take(indwell_text* text) {
  const std::unique_ptr<indwell_text, void (*)(indwell_text*)> owner(text, indwell_text_release);
  return {indwell_text_get_data(text), static_cast<std::size_t>(indwell_text_get_size(text))};
}

inline std::string utf8(const std::filesystem::path& path) {
  const std::u8string text = path.u8string();
  return {text.begin(), text.end()};
}

inline const char* null_if_empty(const std::string& text) noexcept {
  return text.empty() ? nullptr : text.c_str();
}

constexpr indwell_switch to_switch(std::optional<bool> value) noexcept {
  if (!value) return INDWELL_DEFAULT;
  return *value ? INDWELL_ON : INDWELL_OFF;
}

}  // namespace detail
}  // namespace indwell
