#include "api/entry.hpp"

#include <new>
#include <span>
#include <utility>

struct indwell_error {
  iw::Error error;
};

struct indwell_text {
  std::string text;
};

namespace iw::api {
namespace {

// No struct of ours comes near this, so a larger size is one that was never set.
constexpr std::uint64_t kLargestStruct = 4096;

/// Made at load, for when there is no memory left to make an error in.
// NOLINTNEXTLINE(cert-err58-cpp)
auto* const kNoHostMemory = new indwell_error{Error(INDWELL_ERROR_OUT_OF_MEMORY, "out of memory on the host")};

}  // namespace

indwell_error* current_error() noexcept {
  try {
    try {
      throw;
    } catch (const Error& error) {
      return new indwell_error{error};
    } catch (const std::bad_alloc&) {
      return kNoHostMemory;
    } catch (const std::exception& error) {
      return new indwell_error{Error(INDWELL_ERROR_INTERNAL, error.what())};
    } catch (...) {
      return new indwell_error{Error(INDWELL_ERROR_INTERNAL, "an exception of unknown type")};
    }
  } catch (...) {
    return kNoHostMemory;
  }
}

void check_choice(std::int32_t value, std::int32_t last, const char* name) {
  if (value < 0 || value > last)
    fail(INDWELL_ERROR_INVALID_ARGUMENT, "`{}` is {}, and must be from 0 to {}", name, value, last);
}

indwell_text* make_text(std::string text) {
  return new indwell_text{std::move(text)};
}

void check_struct_size(std::uint64_t given, const char* name) {
  if (given < sizeof(std::uint64_t) || given > kLargestStruct) {
    fail(INDWELL_ERROR_INVALID_ARGUMENT, "the size given for `{}` is {}: set it to the struct's sizeof", name, given);
  }
}

void read_struct(void* target, std::uint64_t known, const void* source, std::uint64_t given, const char* name) {
  std::memcpy(target, source, std::min(known, given));
  if (given <= known) return;
  const std::span newer(static_cast<const unsigned char*>(source) + known, given - known);
  if (std::ranges::any_of(newer, [](unsigned char byte) { return byte != 0; })) {
    fail(INDWELL_ERROR_UNSUPPORTED, "`{}` sets fields that indwell {} does not have. Use a newer library", name,
         INDWELL_VERSION_STRING);
  }
}

void abandon(const void* handle) noexcept {
  struct Abandoned {
    const void* handle;
    const Abandoned* next;
  };
  static std::atomic<const Abandoned*> list{nullptr};
  if (auto* node = new (std::nothrow) Abandoned{handle, nullptr}) node->next = list.exchange(node);
}

}  // namespace iw::api

indwell_error_code indwell_error_get_code(const indwell_error* error) {
  return error != nullptr ? error->error.code() : INDWELL_OK;
}

const char* indwell_error_get_message(const indwell_error* error) {
  return error != nullptr ? error->error.what() : "";
}

uint64_t indwell_error_get_bytes_needed(const indwell_error* error) {
  return error != nullptr ? error->error.bytes_needed() : 0;
}

uint64_t indwell_error_get_bytes_held(const indwell_error* error) {
  return error != nullptr ? error->error.bytes_held() : 0;
}

void indwell_error_release(indwell_error* error) {
  if (error != iw::api::kNoHostMemory) delete error;
}

const char* indwell_text_get_data(const indwell_text* text) {
  return text != nullptr ? text->text.c_str() : "";
}

uint64_t indwell_text_get_size(const indwell_text* text) {
  return text != nullptr ? text->text.size() : 0;
}

void indwell_text_release(indwell_text* text) {
  delete text;
}
