// Products and convolutions of levels. Levels of 8 bits are exact in fp16 and in TF32, and their sums in fp32 up to
// 2^24.

#include <array>
#include <bit>
#include <functional>

#include "ir/quantised.hpp"
#include "ops/levels.hpp"

namespace iw::ops {
namespace {

/// Levels, with a zero that is nothing, a scalar, a vector along `axis`, or of a higher rank and broadcast.
struct Operand {
  Operand(Ref given, Ref given_zero, int along) : levels(given), zero(scalar_if_uniform(given_zero)), axis(along) {
    if (levels.type() != Type::kUint8 && levels.type() != Type::kInt8)
      invalid("it takes int8 or uint8, not {}", name_of(levels.type()));
    if (zero && zero.type() != levels.type())
      invalid("a zero point is {}, and should be {}", name_of(zero.type()), name_of(levels.type()));
    if (levels.rank() == 0) invalid("it cannot multiply scalars");
  }

  [[nodiscard]] Ref centred() const {
    const Ref one = scalar(levels.graph(), Type::kFloat, 1);
    if (!zero || zero.rank() <= 1) return dequantise(levels, checked_grid(levels, one, zero, axis));
    return dequantise(levels, {one}) - broadcast_to(cast(zero, Type::kFloat), levels.dims());
  }

  Ref levels;
  Ref zero;
  int axis;
};

/// Sums of `depth` products as int32, from `multiply` of floats. Where those could pass 2^24, b goes a few bits at a
/// time.
Ref exact_sums(Ref a, Ref b, i64 depth, const std::function<Ref(Ref, Ref)>& multiply) {
  const i64 largest = (i64{1} << 24) / (255 * std::max<i64>(depth, 1));
  if (largest < 1) uncovered("its sums have {} terms, too many for the engine to keep exact", depth);
  const Ref floats = multiply(a, b);
  const int bits = std::bit_width(static_cast<u64>(largest + 1)) - 1;
  Ref total = cast(floats, Type::kInt32);
  for (int shift = 0; bits < 8 && shift < 8; shift += bits) {
    const auto from = [&](int bit) { return map(Opcode::kFloor, map(Opcode::kAbs, b) * (1.0 / (1 << bit))); };
    const Ref digit = map(Opcode::kSign, b) * (from(shift) - from(shift + bits) * (1 << bits));
    const Ref part = cast(multiply(a, digit), Type::kInt32) * scalar(total, 1 << shift);
    total = shift == 0 ? part : total + part;
  }
  total->as_floats = floats.operator->();
  return total;
}

/// Whether the kernel for integers can multiply them, with no more steps than the one for floats.
bool suits_integers(const Operand& a, const Operand& b) {
  return b.levels->fixed && b.levels.rank() == 2 && b.levels.count() != 0 && (!a.zero || a.zero.rank() == 0) &&
         (!b.zero || (b.zero->fixed && b.zero.rank() <= 1)) && !levels_as_floats(a.levels);
}

Ref integer_linear(const Operand& a, const Operand& b, Type type) {
  const Dim depth = b.levels.dim(0);
  const Dim columns = b.levels.dim(1);
  a.levels.graph().require_equal(a.levels.dim(-1), depth, "cannot multiply {} by {}",
                                 {a.levels.dims(), b.levels.dims()});
  const auto unsigned_form = [](Ref x) {
    return x.type() == Type::kInt8 ? bit_cast(map(Opcode::kXor, x, scalar(x, -128)), Type::kUint8) : x;
  };
  const Ref zeros =
      b.zero ? checked_grid(b.levels, scalar(b.levels.graph(), Type::kFloat, 1), b.zero, 1).zero : scalar(b.levels, 0);
  QuantisedLinear op;
  std::vector<Ref> inputs = quantised_linear_inputs(op, unsigned_form(a.levels), b.levels, cast(zeros, Type::kFloat));
  // On the host a sum would wrap around in its input's type.
  const Ref sums =
      reduce(kernels::Reduction::kSum, b.levels->contents ? cast(b.levels, Type::kInt32) : b.levels, {0}, Type::kInt32);
  inputs[QuantisedLinear::kColumnSums] =
      reshape(sums, {columns}) - cast(zeros, Type::kInt32) * scalar(sums, static_cast<double>(depth.value()));
  inputs[QuantisedLinear::kInputZero] = unsigned_form(a.zero ? a.zero : scalar(a.levels, 0));
  return quantised_linear(op, std::move(inputs), type);
}

/// The sums as floats.
Ref product_of(const Operand& a, const Operand& b) {
  return suits_integers(a, b) ? integer_linear(a, b, Type::kFloat) : matmul(a.centred(), b.centred());
}

Results matmul_integer(const Call& call) {
  const Operand a(call.input(0), call.optional(2), -2);
  const Operand b(call.input(1), call.optional(3), -1);
  const Dim depth = b.levels.dim(b.levels.rank() > 1 ? -2 : 0);
  const bool integers = suits_integers(a, b);
  if (!integers && depth.known()) return exact_sums(a.centred(), b.centred(), depth.value(), matmul);
  const Ref sums = integers ? integer_linear(a, b, Type::kInt32)
                            : matmul(cast(a.centred(), Type::kInt32), cast(b.centred(), Type::kInt32));
  sums->as_floats = product_of(a, b).operator->();
  return sums;
}

/// As ONNX Runtime does, the sums meet one multiplier, and are then rounded.
Ref requantised(Ref sums, Ref multiplier, Ref zero) {
  if (bytes_of(zero.type()) != 1 || zero.count() != 1) invalid("its output's zero point must be one int8 or uint8");
  return quantise(sums * broadcast_to(multiplier, sums.dims()), {scalar(sums, 1), reshape(zero, {})}, zero.type(), 8);
}

Results qlinear_matmul(const Call& call) {
  const Ref sums = product_of({call.input(0), call.input(2), -2}, {call.input(3), call.input(5), -1});
  return requantised(sums, scale_of(call, 1, 1) * scale_of(call, 4) / scale_of(call, 6, 1), call.input(7));
}

Results qlinear_gemm(const Call& call) {
  const auto side = [&](std::size_t index, const char* flips, int axis) {
    const Ref x = call.input(index, 2, 2);
    return Operand(call.flag(flips) ? transpose(x, {1, 0}) : x, call.input(index + 2), axis);
  };
  Ref sums = product_of(side(0, "transA", 0), side(3, "transB", 1));
  if (call.has_input(6)) sums = sums + broadcast_to(cast(call.input(6), Type::kFloat), sums.dims());
  const Ref scale = scale_of(call, 1, 1) * call.real("alpha", 1) * scale_of(call, 4);
  return call.has_input(7) ? requantised(sums, scale / scale_of(call, 7), call.input(8)) : sums * scale;
}

Ref with_bias(Ref y, Ref bias) {
  return bias ? y + broadcast_to(widen(bias), y.dims()) : y;
}

Results dynamic_matmul(const Call& call) {
  const std::vector<Ref> a = quantise_dynamically(call.input(0));
  return with_bias(product_of_levels(a[0], a[2], call.input(1), call.optional(3), a[1] * scale_of(call, 2)),
                   call.optional(4));
}

Results matmul_to_float(const Call& call) {
  const Ref y = product_of_levels(call.input(0), call.optional(4), call.input(1), call.optional(5),
                                  scale_of(call, 2, 1) * scale_of(call, 3));
  return cast(with_bias(y, call.optional(6)), call.input(2).type());
}

Results conv_integer(const Call& call) {
  const Ref weights = call.input(1, 3);
  const i64 depth = call.graph.sizes->fix(product(std::span(weights.dims()).subspan(1)));
  return exact_sums(Operand(call.input(0), call.optional(2), 1).centred(),
                    Operand(weights, call.optional(3), 0).centred(), depth,
                    [&](Ref x, Ref w) { return import_as("Conv", call.with({x, w}, call.opset)); });
}

Results qlinear_conv(const Call& call) {
  const Ref x = Operand(call.input(0, 3), call.input(2), 1).centred();
  const Ref weights = Operand(call.input(3), call.input(5), 0).centred();
  const Ref bias = call.has_input(8) ? cast(call.input(8), Type::kFloat) : Ref();
  const Ref sums = import_as("Conv", call.with({x, weights, bias}, call.opset));
  return requantised(sums, scale_of(call, 1) * scale_of(call, 4, x.rank() - 2) / scale_of(call, 6), call.input(7));
}

const char* bits_obstacle(const onnx::Node& node) {
  const auto number = [&](const char* name, i64 fallback) {
    const onnx::Attribute* const given = node.find(name);
    return given != nullptr && !given->integers.empty() ? given->integers.front() : fallback;
  };
  if (node.inputs.size() > 4 && !node.inputs[4].empty()) return "the engine lacks g_idx";
  if (number("weight_prepacked", 0) != 0) return "its weights are packed for ONNX Runtime's own kernels";
  const i64 bits = number("bits", 4);
  return bits == 2 || bits == 4 || bits == 8 ? nullptr : "the engine takes weights of 2, 4 or 8 bits";
}

Results matmul_bits(const Call& call) {
  const Ref x = call.input(0, 1);
  const i64 depth = call.count("K");
  const i64 columns = call.count("N");
  const i64 block = call.count("block_size");
  const int bits = call.count("bits", 4);
  if (block % 8 != 0 || 8 % bits != 0) invalid("it cannot have blocks of {} weights of {} bits", block, bits);
  const i64 blocks = (depth + block - 1) / block;
  const auto by_column = [&](std::size_t index, Type type, i64 length) {
    const Ref given = call.input(index);
    if (given.type() != type)
      invalid("its input {} is {}, and should be {}", index, name_of(given.type()), name_of(type));
    call.graph.require_equal(given.count(), columns * length,
                             "an input has shape {}, and should have as many elements as {}",
                             {given.dims(), {columns, length}});
    return reshape(given, {columns, length});
  };
  const Ref levels = unpack(by_column(1, Type::kUint8, blocks * block * bits / 8), bits, depth);
  const Ref scales = by_column(2, x.type(), blocks);
  Ref weights;
  if (call.has_input(3) && call.input(3).type() != Type::kUint8) {
    const Dequantise op{.axis = 1, .block = block, .bits = 32};
    weights = call.graph.add(op, {levels, scales, widen(by_column(3, x.type(), blocks))}, x.type(), levels.dims());
  } else {
    const Ref zeros = call.has_input(3) ? unpack(by_column(3, Type::kUint8, (blocks * bits + 7) / 8), bits, blocks)
                                        : scalar(levels, 1 << (bits - 1));
    weights = dequantise(levels, {scales, zeros, 1, block}, x.type());
  }
  const Ref y = matmul(x, transpose(weights, {1, 0}));
  return call.has_input(5) ? y + with_dims(call.input(5), {columns}, "its bias is {}, and should be {}") : y;
}

constexpr auto kOperators = std::to_array<Operator>({
    {"MatMulInteger", matmul_integer},
    {"ConvInteger", conv_integer},
    {"QLinearMatMul", qlinear_matmul},
    {"QLinearConv", qlinear_conv},
    {"com.microsoft::QGemm", qlinear_gemm},
    {"com.microsoft::DynamicQuantizeMatMul", dynamic_matmul},
    {"com.microsoft::MatMulIntegerToFloat", matmul_to_float},
    {"com.microsoft::MatMulNBits", matmul_bits, 0, bits_obstacle},
});

}  // namespace

Ref scale_of(const Call& call, std::size_t index, int trailing) {
  const Ref scale = scalar_if_uniform(call.input(index));
  if (!is_narrow_real(scale.type())) invalid("its input {} is {}, and should be a scale", index, name_of(scale.type()));
  return widen(scale.rank() == 1 ? regroup(scale, 1, 1, Dims(trailing, 1)) : scale);
}

Ref product_of_levels(Ref a, Ref a_zero, Ref b, Ref b_zero, Ref scale) {
  return product_of({a, a_zero, -2}, {b, b_zero, -1}) * scale;
}

Family quantised_operators() {
  return kOperators;
}

}  // namespace iw::ops
