#pragma once

// The operators that every model is reduced to. Sizes that the outputs' dimensions give are not repeated here.

#include <tuple>
#include <variant>

#include "ir/dim.hpp"
#include "kernels/conv/arguments.hpp"
#include "kernels/index/arguments.hpp"
#include "kernels/norm/arguments.hpp"
#include "kernels/pointwise/arguments.hpp"
#include "kernels/recurrent/arguments.hpp"
#include "kernels/reduce/arguments.hpp"
#include "kernels/resample/arguments.hpp"

/// Lets an operator be compared and hashed.
#define IW_FIELDS(Name, ...)          \
  [[nodiscard]] auto fields() const { \
    return std::tie(__VA_ARGS__);     \
  }                                   \
  bool operator==(const Name&) const = default  // NOLINT(bugprone-macro-parentheses): it is a type

namespace iw::ir {

using Axes = std::vector<int>;

// These four only rearrange, and mostly cost nothing.
struct Reshape {
  IW_FIELDS(Reshape, );
};
struct Expand {
  IW_FIELDS(Expand, );
};
struct Transpose {
  Axes order;
  IW_FIELDS(Transpose, order);
};
struct Slice {
  Dims starts;
  Dims steps;
  IW_FIELDS(Slice, starts, steps);
};

struct Concat {
  int axis = 0;
  IW_FIELDS(Concat, axis);
};

/// Each input's dimensions are the output's, or the number 1.
struct Elementwise {
  Opcode op = Opcode::kAdd;
  IW_FIELDS(Elementwise, op);
};

struct Generate {
  kernels::Sequence sequence = kernels::Sequence::kIndices;
  u64 seed = 0;
  u64 serial = 0;  // keeps two random nodes apart
  bool seeded = false;
  IW_FIELDS(Generate, sequence, seed, serial, seeded);
};

/// x, and the fill.
struct Pad {
  Dims begins;
  kernels::Padding padding = kernels::Padding::kConstant;
  IW_FIELDS(Pad, begins, padding);
};

/// The table, and indices with the list's dimensions and then one for `indexed`. Each axis of the list moves along the
/// table's axis in `follows`, or none if that is -1. A gather makes the list. A scatter has it as a third input.
struct Index {
  Axes indexed;
  Axes follows;
  std::optional<Opcode> scatter{};  // kConstant replaces
  /// The table is the matrix of a `Linear`, and its columns are gathered from the weights that are packed for that.
  bool is_tied = false;
  IW_FIELDS(Index, indexed, follows, scatter, is_tied);
};

/// Reduces the axes in `axes` to 1.
struct Reduce {
  kernels::Reduction reduction = kernels::Reduction::kSum;
  Axes axes;
  bool last_of_equals = false;
  IW_FIELDS(Reduce, reduction, axes, last_of_equals);
};

// These three work along the last axis.
struct Scan {
  bool exclusive = false;
  bool multiplies = false;
  IW_FIELDS(Scan, exclusive, multiplies);
};
/// Gives the indices of the first elements in order.
struct Sort {
  bool descending = false;
  IW_FIELDS(Sort, descending);
};
struct Normalise {
  kernels::RowNorm norm = kernels::RowNorm::kStandardise;
  float epsilon = 0;
  IW_FIELDS(Normalise, norm, epsilon);
};

/// x of rank 4, and floats for each channel: gains and biases.
struct GroupNorm {
  i64 groups = 1;
  float epsilon = 0;
  IW_FIELDS(GroupNorm, groups, epsilon);
};

struct Window {
  int kernel = 1;
  int stride = 1;
  int dilation = 1;
  Dim pad = 0;  // of a transposed convolution: what it crops
  Dim pad_end = 0;

  [[nodiscard]] i64 reach() const noexcept { return i64{kernel - 1} * dilation + 1; }
  IW_FIELDS(Window, kernel, stride, dilation, pad, pad_end);
};

/// x of rank 4, weights as [group][output][input][y][x], and perhaps floats for each output channel: biases.
/// A transposed one has no dilation.
struct Conv {
  Window y;
  Window x;
  bool transposed = false;
  IW_FIELDS(Conv, y, x, transposed);
};

/// A second output has the indices of the maxima.
struct Pool {
  std::vector<Window> windows;
  kernels::Pooling pooling = kernels::Pooling::kMax;
  bool column_major = false;
  IW_FIELDS(Pool, windows, pooling, column_major);
};

/// Rows of any rank, a matrix of fixed size, and perhaps floats for each column: biases.
struct Linear {
  IW_FIELDS(Linear, );
};

/// (levels - zero) scale. The inputs are the levels, the scale, and perhaps floats: the zero. Each of the last two is a
/// scalar, a vector along `axis`, or with a `block` the levels' shape but for that axis. The first pass removes these.
struct Dequantise {
  int axis = 0;
  i64 block = 0;
  /// That the levels and the zero need. It is 32 if they may not be integers.
  int bits = 8;
  /// The scales are known to be far from 0 and from overflow.
  bool ordinary = false;
  IW_FIELDS(Dequantise, axis, block, bits, ordinary);
};

/// Of floats, as ONNX's DynamicQuantizeLinear: the levels, the scale and the zero.
struct DynamicQuantise {
  IW_FIELDS(DynamicQuantise, );
};

/// A `Linear` whose matrix stays quantised. Rows of uint8 are multiplied as integers, and may give int32.
/// See `kernels::QuantisedArguments`.
struct QuantisedLinear {
  /// Those from `kLevels` to `kColumnSums` have the columns as their last axis. Only the first two are required.
  enum Input : std::uint8_t {
    kRows,
    kLevels,
    kBias,
    kColumnScales,
    kBlockScales,
    kZeros,
    kColumnSums,
    kInputScale,
    kInputZero,
    kInputs
  };

  int bits = 8;
  i64 block = 0;  // or 0 for the whole depth
  int zero = 0;   // where there are no `kZeros`
  IW_FIELDS(QuantisedLinear, bits, block, zero);
};

/// Two batches of matrices, with the same leading dimensions.
struct MatMul {
  IW_FIELDS(MatMul, );
};

/// Queries, keys and values as rows, all with the same leading dimensions. Then a bias, a mask and a second bias, or
/// nothing, with the scores' dimensions. See `kernels::AttentionArguments`.
struct Attention {
  float scale = 1;
  float fill = 0;
  bool keeps_where_set = true;
  bool zeroes_nan = false;
  IW_FIELDS(Attention, scale, fill, keeps_where_set, zeroes_nan);
};

/// The numbers are floats.
struct Stretch {
  int axis = 0;
  Dim scale;
  Dim start;
  Dim end;
  IW_FIELDS(Stretch, axis, scale, start, end);
};

/// One axis; or the last two of rank 4, for a filter that `kernels::ResizeImageArguments` takes.
struct Resize {
  kernels::Filter filter;
  std::vector<Stretch> stretches;
  float outside = 0;
  IW_FIELDS(Resize, filter.interpolation, filter.coordinates, filter.rounding, filter.antialias,
            filter.excludes_outside, filter.cubic, stretches, outside);
};

struct GridSample {
  kernels::Interpolation interpolation = kernels::Interpolation::kLinear;
  kernels::Border border = kernels::Border::kZeros;
  bool aligns_corners = false;
  bool in_pixels = false;
  IW_FIELDS(GridSample, interpolation, border, aligns_corners, in_pixels);
};

struct RoiAlign {
  int samples = 0;
  float scale = 1;
  bool half_pixel = false;
  bool takes_max = false;
  IW_FIELDS(RoiAlign, samples, scale, half_pixel, takes_max);
};

/// Along the last axis but one, of complex floats.
struct Fourier {
  bool inverse = false;
  IW_FIELDS(Fourier, inverse);
};

struct Curve {
  kernels::Gate gate;
  IW_FIELDS(Curve, gate.curve, gate.alpha, gate.beta);
};

/// The inputs, weights, extras, lengths, hidden state and memory of `kernels::CellArguments`. It gives the output,
/// and the last hidden state and memory.
struct Recurrent {
  kernels::Cell cell = kernels::Cell::kPlain;
  std::vector<Curve> curves;  // three for each direction
  float clip = 0;
  bool reversed = false;
  bool couples = false;
  IW_FIELDS(Recurrent, cell, curves, clip, reversed, couples);
};

/// The boxes, scores and order of `kernels::SuppressArguments`.
struct Suppress {
  Dim most;
  Dim most_overlap;
  Dim least_score;
  bool filters = false;
  bool centred = false;
  IW_FIELDS(Suppress, most, most_overlap, least_score, filters, centred);
};

/// The first input if the condition holds, else the second.
struct Choose {
  Dim condition;
  IW_FIELDS(Choose, condition);
};

/// Waits for its input, whose elements become the symbols from `first_symbol` on.
struct ReadBack {
  int first_symbol = 0;
  int count = 0;
  IW_FIELDS(ReadBack, first_symbol, count);
};

using Op = std::variant<Reshape, Expand, Transpose, Slice, Concat, Elementwise, Generate, Pad, Index, Reduce, Scan,
                        Sort, Normalise, GroupNorm, Conv, Pool, Linear, MatMul, Attention, Resize, GridSample, RoiAlign,
                        Fourier, Recurrent, Suppress, Choose, ReadBack, Dequantise, DynamicQuantise, QuantisedLinear>;

inline bool is_view(const Op& op) {
  return std::holds_alternative<Reshape>(op) || std::holds_alternative<Expand>(op) ||
         std::holds_alternative<Transpose>(op) || std::holds_alternative<Slice>(op);
}

}  // namespace iw::ir
