#include "core/element_type.hpp"

#include <array>

namespace iw {
namespace {

struct Traits {
  const char* name;
  std::uint32_t bits;
};

constexpr std::array<Traits, INDWELL_TYPE_INT2 + 1> kTraits{{
    {"undefined", 0},
    {"float32", 32},
    {"uint8", 8},
    {"int8", 8},
    {"uint16", 16},
    {"int16", 16},
    {"int32", 32},
    {"int64", 64},
    {"string", 0},
    {"bool", 8},
    {"float16", 16},
    {"float64", 64},
    {"uint32", 32},
    {"uint64", 64},
    {"complex64", 64},
    {"complex128", 128},
    {"bfloat16", 16},
    {"float8_e4m3fn", 8},
    {"float8_e4m3fnuz", 8},
    {"float8_e5m2", 8},
    {"float8_e5m2fnuz", 8},
    {"uint4", 4},
    {"int4", 4},
    {"float4_e2m1", 4},
    {"float8_e8m0", 8},
    {"uint2", 2},
    {"int2", 2},
}};

const Traits& traits(indwell_type type) noexcept {
  const auto index = static_cast<std::size_t>(type);
  return kTraits[index < kTraits.size() ? index : 0];
}

}  // namespace

const char* type_name(indwell_type type) noexcept {
  return traits(type).name;
}

std::uint32_t type_bits(indwell_type type) noexcept {
  return traits(type).bits;
}

}  // namespace iw
