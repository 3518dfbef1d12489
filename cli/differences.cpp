#include "differences.hpp"

#include <fmt/core.h>

#include <bit>
#include <cmath>
#include <cstring>

#include "arrays.hpp"
#include "text.hpp"

namespace cli {
namespace {

using indwell::Type;
using Reader = double (*)(const char*);

template <typename T>
double read(const char* at) {
  T value{};
  std::memcpy(&value, at, sizeof value);
  return static_cast<double>(value);
}

double read_half(const char* at) {
  const auto bits = static_cast<unsigned>(read<std::uint16_t>(at));
  const auto exponent = static_cast<int>(bits >> 10U & 31U);
  const unsigned fraction = bits & 1023U;
  const double magnitude = exponent == 31  ? (fraction != 0 ? NAN : INFINITY)
                           : exponent == 0 ? std::ldexp(fraction, -24)
                                           : std::ldexp(fraction + 1024, exponent - 25);
  return bits >= 0x8000U ? -magnitude : magnitude;
}

double read_bfloat16(const char* at) {
  return std::bit_cast<float>(static_cast<std::uint32_t>(read<std::uint16_t>(at)) << 16U);
}

/// For the types that hold amounts. Narrow integers are pixels or quantised values, and wide ones indices.
Reader reader_of(Type type) {
  // clang-format off
  switch (type) {
    case Type::kFloat32: return read<float>;
    case Type::kFloat64: return read<double>;
    case Type::kFloat16: return read_half;
    case Type::kBfloat16: return read_bfloat16;
    case Type::kUint8: return read<std::uint8_t>;
    case Type::kInt8: return read<std::int8_t>;
    case Type::kUint16: return read<std::uint16_t>;
    case Type::kInt16: return read<std::int16_t>;
    default: return nullptr;
  }
  // clang-format on
}

Difference compare_amounts(const Array& actual, const Array& expected, Reader number) {
  double largest = 0;
  double worst = 0;
  std::size_t place = 0;
  for (std::size_t at = 0; at < expected.data.size(); at += expected.item_size) {
    const double given = number(&actual.data[at]);
    const double wanted = number(&expected.data[at]);
    if (std::isfinite(wanted)) largest = std::max(largest, std::abs(wanted));
    if (given == wanted || (std::isnan(given) && std::isnan(wanted))) continue;
    const double apart = std::isfinite(given) && std::isfinite(wanted) ? std::abs(given - wanted) : INFINITY;
    if (apart <= worst) continue;
    worst = apart;
    place = at;
  }
  if (worst == 0) return {};
  return {largest > 0 ? worst / largest : worst,
          fmt::format("element {} is {:.7g}, and {:.7g} on the CPU", place / expected.item_size,
                      number(&actual.data[place]), number(&expected.data[place]))};
}

Difference compare(const Array& actual, const Array& expected, Type type) {
  if (actual.shape != expected.shape)
    return {INFINITY,
            fmt::format("the shape is {}, and {} on the CPU", shape_text(actual.shape), shape_text(expected.shape))};
  if (actual.item_size != expected.item_size) return {INFINITY, "the elements' lengths differ"};
  if (const Reader number = reader_of(type)) return compare_amounts(actual, expected, number);
  const std::size_t size = expected.item_size;
  const std::size_t count = expected.data.size() / size;
  std::size_t differing = 0;
  for (std::size_t i = 0; i < count; ++i)
    differing += actual.data.compare(i * size, size, expected.data, i * size, size) != 0 ? 1 : 0;
  if (differing == 0) return {};
  return {static_cast<double>(differing) / static_cast<double>(count),
          fmt::format("{} of {} elements differ", differing, count)};
}

Difference compare(const indwell::Value& actual, const indwell::Value& expected) {
  if (expected.kind() == indwell::ValueKind::kTensor)
    return compare(to_array(actual), to_array(expected), expected.type());
  const auto given = actual.items();
  const auto wanted = expected.items();
  if (given.size() != wanted.size())
    return {INFINITY, fmt::format("it has {} items, and {} on the CPU", given.size(), wanted.size())};
  Difference worst;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    const Difference each = compare(given[i], wanted[i]);
    if (each.error > worst.error) worst = {each.error, fmt::format("in item {}, {}", i, each.detail)};
  }
  return worst;
}

}  // namespace

Difference compare(const indwell::Result::Named& actual, const indwell::Result::Named& expected) {
  return expected.value ? compare(actual.value, expected.value)
                        : compare(to_array(actual.tensor), to_array(expected.tensor), expected.tensor.type());
}

}  // namespace cli
