#pragma once

#include <array>
#include <cstddef>
#include <string_view>

#include "indwell/c/run.h"

namespace iw::api {

/// Bytes that are equal for two runs only if their arguments mean the same. Empty, except for a run on a stream with a
/// few tensors that are all in device buffers.
class Fingerprint {
 public:
  explicit Fingerprint(const indwell_run& run) noexcept;

  [[nodiscard]] std::string_view bytes() const noexcept { return {bytes_.data(), size_}; }

 private:
  bool add(const void* data, std::size_t size) noexcept;
  bool add_argument(const char* name, const indwell_tensor& tensor, bool has_shape) noexcept;

  std::array<char, 1024> bytes_;  // not cleared, which would cost as much as the rest
  std::size_t size_ = 0;
};

}  // namespace iw::api
