// Products whose weights stay quantised on the device, and the quantising of their inputs.

#include "engine/lowering.hpp"
#include "engine/tiled_launch.hpp"
#include "kernels/quantised/list.hpp"

namespace iw::engine {
namespace {

using namespace kernels;  // NOLINT(google-build-using-namespace)
using Linear = ir::QuantisedLinear;

IW_MODULE(quantised, IW_QUANTISED_KERNELS, false, &gemm::kModule);

i64 packed_steps(i64 depth) {
  return divide_up<i64>(depth, i64{kMostBatchSteps} * kStepDepth) * kMostBatchSteps;
}

i64 packed_strips(i64 columns) {
  return divide_up<i64>(columns, i64{kMostTileStrips} * kStripColumns) * kMostTileStrips;
}

template <bool kForIntegers>
void emit_packed_levels(Emitter& emitter) {
  const Tensor levels = emitter.input(0);
  const PackLevelsArguments a{.levels = levels.as<u8>(),
                              .packed = emitter.output().as<u32>(),
                              .words = emitter.output().count(),
                              .strides = {levels.strides[0], levels.strides[1]},
                              .depth = static_cast<u32>(levels.dims[0]),
                              .columns = static_cast<u32>(levels.dims[1]),
                              .steps = static_cast<u32>(packed_steps(levels.dims[0])),
                              .bits = static_cast<u32>(emitter.op<Linear>().bits),
                              .for_integers = kForIntegers};
  emitter.launch(kModule, Kernel::pack_levels, striding(a.words), a);
}

/// x is dense.
Floats floats_of(const Tensor& x) {
  const bool aligned = reinterpret_cast<std::uintptr_t>(x.data) % kChunkBytes == 0;
  return {x.as<float>(), x.count(), aligned ? x.count() / 4 : 0};
}

/// Each block of a product quantises so few for itself sooner than another launch would.
bool are_few(const Tensor& floats) {
  constexpr i64 kMost = 3072;
  return floats.count() <= kMost;
}

struct WarpTile {
  Kernel kernel;
  u32 rows;
  u32 columns;
  u32 most_warps;

  [[nodiscard]] double count(const QuantisedArguments& a) const {
    return 1.0 * divide_up(a.rows, rows) * divide_up(a.columns, columns);
  }
};

/// Wide tiles read each operand less often, and are chosen once there are enough of them to occupy the GPU.
WarpTile choose_tile(const QuantisedArguments& a, Type type, const Emitter& emitter) {
  constexpr u32 kWarps = kBlockThreads / 32;
  constexpr u32 kMostExactRows = 16;  // for which ONNX Runtime's CUDA provider keeps fp32's precision too
  if (a.floats.count > 0) return {Kernel::integers_of_floats, 16, kStripColumns, kWarps};
  if (type == Type::kFloat) {
    if (a.rows == 1) return {Kernel::levels_row, 1, kStripColumns, kWarps};
    if (emitter.math(type) == Math::kFloat) return {Kernel::levels_plain, kPlainTileRows, kStripColumns, kWarps};
    if (a.rows <= kMostExactRows) return {Kernel::levels_fine_tf32, kFineTileRows, kStripColumns, kWarps};
  }
  const Kernel narrow = type == Type::kUint8  ? Kernel::integers
                        : type == Type::kHalf ? Kernel::levels_f16
                                              : Kernel::levels_tf32;
  const WarpTile wide{variant(narrow, 1), 32, kMostTileStrips * kStripColumns, kWideTileThreads / 32};
  const bool fills =
      a.rows > 16 && a.columns > wide.columns / 2 && 3 * wide.count(a) >= 8 * emitter.limits().multiprocessors;
  return fills ? wide : WarpTile{narrow, 16, kStripColumns, kWarps};
}

/// Many rows are worth dequantising the weights once, into the workspace, for the faster kernels of plain products.
bool try_unpacking(const QuantisedArguments& a, Type type, Emitter& emitter) {
  constexpr u32 kFewestRows = 384;
  constexpr u64 kMostBytes = u64{256} << 20U;
  const Math math = emitter.math(type);
  if (type == Type::kUint8 || math == Math::kFloat || a.rows < kFewestRows || a.column_scales != nullptr ||
      a.input_scale != nullptr || a.depth % 8 != 0 || a.columns % 8 != 0 ||
      reinterpret_cast<std::uintptr_t>(a.bias) % kChunkBytes != 0) {
    return false;
  }
  GemmArguments product = product_of_rows(emitter.output(), a.depth, type);
  const u64 bytes = u64{product.steps} * product.columns.value * kStepBytes;
  if (bytes > kMostBytes) return false;
  UnpackArguments unpack{a, emitter.workspace(bytes), product.steps, product.columns.value};
  const u32 strips = product.columns.value / kStripColumns;
  unpack.product.splits = divisor(1);
  unpack.product.neighbours = divisor(strips);
  emitter.launch(kModule, type == Type::kHalf ? Kernel::unpack_f16 : Kernel::unpack_tf32,
                 blocks_for(32 * strips * a.steps), unpack);

  product.input = a.input;
  product.pitch = a.pitch;
  product.weights = unpack.packed;
  product.bias = a.bias;
  product.epilogue = a.epilogue;
  emitter.count_flops(2.0 * a.rows * a.columns * a.depth);
  emitter.keep_workspace();
  emit_gemm(product, math, emitter);
  return true;
}

void emit_quantised_product(Emitter& emitter) {
  const auto& op = emitter.op<Linear>();
  const Tensor x = emitter.input(Linear::kRows);
  const Tensor y = emitter.output();
  QuantisedArguments a{.input = x.data,
                       .weights = emitter.input(Linear::kLevels).data,
                       .bias = emitter.input(Linear::kBias).as<float>(),
                       .column_scales = emitter.input(Linear::kColumnScales).as<float>(),
                       .block_scales = emitter.input(Linear::kBlockScales).data,
                       .zeros = emitter.input(Linear::kZeros).as<u8>(),
                       .column_sums = emitter.input(Linear::kColumnSums).as<u32>(),
                       .input_scale = emitter.input(Linear::kInputScale).as<float>(),
                       .input_zero = emitter.input(Linear::kInputZero).as<u8>(),
                       .rows = counted(static_cast<double>(y.dims[0] * y.dims[1] * y.dims[2])),
                       .depth = static_cast<u32>(x.dims[3]),
                       .columns = static_cast<u32>(y.dims[3]),
                       .pitch = pitch_in(x),
                       .steps = static_cast<u32>(packed_steps(x.dims[3])),
                       .bits = static_cast<u32>(op.bits),
                       .zero = static_cast<u32>(op.zero),
                       .block = divisor(op.block != 0 ? op.block : x.dims[3]),
                       .width = divisor(y.dims[2]),
                       .height = divisor(y.dims[1])};
  if (emitter.step.form->has_epilogue) {
    a.epilogue = emitter.epilogue();
  } else {
    a.exact_sums = y.as<u32>();
  }
  if (const Tensor floats = emitter.input(Linear::kInputs); floats.data != nullptr && are_few(floats))
    a.floats = floats_of(floats);
  emitter.reads_early({Linear::kLevels, Linear::kBias, Linear::kColumnScales, Linear::kBlockScales, Linear::kZeros,
                       Linear::kColumnSums});
  if (try_unpacking(a, x.type, emitter)) return;

  // Warps share a tile's depth until each multiprocessor has enough of them to hide the latency of memory.
  const WarpTile tile = choose_tile(a, x.type, emitter);
  const double wanted_warps = tile.columns > kStripColumns ? 6 : 12;
  u32 splits = 1;
  while (splits < std::min(tile.most_warps, a.steps / kMostBatchSteps) &&
         tile.count(a) * splits < wanted_warps * emitter.limits().multiprocessors) {
    splits *= 2;
  }
  a.splits = divisor(splits);
  a.neighbours = divisor(x.type == Type::kUint8 ? divide_up(a.rows, tile.rows) : divide_up(a.columns, tile.columns));
  const u32 warps = std::max<u32>(splits, a.floats.count > 0 ? tile.most_warps : kWideTileThreads / 32);
  const u32 shared_bytes =
      warps * std::min(tile.rows, 16U) * (tile.columns + kTileSkew) * sizeof(float) + a.floats.count;
  emitter.count_flops(2.0 * a.rows * a.columns * a.depth);
  const u32 blocks = divide_up(counted(tile.count(a) * splits), warps);
  a.bounds = slots_for_bounds(emitter, blocks);
  emitter.launch(kModule, tile.kernel, {{blocks}, {32 * warps}, shared_bytes}, a);
  if (a.bounds == nullptr) emit_bounds(emitter);
}

cuda::LaunchShape range_shape(const Floats& x, const Limits& gpu) {
  const i64 most = std::min<i64>(i64{2} * gpu.multiprocessors, kBoundSlots);
  const auto blocks = static_cast<u32>(std::clamp<i64>(divide_up<i64>(x.count, i64{4} * kRangeThreads), 1, most));
  return {{blocks}, {kRangeThreads}, kRangeThreads / 32 * 2 * sizeof(float)};
}

void emit_dynamic_quantise(Emitter& emitter) {
  // Up to this many, each block finds the range for itself sooner than another launch would.
  constexpr i64 kMostSamples = 32 << 10;
  const Floats input = floats_of(emitter.input(0));
  const Floats bounds = floats_of(emitter.input(emitter.step.inputs.size() - 1));
  const bool has_bounds = !are_few(emitter.input(0)) && bounds.count < input.count;
  DynamicQuantiseArguments a{input, has_bounds ? bounds : input, emitter.output(0).as<u8>(),
                             emitter.output(1).as<float>(), emitter.output(2).as<u8>()};
  const cuda::LaunchShape shape = range_shape(input, emitter.limits());
  if (a.samples.count > kMostSamples) {
    constexpr i64 kFloats = i64{2} * kBoundSlots;
    auto* const slots = reinterpret_cast<float*>(emitter.workspace(kFloats * sizeof(float)));
    emitter.launch(kModule, Kernel::find_ranges, shape, RangeArguments{a.samples, slots});
    a.samples = {slots, kFloats, kFloats / 4};
  }
  emitter.launch(kModule, Kernel::quantise_by_range, shape, a);
}

void emit_unless_few(Emitter& emitter) {
  if (!are_few(emitter.input(0))) emit_dynamic_quantise(emitter);
}

constexpr Form kLevelsPackForm{"weight packing", &kModule, emit_packed_levels<false>};
constexpr Form kIntegersPackForm{"weight packing", &kModule, emit_packed_levels<true>};
constexpr Form kLevelsForm{"product with quantised weights", &kModule, emit_quantised_product, true};
constexpr Form kIntegersForm{"product of integers", &kModule, emit_quantised_product, true};
constexpr Form kExactSumsForm{"product of integers", &kModule, emit_quantised_product};
constexpr Form kDynamicForm{"dynamic quantisation", &kModule, emit_dynamic_quantise};
constexpr Form kOnlyForProductsForm{kDynamicForm.name, &kModule, emit_unless_few};

Access packed_levels(Lowering& to, const Linear& op, Ref matrix, bool for_integers) {
  const i64 steps = packed_steps(matrix.dim(0).value());
  const i64 strips = packed_strips(matrix.dim(1).value());
  if (matrix.count().most() >= 0x1p34 || std::max(steps, strips) >= (1 << 24))
    ir::uncovered("weights of shape {} are too large for the engine", ir::to_text(matrix.dims()));
  Access levels = to.read(matrix);
  levels.dims = matrix.dims();
  const u64 name = ir::mixed(op.bits, for_integers ? 3 : 4);
  return to.once(levels, name, [&] {
    const i64 words = strips * steps * kStripColumns * kStepDepth * op.bits / 32;
    Access made = to.allocate(Type::kUint32, {words}, {0}, false, to.derived_key(levels, name));
    to.add({for_integers ? &kIntegersPackForm : &kLevelsPackForm, op, {levels}, {made}});
    return made;
  });
}

}  // namespace

void lower(Lowering& to, const Node& node, const ir::QuantisedLinear& op) {
  const Ref result = node.outputs[0];
  const bool exact = result.type() == Type::kInt32;
  Access x = to.read(node.inputs[Linear::kRows]);
  x.dims.back() = node.inputs[Linear::kLevels].dim(0);
  const bool integers = x.type == Type::kUint8;
  // The result's rows are in the order of the input's, so that neither needs moving.
  Axes order = order_of_rows(x, to.sizes());
  if (exact || !pitch_of(permuted(x, order), to.sizes())) order = ir::axes_between(0, x.rank());
  x = to.as_rows(permuted(x, order));
  const Access y = exact ? to.place_densely(result) : permuted(to.place(result, order, true), order);

  const Dims four = as_four_axes(y.dims);
  const Dim pitch = *pitch_of(x, to.sizes());
  x.dims = {1, 1, product(std::span(four).first(3)), x.dims.back()};
  x.strides = {0, 0, pitch, 1};
  x.padded = -1;
  std::vector<Access> inputs{x, packed_levels(to, op, node.inputs[Linear::kLevels], integers)};
  for (const Ref input : std::span(node.inputs).subspan(Linear::kBias)) inputs.push_back(to.as_dense(to.read(input)));
  to.add({exact      ? &kExactSumsForm
          : integers ? &kIntegersForm
                     : &kLevelsForm,
          op,
          std::move(inputs),
          {*reshaped(y, four, to.sizes())}});
}

float* bounds_of(const Emitter& emitter) {
  return emitter.step.outputs.size() > 1 && !are_few(emitter.output(0)) ? emitter.output(1).as<float>() : nullptr;
}

float* slots_for_bounds(const Emitter& emitter, double parts) {
  return parts <= kBoundSlots ? bounds_of(emitter) : nullptr;
}

void emit_bounds(Emitter& emitter) {
  float* const bounds = bounds_of(emitter);
  if (bounds == nullptr) return;
  const Floats result = floats_of(emitter.output(0));
  emitter.launch(kModule, Kernel::find_ranges, range_shape(result, emitter.limits()), RangeArguments{result, bounds});
}

void leave_bounds_for_quantising(Program& program) {
  const auto is_norm = [](const Step& step) { return std::holds_alternative<ir::Normalise>(step.op); };
  std::unordered_map<int, Step*> makers;  // by the buffer that is all theirs
  for (Step& step : program.steps) {
    if (is_norm(step) || step.form == &kIntegersForm || std::holds_alternative<ir::Attention>(step.op)) {
      const Access& y = step.outputs[0];
      const Buffer& made = program.buffers[y.buffer];
      const bool is_plain = is_norm(step) || is_dense(permuted(y, order_of(y, *program.sizes)), *program.sizes);
      if (made.whole < 0 && !made.fixed && y.dims.back().least() > 0 && is_plain) makers[y.buffer] = &step;
    }
    if (step.form != &kDynamicForm || !step.inputs[0].whole || !makers.contains(step.inputs[0].buffer)) continue;
    Step& maker = *makers.at(step.inputs[0].buffer);
    if (maker.outputs.size() == 1) {
      const std::span dims(maker.outputs[0].dims);
      const Dim count = 2 * (is_norm(maker) ? product(dims.first(3)) : ir::minimum(product(dims), 1) * kBoundSlots);
      maker.outputs.push_back({static_cast<int>(program.buffers.size()), Type::kFloat, 0, {count}, {1}});
      program.buffers.push_back({.type = Type::kFloat, .count = count});
    }
    step.inputs.push_back(maker.outputs[1]);
  }
}

void let_products_quantise(Program& program) {
  std::vector<std::vector<Step*>> readers(program.buffers.size());
  for (Step& step : program.steps) step.for_each_read([&](const Access& x) { readers[x.buffer].push_back(&step); });
  for (Step& step : program.steps) {
    if (step.form != &kDynamicForm) continue;
    const auto takes_all = [&](const Step* product) {
      if (product->form != &kIntegersForm && product->form != &kExactSumsForm) return false;
      const auto is = [&](Linear::Input input, int output) {
        return product->inputs[input].buffer == step.outputs[output].buffer && product->inputs[input].offset == 0;
      };
      const bool is_scaled = static_cast<bool>(product->inputs[Linear::kInputScale]);
      int reads = 0;
      product->for_each_read(
          [&](const Access& x) { reads += std::ranges::count(step.outputs, x.buffer, &Access::buffer); });
      return is(Linear::kRows, 0) && is(Linear::kInputZero, 2) && (!is_scaled || is(Linear::kInputScale, 1)) &&
             reads == (is_scaled ? 3 : 2);
    };
    const auto is_theirs = [&](const Access& y) {
      const Buffer& buffer = program.buffers[y.buffer];
      return buffer.home == Buffer::Home::kScratch && !buffer.fixed &&
             std::ranges::all_of(readers[y.buffer], takes_all);
    };
    if (!std::ranges::all_of(step.outputs, is_theirs)) continue;
    step.form = &kOnlyForProductsForm;
    for (Step* product : readers[step.outputs[0].buffer]) product->inputs.push_back(step.inputs[0]);
  }
}

void lower(Lowering& to, const Node& node, const ir::DynamicQuantise& op) {
  const Access x = to.read(node.inputs[0]);
  // The levels lie as the input does.
  const Axes order = order_of(x, to.sizes());
  const Ref y = node.outputs[0];
  const Access levels = to.allocate(y.type(), y.dims(), order, false, y->fixed ? std::optional(y->key) : std::nullopt);
  to.define(y, levels);
  to.add({&kDynamicForm,
          op,
          {to.as_dense(permuted(x, order))},
          {levels, to.place_densely(node.outputs[1]), to.place_densely(node.outputs[2])}});
}

}  // namespace iw::engine
