#pragma once

// Surface objects. A GPU faults outside one, and defines no access of another size than a texel's.

#include <cstdlib>
#include <cstring>

#include "emulator/emulator.hpp"

namespace emulator {

inline char* texel_at(std::uint64_t object, std::size_t size, std::size_t byte, std::size_t row) {
  const Surface& surface = *reinterpret_cast<const Surface*>(object);  // NOLINT(performance-no-int-to-ptr)
  if (size != surface.texel_size || byte % size != 0 || byte / size >= surface.width || row >= surface.height) {
    std::abort();
  }
  return surface.bytes + row * surface.width * size + byte;
}

template <typename Texel>
Texel surf2Dread(std::uint64_t object, int byte, int row) {
  Texel texel;
  std::memcpy(&texel, texel_at(object, sizeof texel, byte, row), sizeof texel);
  return texel;
}

template <typename Texel>
void surf2Dwrite(Texel texel, std::uint64_t object, int byte, int row) {
  std::memcpy(texel_at(object, sizeof texel, byte, row), &texel, sizeof texel);
}

}  // namespace emulator
