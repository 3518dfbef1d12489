#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <random>

#include "core/half.hpp"
#include "engine/emitter.hpp"
#include "ir/sizes.hpp"

namespace iw::ir {
namespace {

constexpr std::size_t kSamples = 6;

/// An expression, and what plain arithmetic gives for it with each set of the symbols' values.
struct Sampled {
  Dim dim;
  std::array<i64, kSamples> values;
};

i64 rounded_down(i64 a, i64 b) {
  return b == 0 ? 0 : static_cast<i64>(std::floor(static_cast<double>(a) / static_cast<double>(b)));
}

template <Opcode kOp, Type kTo = Type::kInt64>
Dim applied(Dim a, Dim b, Dim /*c*/) {
  return apply(kOp, Type::kInt64, kTo, a, b);
}

struct Operation {
  const char* name;
  Dim (*symbolic)(Dim, Dim, Dim);
  i64 (*plain)(i64, i64, i64);
  bool divides = false;
};

// clang-format off
#define OPERATION(name, symbolic, plain, ...) \
  {name, []([[maybe_unused]] Dim a, [[maybe_unused]] Dim b, [[maybe_unused]] Dim c) { return symbolic; }, \
   []([[maybe_unused]] i64 a, [[maybe_unused]] i64 b, [[maybe_unused]] i64 c) -> i64 { return plain; }, __VA_ARGS__}
constexpr auto kOperations = std::to_array<Operation>({
    OPERATION("+", a + b, a + b),
    OPERATION("-", a - b, a - b),
    OPERATION("*", a * b, a * b),
    OPERATION("* +", a * b + c, a * b + c),
    OPERATION("quotient", quotient(a, b), rounded_down(a, b)),
    OPERATION("quotient of a product", quotient(a * b, b), b == 0 ? 0 : a, true),
    OPERATION("quotient_up", quotient_up(a, 4), -rounded_down(-a, 4)),
    OPERATION("minimum", minimum(a, b), std::min(a, b)),
    OPERATION("maximum", maximum(a, b), std::max(a, b)),
    OPERATION("less", less(a, b), a < b),
    OPERATION("at_most", at_most(a, b), a <= b),
    OPERATION("equal", equal(a, b), a == b),
    OPERATION("either", either(less(a, b), equal(b, c)), a < b || b == c),
    OPERATION("select", select(less(a, 2), b, c), a < 2 ? b : c),
    OPERATION("Div", applied<Opcode::kDiv>(a, b, c), a / b, true),
    OPERATION("Mod", applied<Opcode::kMod>(a, b, c), a - rounded_down(a, b) * b, true),
    OPERATION("Remainder", applied<Opcode::kRemainder>(a, b, c), a % b, true),
    OPERATION("Abs", applied<Opcode::kAbs>(a, 0, c), std::abs(a)),
    OPERATION("Cast to bool", (applied<Opcode::kCast, Type::kBool>(a, 0, c)), a != 0),
    OPERATION("Cast to int8", apply(Opcode::kCast, Type::kInt8, Type::kInt64, applied<Opcode::kCast, Type::kInt8>(a, 0, c)), static_cast<std::int8_t>(a)),
});
#undef OPERATION
// clang-format on

TEST(Dim, AgreesWithPlainArithmetic) {
  for (unsigned seed = 0; seed < 1500; ++seed) {
    std::mt19937 random(seed);
    Sizes sizes(false);
    std::vector evaluations(kSamples, Evaluation(sizes));
    std::vector<Sampled> made;
    // Sizes, a size that may be 0, and a number that is read on the host.
    for (const auto& [least, most] : {std::pair(1.0, 0x1p48), {1, 0x1p48}, {0, 0x1p48}, {-1e19, 1e19}}) {
      Sampled& symbol = made.emplace_back(Sampled{sizes.add_symbol(least, most, 1), {}});
      for (std::size_t i = 0; i < kSamples; ++i) {
        symbol.values.at(i) = static_cast<i64>(std::max(least, -3.0)) + static_cast<i64>(random() % (1 + i * i * 2));
        evaluations[i].set(sizes.symbols() - 1, symbol.values.at(i));
      }
    }
    const auto operand = [&] {
      Sampled number{static_cast<i64>(random() % 12) - 3, {}};
      number.values.fill(number.dim.value());
      return random() % 3 == 0 ? number : made[random() % made.size()];
    };
    for (int step = 0; step < 60; ++step) {
      const Operation& operation = kOperations.at(random() % kOperations.size());
      const std::array given{operand(), operand(), operand()};
      if (operation.divides && std::ranges::count(given[1].values, 0) > 0) continue;
      Sampled result{operation.symbolic(given[0].dim, given[1].dim, given[2].dim), {}};
      for (std::size_t i = 0; i < kSamples; ++i) {
        const i64 value = operation.plain(given[0].values.at(i), given[1].values.at(i), given[2].values.at(i));
        const auto where = [&] {
          return format("seed {}, step {}: {} of {} and {}", seed, step, operation.name, given[0].values.at(i),
                        given[1].values.at(i));
        };
        ASSERT_EQ(evaluations[i](result.dim), value) << where();
        ASSERT_LE(result.dim.least(), static_cast<double>(value)) << where();
        ASSERT_GE(result.dim.most(), static_cast<double>(value)) << where();
        result.values.at(i) = value;
      }
      if (std::ranges::all_of(result.values, [](i64 value) { return std::abs(value) < 1 << 20; }))
        made.push_back(result);
    }
  }
}

TEST(Dim, WhatAlgebraShowsEqualComparesEqual) {
  Sizes sizes(false);
  const Dim h = sizes.add_symbol(1, 0x1p48, 1);
  const Dim w = sizes.add_symbol(1, 0x1p48, 1);
  EXPECT_EQ((h + w) * (h - w), h * h - w * w);
  EXPECT_EQ(quotient(h * w * 12, w * 4), h * 3);
  EXPECT_EQ(quotient(quotient(h + 1, 2) + 1, 2), quotient(h + 3, 4));
  EXPECT_EQ(maximum(h, 0), h);
  EXPECT_EQ(less(h, h + w), Dim(1));
  EXPECT_FALSE(exact_quotient(h * 6 + 2, 4));
}

TEST(Numbers, DivisorsAreExact) {
  std::mt19937 random(1);
  for (int i = 0; i < 20000; ++i) {
    const std::uint32_t d = i < 1000 ? i + 1 : (random() >> (1 + i % 31)) | 1U;
    const auto [value, multiplier, shift] = engine::divisor(d);
    for (const std::uint32_t n :
         {0x7FFFFFFFU, 0x7FFFFFFFU / d * d - 1, d - 1, static_cast<std::uint32_t>(random() / 2)}) {
      ASSERT_EQ((static_cast<std::uint32_t>(std::uint64_t{n} * multiplier >> 32U) + n) >> shift, n / value);
    }
  }
}

TEST(Numbers, HalvesRoundToNearestEven) {
  for (std::uint16_t bits = 0; bits < 0x7BFF; ++bits) {
    const float middle = (from_half(bits) + from_half(bits + 1)) / 2;
    ASSERT_EQ(to_half(-from_half(bits)), bits | 0x8000);
    ASSERT_EQ(to_half(middle), bits + bits % 2);
    ASSERT_EQ(to_half(std::nextafter(middle, 0.0F)), bits);
  }
  EXPECT_EQ(from_half(0x3C00), 1);
  EXPECT_EQ(from_half(to_half(65520)), INFINITY);
  EXPECT_TRUE(std::isnan(from_half(to_half(NAN))));
}

}  // namespace
}  // namespace iw::ir
