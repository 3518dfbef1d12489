// Convolutions and products with weights, as an implicit matrix product; and products of two computed tensors.

#include "engine/lowering.hpp"
#include "engine/tiled_launch.hpp"

namespace iw::engine {
namespace {

using namespace kernels;  // NOLINT(google-build-using-namespace)

/// How a convolution becomes a matrix product: see `PackArguments`.
struct Packing {
  /// `weights` are the dimensions of [group][output][input][y][x].
  Packing(const ir::Conv& op, const Dims& weights, Type type) : taps_y(op.y.kernel), taps_x(op.x.kernel) {
    const i64 all_groups = weights[0].value();
    const i64 outputs = weights[1].value();
    const i64 inputs = weights[2].value();
    const int elements = chunk_elements(type);
    i64 merged = 1;
    while (merged < all_groups && (all_groups % merged != 0 || merged * inputs % elements != 0 ||
                                   merged * outputs % elements != 0 || merged * outputs < kColumnUnit)) {
      ++merged;
    }
    groups = all_groups / merged;
    group_inputs = padded_length(merged * inputs, type);
    group_outputs = padded_length(merged * outputs, type);
    if (op.transposed) {
      phases_y = op.y.stride;
      phases_x = op.x.stride;
      taps_y = divide_up(taps_y, phases_y);
      taps_x = divide_up(taps_x, phases_x);
    }
    has_gaps = merged > 1 || taps_y * phases_y != op.y.kernel || taps_x * phases_x != op.x.kernel;
    i64 pixel_chunks = group_inputs / elements;
    // Only whole or half steps of channels can be tiled by patches, which is worth a few zeros.
    constexpr i64 kHalfStep = kStepChunks / 2;
    const i64 half_steps = divide_up(pixel_chunks, kHalfStep) * kHalfStep;
    const bool slides = taps_y * taps_x > 1 && (op.transposed || (op.y.stride == 1 && op.x.stride == 1));
    if (slides && 8 * pixel_chunks >= 7 * half_steps && group_outputs > kColumnUnit) pixel_chunks = half_steps;
    // Visiting every tap for a step's channels before the next channels lets L1 serve the overlaps.
    run = pixel_chunks % kStepChunks == 0           ? kStepChunks
          : slides && pixel_chunks % kHalfStep == 0 ? kHalfStep
                                                    : pixel_chunks;
    chunks = pixel_chunks * taps_y * taps_x;
    steps = divide_up<i64>(chunks, kStepChunks);
    columns = divide_up<i64>(group_outputs * phases_y * phases_x, kColumnUnit) * kColumnUnit;
  }

  i64 groups;
  i64 group_inputs;  // both padded to chunks
  i64 group_outputs;
  int taps_y;
  int taps_x;
  int phases_y = 1;
  int phases_x = 1;
  i64 run;
  i64 chunks;
  i64 steps;
  i64 columns;
  bool has_gaps;
};

void emit_pack(Emitter& emitter) {
  const auto& op = emitter.op<ir::Conv>();
  const Tensor weights = emitter.input(0);
  const Tensor packed = emitter.output();
  const Packing packing(op, emitter.step.inputs[0].dims, weights.type);
  const auto number = [](i64 value) { return static_cast<u32>(value); };
  PackArguments a{.weights = weights.data,
                  .packed = packed.data,
                  .count = packed.count(),
                  .type = weights.type,
                  .tf32 = emitter.math(weights.type) == Math::kTf32,
                  .transposed = op.transposed,
                  .y = {packing.taps_y, op.y.kernel, op.y.stride},
                  .x = {packing.taps_x, op.x.kernel, op.x.stride},
                  .groups = number(weights.dims[0]),
                  .inputs = number(weights.dims[2]),
                  .outputs = number(weights.dims[1]),
                  .group_inputs = number(packing.group_inputs),
                  .group_outputs = number(packing.group_outputs),
                  .columns = number(packing.columns),
                  .run = number(packing.run),
                  .steps = number(packing.steps)};
  std::copy_n(weights.strides.begin(), 5, a.strides);
  emitter.launch(gemm::kModule, gemm::Kernel::pack_weights, striding(a.count), a);
}

void emit_convolution(Emitter& emitter) {
  const auto& op = emitter.op<ir::Conv>();
  const Tensor x = emitter.input(0);
  const Tensor y = emitter.output();
  const Packing packing(op, emitter.step.inputs[3].dims, x.type);
  GemmArguments a{
      .input = x.data, .weights = emitter.input(1).data, .bias = emitter.input(2).as<float>(), .pitch = pitch_in(x)};
  a.y = slide(x.dims[1], op.y, emitter(op.y.pad), emitter(op.y.pad_end));
  a.x = slide(x.dims[2], op.x, emitter(op.x.pad), emitter(op.x.pad_end));
  i64 height = y.dims[1];
  i64 width = y.dims[2];
  if (op.transposed) {
    a.crop_y = a.y.pad;
    a.crop_x = a.x.pad;
    a.y = {a.y.size, packing.taps_y, 1, 1, packing.taps_y - 1};
    a.x = {a.x.size, packing.taps_x, 1, 1, packing.taps_x - 1};
    height = divide_up<i64>(height + a.crop_y, packing.phases_y);
    width = divide_up<i64>(width + a.crop_x, packing.phases_x);
  }
  a.rows = counted(static_cast<double>(y.dims[0]) * static_cast<double>(height) * static_cast<double>(width));
  a.pointwise = packing.taps_y * packing.taps_x == 1 && a.y.stride == 1 && a.x.stride == 1 && a.y.pad + a.x.pad == 0 &&
                height == x.dims[1] && width == x.dims[2];
  a.has_gaps = packing.has_gaps;
  a.positions_y = divisor(height);
  a.positions_x = divisor(width);
  a.run = divisor(packing.run);
  a.taps = divisor(packing.taps_y * packing.taps_x);
  a.taps_x = divisor(packing.taps_x);
  a.chunks = static_cast<u32>(packing.chunks);
  a.steps = static_cast<u32>(packing.steps);
  a.groups = static_cast<u32>(packing.groups);
  a.group_inputs = static_cast<u32>(packing.group_inputs);
  a.group_outputs = divisor(packing.group_outputs);
  a.columns = divisor(packing.columns);
  a.phases = packing.phases_y * packing.phases_x;
  a.phases_y = packing.phases_y;
  a.phases_x = divisor(packing.phases_x);
  a.epilogue = emitter.epilogue();
  emitter.reads_early({1, 2});
  emitter.count_flops(2.0 * static_cast<double>(y.count()) *
                      static_cast<double>(emitter.step.inputs[3].dims[2].value()) * op.y.kernel * op.x.kernel /
                      a.phases);
  emit_gemm(a, emitter.math(x.type), emitter);
}

Matrices matrices_of(const Tensor& x) {
  const i64 elements = chunk_elements(x.type);
  const bool aligned = reinterpret_cast<std::uintptr_t>(x.data) % kChunkBytes == 0 &&
                       (x.strides[0] | x.strides[1] | x.strides[2]) % elements == 0;
  return {x.data,
          {x.strides[0], x.strides[1], x.strides[2], x.strides[3]},
          counted(static_cast<double>(x.dims[2])),
          aligned && x.strides[3] == 1};
}

/// Where tiles are too few to fill the GPU, as in attention between channels, more blocks share their sums.
u32 split_depth(const ProductArguments& a, u32 tiles, Type type, const Limits& gpu) {
  // Each launch more costs about this many steps, and one thread joins all the parts of a result.
  const u32 least_steps = a.left.in_chunks && a.right.in_chunks ? 8 : 2;
  constexpr u32 kMostSplits = 128;
  const u32 step = kStepBytes / bytes_of(type);
  const u32 steps = divide_up(a.depth, step);
  const u32 splits = std::min({3 * gpu.multiprocessors / tiles, steps / least_steps, kMostSplits});
  return splits > 2 ? divide_up(steps, splits) * step : a.depth;
}

void emit_product(Emitter& emitter) {
  const Tensor left = emitter.input(0);
  const Tensor y = emitter.output();
  ProductArguments a{matrices_of(left), matrices_of(emitter.input(1)), counted(static_cast<double>(left.dims[3]))};
  a.column_tiles = divisor(divide_up<u32>(a.right.rows, kProductTile));
  a.row_tiles = divisor(divide_up<u32>(a.left.rows, kProductTile));
  const u32 blocks = counted(static_cast<double>(y.dims[0] * y.dims[1]) * a.column_tiles.value * a.row_tiles.value);
  a.height = divisor(y.dims[1]);
  a.images = static_cast<u32>(y.dims[0]);
  a.split_depth = split_depth(a, blocks, left.type, emitter.limits());
  a.epilogue = emitter.epilogue();
  GemmArguments join{.splits = 1};
  if (a.split_depth < a.depth) {
    join = product_of_rows(y, a.depth, left.type);
    join.epilogue = a.epilogue;
    split_sums(join, divide_up(a.depth, a.split_depth), emitter);
    a.epilogue = epilogue_into(join.partials, Type::kFloat, y.dims[1], y.dims[2], join.columns.value);
  }
  emitter.count_flops(2.0 * static_cast<double>(y.count()) * a.depth);
  emitter.launch(gemm::kModule, variant(gemm::Kernel::product_f32, static_cast<int>(emitter.math(left.type))),
                 {{blocks, join.splits}, {128}, 2 * kProductTile * kStepBytes}, a);
  join_sums(join, left.type, emitter);
}

constexpr Form kPackForm{"weight packing", &gemm::kModule, emit_pack};
constexpr Form kConvolutionForm{"convolution", &gemm::kModule, emit_convolution, true};
constexpr Form kTransposedForm{"transposed convolution", &gemm::kModule, emit_convolution, true};
constexpr Form kLinearForm{"product with weights", &gemm::kModule, emit_convolution, true};
constexpr Form kProductForm{"product", &gemm::kModule, emit_product, true};

Access packed(Lowering& to, const ir::Conv& op, Access weights, const Dims& dims) {
  weights.dims = dims;
  if (product(dims).most() >= 0x1p36 || dims[0].most() * std::max(dims[1].most(), dims[2].most()) > 0x1p24) {
    ir::uncovered("weights of shape {} are too large for the engine", ir::to_text(dims));
  }
  const Packing packing(op, dims, weights.type);
  if (static_cast<double>(packing.groups) * static_cast<double>(packing.steps) * static_cast<double>(packing.columns) >=
          0x1p31 ||
      packing.columns >= (1 << 24)) {
    ir::uncovered("weights of shape {} are too large for the engine", ir::to_text(dims));
  }
  const u64 name =
      ir::mixed(ir::mixed(packing.chunks, op.transposed ? op.y.stride : 0), op.transposed ? op.x.stride : 0);
  return to.once(weights, name, [&] {
    const Dim count = packing.groups * packing.steps * packing.columns * (kStepBytes / bytes_of(weights.type));
    Access made = to.allocate(weights.type, {count}, {0}, false, to.derived_key(weights, name));
    to.add({&kPackForm, op, {weights}, {made}});
    return made;
  });
}

/// `dims` are those of the model's weights.
std::vector<Access> inputs_of(Lowering& to, const Access& x, const Access& weights, const Dims& dims, Ref bias) {
  return {x, weights, to.as_padded_floats(to.read(bias), x.type), {.dims = dims}};
}

Dims as_window(Ref matrix) {
  return {1, matrix.dim(1), matrix.dim(0), 1, 1};
}

}  // namespace

Access packed_matrix(Lowering& to, Ref matrix) {
  Access weights = to.read(matrix);
  weights.strides = {0, weights.strides[1], weights.strides[0], 0, 0};
  weights.padded = -1;
  return packed(to, {}, weights, as_window(matrix));
}

void lower(Lowering& to, const Node& node, const ir::Conv& op) {
  if (lower_as_window(to, node, op)) return;
  const Ref weights = node.inputs[1];
  const Access x = to.read_image(node.inputs[0]);
  std::vector<Access> inputs =
      inputs_of(to, x, packed(to, op, to.read(weights), weights.dims()), weights.dims(), node.inputs[2]);
  to.add(
      {op.transposed ? &kTransposedForm : &kConvolutionForm, op, std::move(inputs), {to.place_image(node.outputs[0])}});
}

void lower(Lowering& to, const Node& node, const ir::Linear& /*op*/) {
  const Ref matrix = node.inputs[1];
  Access x = to.read(node.inputs[0]);
  x.dims.back() = matrix.dim(0);
  // The result's rows are in the order of the input's, so that neither needs moving.
  Axes order = order_of_rows(x, to.sizes());
  if (!pitch_of(permuted(x, order), to.sizes())) order = ir::axes_between(0, x.rank());
  x = to.as_rows(permuted(x, order));
  const Access y = permuted(to.place(node.outputs[0], order, true), order);

  const Dims four = as_four_axes(y.dims);
  Dims rows = four;
  rows.back() = x.dims.back();
  const Dim pitch = *pitch_of(x, to.sizes());
  x.strides = {pitch * rows[1] * rows[2], pitch * rows[2], pitch, 1};
  x.dims = rows;
  x.padded = -1;
  to.add({&kLinearForm,
          ir::Conv{},
          inputs_of(to, x, packed_matrix(to, matrix), as_window(matrix), node.outputs[0].input(2)),
          {*reshaped(y, four, to.sizes())}});
}

void lower(Lowering& to, const Node& node, const ir::MatMul& op) {
  const Ref y = node.outputs[0];
  const int rank = y.rank();
  const auto batched = [&](const Access& x) {
    const Dim inner = rank > 2 ? y.dim(-3) : 1;
    return to.as_reshaped(
        x, {product(std::span(y.dims()).first(std::max(rank - 3, 0))), inner, x.dims[rank - 2], x.dims[rank - 1]});
  };
  std::vector<Access> inputs{batched(to.read(node.inputs[0])),
                             permuted(batched(to.read(node.inputs[1])), {0, 1, 3, 2})};
  to.add({&kProductForm, op, std::move(inputs), {batched(to.place_densely(y))}});
}

}  // namespace iw::engine
