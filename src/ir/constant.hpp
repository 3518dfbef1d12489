#pragma once

#include <string>
#include <string_view>

#include "kernels/common/scalar.hpp"

namespace iw::ir {

/// A tensor's elements as memory holds them, but with no alignment.
struct Constant {
  Constant() = default;
  Constant(const Constant&) = delete;
  Constant& operator=(const Constant&) = delete;

  void own(std::string copy) {
    storage = std::move(copy);
    bytes = storage;
  }

  /// In `storage`, or in the model's files while those are open. A large one's are dropped once they are on the device.
  std::string_view bytes;
  std::string storage;
  bool dropped = false;
};

inline kernels::Scalar element_of(const Constant& constant, kernels::Type type, kernels::i64 index) {
  kernels::u64 bits = 0;
  constant.bytes.copy(reinterpret_cast<char*>(&bits), bytes_of(type), index * bytes_of(type));
  return unpacked(bits, type);
}

}  // namespace iw::ir
