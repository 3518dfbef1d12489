#include <bit>

#include "engine/emitter.hpp"
#include "engine/lowering.hpp"
#include "kernels/attention/arguments.hpp"
#include "kernels/attention/list.hpp"

namespace iw::engine {
namespace {

using namespace kernels;  // NOLINT(google-build-using-namespace)

IW_MODULE(attention, IW_ATTENTION_KERNELS, true);

Heads heads_of(const Tensor& x) {
  if (x.rank == 0) return {};
  const int last = x.rank - 1;
  Heads heads{.data = x.data,
              .row_stride = x.strides[last - 1],
              .step = x.strides[last],
              .rows = counted(static_cast<double>(x.dims[last - 1])),
              .length = counted(static_cast<double>(x.dims[last]))};
  counted(static_cast<double>(std::abs(heads.step)));
  i64 bits = heads.row_stride | heads.length;
  for (int axis = 0; axis < last - 1; ++axis) bits |= heads.strides[kHeadAxes - (last - 1) + axis] = x.strides[axis];
  heads.in_chunks = heads.step == 1 && bits % chunk_elements(x.type) == 0 &&
                    reinterpret_cast<std::uintptr_t>(x.data) % kChunkBytes == 0;
  heads.in_words =
      x.type == Type::kFloat || (heads.step == 1 && bits % 2 == 0 && reinterpret_cast<std::uintptr_t>(x.data) % 4 == 0);
  return heads;
}

/// A block waits for each of its tiles in turn, so a multiprocessor needs several blocks to be busy.
void split_keys(AttentionArguments& a, u32 blocks, u32 keys_in_tile, const Limits& gpu) {
  constexpr u32 kFewestTiles = 6;  // to pay for the second launch
  const u32 tiles = std::max(divide_up(a.keys.rows, keys_in_tile), 1U);
  const u32 wanted =
      tiles < kFewestTiles ? 1 : std::clamp(3 * gpu.multiprocessors / blocks, 1U, std::min(tiles / 2, 8U));
  const u32 each = divide_up(tiles, wanted);
  a.split_keys = each * keys_in_tile;
  a.splits = divide_up(tiles, each);
}

void emit_attention(Emitter& emitter) {
  const auto& op = emitter.op<ir::Attention>();
  const Tensor y = emitter.output();
  AttentionArguments a{.queries = heads_of(emitter.input(0)),
                       .keys = heads_of(emitter.input(1)),
                       .values = heads_of(emitter.input(2)),
                       .output = heads_of(y),
                       .bias = heads_of(emitter.input(3)),
                       .mask = heads_of(emitter.input(4)),
                       .bias_type = emitter.step.inputs[3].type,
                       .keeps_where_set = op.keeps_where_set,
                       .zeroes_nan = op.zeroes_nan,
                       .scale = op.scale,
                       .fill = op.fill};
  const u32 head = std::max(std::bit_ceil(std::max(a.queries.length, a.values.length)), 32U);
  const int row_bytes = static_cast<int>(head) * bytes_of(y.type);
  const auto shared_bytes = [&](int queries) {
    return static_cast<u32>((2 * tile_keys(row_bytes) + std::max(2 * tile_keys(row_bytes), queries)) *
                            (row_bytes + kChunkBytes));
  };
  const int queries = shared_bytes(64) <= emitter.limits().shared_memory_cap ? 64 : 32;
  a.tiles = divisor(divide_up<i64>(a.queries.rows, queries));
  double blocks = a.tiles.value;
  for (int axis = 0; axis < y.rank - 2; ++axis) {
    blocks = counted(blocks * static_cast<double>(y.dims[axis]));
    a.heads[kHeadAxes - (y.rank - 2) + axis] = divisor(y.dims[axis]);
  }
  emitter.count_flops(2.0 * blocks / a.tiles.value * a.queries.rows * a.keys.rows *
                      (a.queries.length + a.values.length));
  const auto kernel = variant(y.type == Type::kHalf ? Kernel::attention_32_f16 : Kernel::attention_32_tf32,
                              std::countr_zero(head / 32));
  const auto threads = static_cast<u32>(2 * queries);
  split_keys(a, static_cast<u32>(blocks), tile_keys(row_bytes), emitter.limits());
  if (a.splits > 1) {
    a.partials = reinterpret_cast<float*>(
        emitter.workspace(static_cast<u64>(blocks) * a.splits * (1 + head / 8) * threads * kChunkBytes));
  }
  emitter.launch(kModule, kernel, {{static_cast<u32>(blocks), a.splits}, {threads}, shared_bytes(queries)}, a);
  a.joins = a.splits > 1;
  if (a.joins) emitter.launch(kModule, kernel, {{static_cast<u32>(blocks)}, {threads}}, a);
}

constexpr Form kAttentionForm{"attention", &kModule, emit_attention};

}  // namespace

void lower(Lowering& to, const Node& node, const ir::Attention& op) {
  Step step{&kAttentionForm, op};
  for (const Ref input : node.inputs) step.inputs.push_back(to.read(input));
  // The heads lie as the queries' do, which is side by side where a projection left them.
  step.outputs = {to.place(node.outputs[0], order_of_rows(step.inputs[0], to.sizes()))};
  to.add(std::move(step));
}

}  // namespace iw::engine
