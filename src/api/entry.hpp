#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstring>
#include <memory>
#include <string>

#include "core/error.hpp"
#include "core/process.hpp"
#include "indwell/indwell.h"

// What every entry point shares: errors, counted handles, and structs that may be older or newer than this library.
namespace iw::api {

/// Call it in a catch block.
indwell_error* current_error() noexcept;

template <typename Body>
indwell_error* guarded(const Body& body) noexcept {
  try {
    body();
    return nullptr;
  } catch (...) {
    return current_error();
  }
}

template <typename T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) fail(INDWELL_ERROR_INVALID_ARGUMENT, "`{}` is null", name);
  return *pointer;
}

/// An output parameter, cleared so that it is null after a failure.
template <typename T>
T*& result(T** pointer, const char* name) {
  return required(pointer, name) = nullptr;
}

/// Fails unless `value` is one of an enumeration that runs from 0 to `last`.
void check_choice(std::int32_t value, std::int32_t last, const char* name);

indwell_text* make_text(std::string text);

/// Copies a caller's struct of `given` bytes. Fields that it lacks stay zero; fields that we lack must be zero.
void read_struct(void* target, std::uint64_t known, const void* source, std::uint64_t given, const char* name);
void check_struct_size(std::uint64_t given, const char* name);

/// Null gives the defaults.
template <typename T>
T read_options(const T* options, const char* name) {
  T copy{};
  if (options == nullptr) return copy;
  check_struct_size(options->struct_size, name);
  read_struct(&copy, sizeof copy, options, options->struct_size, name);
  return copy;
}

/// Fills as much of the caller's struct as it has, and leaves its size.
template <typename T>
void write_struct(T* target, T value, const char* name) {
  value.struct_size = required(target, name).struct_size;
  check_struct_size(value.struct_size, name);
  std::memcpy(target, &value, std::min<std::uint64_t>(value.struct_size, sizeof value));
}

/// The base of each opaque handle.
template <typename T>
struct Handle {
  explicit Handle(T held) noexcept : object(std::move(held)) {}

  T object;
  std::atomic<std::uint64_t> references{1};
};

template <typename H>
void retain(H* handle) noexcept {
  if (handle != nullptr) ++handle->references;
}

/// Keeps a handle reachable, so that leak checkers do not report it.
void abandon(const void* handle) noexcept;

template <typename H>
void release(H* handle) noexcept {
  if (handle == nullptr || --handle->references != 0) return;
  if (process_exiting()) {
    abandon(handle);
  } else {
    delete handle;
  }
}

}  // namespace iw::api
