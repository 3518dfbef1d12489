#pragma once

// Arithmetic on one element of any type. Folding on the host and the general kernels share it, so they agree.

#include <cmath>
#include <cstring>

#include "core/half.hpp"
#include "kernels/common/sizes.hpp"

#ifdef __CUDACC__
#include <cuda_fp16.h>
#endif

namespace iw::kernels {

/// Numbered as ONNX's are.
enum class Type : u8 {
  kNone = 0,
  kFloat = 1,
  kUint8 = 2,
  kInt8 = 3,
  kUint16 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kBool = 9,
  kHalf = 10,
  kDouble = 11,
  kUint32 = 12,
  kUint64 = 13,
  kBfloat16 = 16
};

// clang-format off
enum class Opcode : u8 {
  kConstant, kCast, kBitCast, kWhere,
  kQuantise,  // of floats: a / b to the nearest integer, held from c to c + 255. NaN gives c
  kAdd, kSub, kMul, kDiv, kPow, kMin, kMax, kMod, kRemainder, kPRelu,
  kEqual, kLess, kLessOrEqual, kAnd, kOr, kXor, kShiftLeft, kShiftRight,
  kNeg, kAbs, kSign, kFloor, kCeil, kRound, kSqrt, kExp, kExpm1, kLog, kSoftplus, kSigmoid, kTanh, kErf,
  kSin, kCos, kTan, kAsin, kAcos, kAtan, kSinh, kCosh, kAsinh, kAcosh, kAtanh
};
// clang-format on

/// Any element in 64 bits: an integer widened, a double's bits, or a float's bits for the narrower reals.
using Scalar = i64;

constexpr bool is_narrow_real(Type type) {
  return type == Type::kFloat || type == Type::kHalf || type == Type::kBfloat16;
}
constexpr bool is_real(Type type) {
  return is_narrow_real(type) || type == Type::kDouble;
}
constexpr bool is_signed_integer(Type type) {
  return type == Type::kInt8 || type == Type::kInt16 || type == Type::kInt32 || type == Type::kInt64;
}
constexpr int bytes_of(Type type) {
  if (type == Type::kFloat || type == Type::kInt32 || type == Type::kUint32) return 4;
  if (type == Type::kInt64 || type == Type::kUint64 || type == Type::kDouble) return 8;
  return type == Type::kUint8 || type == Type::kInt8 || type == Type::kBool ? 1 : 2;
}
constexpr bool is_comparison(Opcode op) {
  return op == Opcode::kEqual || op == Opcode::kLess || op == Opcode::kLessOrEqual;
}

template <typename To, typename From>
IW_SHARED To same_bits(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

IW_SHARED float as_float(Scalar scalar) {
  return same_bits<float>(static_cast<u32>(scalar));
}
IW_SHARED double as_double(Scalar scalar) {
  return same_bits<double>(scalar);
}
IW_SHARED Scalar scalar_of(float value) {
  return same_bits<u32>(value);
}
IW_SHARED Scalar scalar_of(double value) {
  return same_bits<Scalar>(value);
}

/// From the bits that memory holds.
IW_SHARED Scalar unpacked(u64 bits, Type type) {
  switch (type) {
    case Type::kInt8:
      return static_cast<std::int8_t>(bits);  // NOLINT(bugprone-signed-char-misuse): it is a number
    case Type::kInt16:
      return static_cast<std::int16_t>(bits);
    case Type::kInt32:
      return static_cast<std::int32_t>(bits);
    case Type::kBool:
      return static_cast<u8>(bits) != 0 ? 1 : 0;
    case Type::kBfloat16:
      return static_cast<u32>(bits << 16U);
    case Type::kHalf:
#ifdef __CUDA_ARCH__
      return scalar_of(__half2float(__ushort_as_half(static_cast<std::uint16_t>(bits))));
#else
      return scalar_of(from_half(static_cast<std::uint16_t>(bits)));
#endif
    default:
      return static_cast<Scalar>(bits & (~u64{0} >> (64 - 8 * bytes_of(type))));
  }
}

IW_SHARED u64 packed(Scalar scalar, Type type) {
  if (type == Type::kHalf) {
#ifdef __CUDA_ARCH__
    return __half_as_ushort(__float2half_rn(as_float(scalar)));
#else
    return to_half(as_float(scalar));
#endif
  }
  if (type != Type::kBfloat16) return static_cast<u64>(scalar);
  const auto bits = static_cast<u32>(scalar);
  return (bits & 0x7FFFFFFFU) > 0x7F800000U ? bits >> 16U | 0x40U : (bits + 0x7FFFU + (bits >> 16U & 1U)) >> 16U;
}

IW_SHARED Scalar rounded(Scalar scalar, Type type) {
  return unpacked(packed(scalar, type), type);
}

template <typename Real>
IW_SHARED Scalar cast_real(Real value, Type to) {
  if (to == Type::kDouble) return scalar_of(static_cast<double>(value));
  if (is_real(to)) return rounded(scalar_of(static_cast<float>(value)), to);
  if (to == Type::kBool) return value != 0 ? 1 : 0;
  constexpr Real kLimit = 9223372036854775808.0;
  if (to == Type::kUint64 && value >= kLimit && value < 2 * kLimit) return static_cast<Scalar>(static_cast<u64>(value));
  // What does not fit becomes what it does on x86, where ONNX Runtime's answers come from.
  if (to == Type::kInt32 && !(fabs(value) < Real{2147483648.0})) return INT32_MIN;
  return rounded(fabs(value) < kLimit ? static_cast<i64>(value) : INT64_MIN, to);
}

IW_SHARED Scalar cast(Scalar scalar, Type from, Type to) {
  if (from == Type::kDouble) return cast_real(as_double(scalar), to);
  if (is_real(from)) return cast_real(as_float(scalar), to);
  if (to == Type::kBool) return scalar != 0 ? 1 : 0;
  if (!is_real(to)) return rounded(scalar, to);
  const bool huge = from == Type::kUint64;
  if (to == Type::kDouble)
    return scalar_of(huge ? static_cast<double>(static_cast<u64>(scalar)) : static_cast<double>(scalar));
  return cast_real(huge ? static_cast<float>(static_cast<u64>(scalar)) : static_cast<float>(scalar), to);
}

template <typename Real>
IW_SHARED Real apply_real(Opcode op, Real a, Real b) {
  using namespace std;  // NOLINT(google-build-using-namespace): for the overloads on float
  // clang-format off
  switch (op) {
    case Opcode::kAdd: return a + b;
    case Opcode::kSub: return a - b;
    case Opcode::kMul: return a * b;
    case Opcode::kDiv: return a / b;
    case Opcode::kPow: return b == 2 ? a * a : pow(a, b);
    case Opcode::kMin: return a > b || b != b ? b : a;
    case Opcode::kMax: return a < b || b != b ? b : a;
    case Opcode::kMod: return a - floor(a / b) * b;
    case Opcode::kRemainder: return fmod(a, b);
    case Opcode::kPRelu: return a < 0 ? a * b : a;
    case Opcode::kNeg: return -a;
    case Opcode::kAbs: return fabs(a);
    case Opcode::kSign: return a > 0 ? 1 : a < 0 ? -1 : a;
    case Opcode::kFloor: return floor(a);
    case Opcode::kCeil: return ceil(a);
    case Opcode::kRound: return rint(a);
    case Opcode::kSqrt: return sqrt(a);
    case Opcode::kExp: return exp(a);
    case Opcode::kExpm1: return expm1(a);
    case Opcode::kLog: return log(a);
    case Opcode::kSoftplus: return (a > 0 ? a : 0) + log1p(exp(-fabs(a)));
    case Opcode::kSigmoid: return 1 / (1 + exp(-a));
    case Opcode::kTanh: return tanh(a);
    case Opcode::kErf: return erf(a);
    case Opcode::kSin: return sin(a);
    case Opcode::kCos: return cos(a);
    case Opcode::kTan: return tan(a);
    case Opcode::kAsin: return asin(a);
    case Opcode::kAcos: return acos(a);
    case Opcode::kAtan: return atan(a);
    case Opcode::kSinh: return sinh(a);
    case Opcode::kCosh: return cosh(a);
    case Opcode::kAsinh: return asinh(a);
    case Opcode::kAcosh: return acosh(a);
    case Opcode::kAtanh: return atanh(a);
    default: return a;
  }
  // clang-format on
}

IW_SHARED u64 integer_power(i64 base, i64 exponent) {
  if (exponent < 0) return base == 1 || base == -1 ? static_cast<u64>(exponent % 2 == 0 ? 1 : base) : 0;
  u64 result = 1;
  for (auto square = static_cast<u64>(base); exponent > 0; exponent /= 2, square *= square) {
    if (exponent % 2 != 0) result *= square;
  }
  return result;
}

/// Wraps around, and gives 0 for a division by zero.
IW_SHARED u64 apply_integer(Opcode op, bool has_sign, i64 a, i64 b) {
  const auto x = static_cast<u64>(a);
  const auto y = static_cast<u64>(b);
  const bool less = has_sign ? a < b : x < y;
  if (op == Opcode::kDiv || op == Opcode::kMod || op == Opcode::kRemainder) {
    if (b == 0) return 0;
    const u64 whole = !has_sign ? x / y : b == -1 ? 0 - x : static_cast<u64>(a / b);
    const u64 rest = x - whole * y;
    if (op == Opcode::kDiv) return whole;
    return op == Opcode::kMod && has_sign && rest != 0 && (a < 0) != (b < 0) ? rest + y : rest;
  }
  const bool negative = has_sign && a < 0;
  // clang-format off
  switch (op) {
    case Opcode::kAdd: return x + y;
    case Opcode::kSub: return x - y;
    case Opcode::kMul: return x * y;
    case Opcode::kPow: return integer_power(a, b);
    case Opcode::kMin: return less ? x : y;
    case Opcode::kMax: return less ? y : x;
    case Opcode::kPRelu: return negative ? x * y : x;
    case Opcode::kEqual: return x == y ? 1 : 0;
    case Opcode::kLess: return less ? 1 : 0;
    case Opcode::kLessOrEqual: return less || x == y ? 1 : 0;
    case Opcode::kAnd: return x & y;
    case Opcode::kOr: return x | y;
    case Opcode::kXor: return x ^ y;
    case Opcode::kShiftLeft: return y < 64 ? x << y : 0;
    case Opcode::kShiftRight: return y < 64 ? x >> y : 0;
    case Opcode::kNeg: return 0 - x;
    case Opcode::kAbs: return negative ? 0 - x : x;
    case Opcode::kSign: return negative ? ~u64{0} : x != 0 ? 1 : 0;
    default: return x;
  }
  // clang-format on
}

template <typename Real>
IW_SHARED Scalar apply_or_compare(Opcode op, Real a, Real b) {
  if (!is_comparison(op)) return scalar_of(apply_real(op, a, b));
  return (op == Opcode::kEqual ? a == b : op == Opcode::kLess ? a < b : a <= b) ? 1 : 0;
}

/// `from` is the type of `a`, and `to` the result's. Narrow reals are left as floats, except by a cast.
IW_SHARED Scalar apply(Opcode op, Type from, Type to, Scalar a, Scalar b, Scalar c) {
  if (op == Opcode::kWhere) return a != 0 ? b : c;
  if (op == Opcode::kQuantise)
    return scalar_of(fminf(fmaxf(rintf(as_float(a) / as_float(b)), as_float(c)), as_float(c) + 255));
  if (op == Opcode::kCast) return cast(a, from, to);
  if (op == Opcode::kBitCast) return unpacked(packed(a, from), to);
  if (from == Type::kDouble) return apply_or_compare(op, as_double(a), as_double(b));
  if (is_real(from)) return apply_or_compare(op, as_float(a), as_float(b));
  return unpacked(apply_integer(op, is_signed_integer(from), a, b), to);
}

}  // namespace iw::kernels
