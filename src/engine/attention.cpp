#include <bit>
#include <cmath>
#include <limits>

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
              .length = counted(static_cast<double>(x.dims[last])),
              .type = x.type};
  counted(static_cast<double>(std::abs(heads.step)));
  i64 bits = heads.row_stride | heads.length;
  for (int axis = 0; axis < last - 1; ++axis) bits |= heads.strides[kHeadAxes - (last - 1) + axis] = x.strides[axis];
  const auto lies_in = [&](int elements) {
    return heads.step == 1 && bits % elements == 0 &&
           reinterpret_cast<std::uintptr_t>(x.data) % (elements * bytes_of(x.type)) == 0;
  };
  heads.in_pairs = lies_in(2);
  heads.in_chunks = lies_in(chunk_elements(x.type));
  return heads;
}

/// How the work is shared out, for heads of `row_bytes`.
struct Division {
  u32 team_threads = 32;
  u32 teams = 1;
  u32 splits = 1;
  u32 tiles = 0;  // of keys, for each team
  u32 team_bytes = 0;
};

/// A decoder's few queries leave time for all of fp32's bits.
bool is_fine(const AttentionArguments& a) {
  return a.queries.type == Type::kFloat && a.queries.rows <= kFineQueries;
}

u32 partial_bytes(u32 head, u32 threads) {
  return (1 + head / 8) * threads * kChunkBytes;
}

/// Microseconds on an H200, roughly.
double estimate(const Division& d, const AttentionArguments& a, double heads, u32 resident_threads, const Limits& gpu) {
  const double blocks = heads * divide_up(a.queries.rows, d.team_threads / 2) * d.splits;
  const double turns = std::ceil(blocks / gpu.multiprocessors);
  const u32 together =
      std::min(resident_threads / (d.teams * d.team_threads), blocks_with_room(d.teams * d.team_bytes, gpu));
  const double warps = d.team_threads / 32.0;
  const double latency = std::ceil(turns / together) * (1.4 + d.tiles * (1.16 + 0.35 / warps));
  const double work = turns * d.teams * (d.tiles + 1.3) * (0.1 * warps + 0.11);
  return std::hypot(latency, work) + 0.04 * d.teams * warps + (d.teams > 1 ? 0.15 * d.teams : 0) +
         (d.splits > 1 ? 1.7 + 0.22 * d.splits : 0);
}

Division divide_work(const AttentionArguments& a, double heads, u32 head, bool biased, const Limits& gpu) {
  const u32 row_bytes = head * bytes_of(a.queries.type);
  const u32 keys = tile_keys(static_cast<int>(row_bytes));
  const u32 tiles = std::max(divide_up(a.keys.rows, keys), 1U);
  const u32 resident_threads = head > 64 || is_fine(a) ? 256 : head == 64 && biased ? 384 : 512;  // by registers
  Division best;
  double least = std::numeric_limits<double>::infinity();
  for (Division d; d.team_threads <= 128; d.team_threads *= 2) {
    for (d.teams = 1; d.teams * d.team_threads <= 256; ++d.teams) {
      for (d.splits = 1; d.splits <= 16; d.splits *= 2) {
        d.tiles = divide_up(tiles, d.teams * d.splits);
        const u32 rows = 2 * keys + std::max(d.tiles > 1 ? 2 * keys : 0, d.team_threads / 2);
        d.team_bytes =
            std::max(rows * (row_bytes + kChunkBytes), d.teams > 1 ? partial_bytes(head, d.team_threads) : 0);
        if (d.teams * d.team_bytes > gpu.shared_memory_cap || (d.splits * d.teams - 1) * d.tiles >= tiles) continue;
        const double time = estimate(d, a, heads, resident_threads, gpu);
        if (time < least) best = d;
        least = std::min(least, time);
      }
    }
  }
  return best;
}

void emit_attention(Emitter& emitter) {
  const auto& op = emitter.op<ir::Attention>();
  const Tensor y = emitter.output();
  AttentionArguments a{.queries = heads_of(emitter.input(0)),
                       .keys = heads_of(emitter.input(1)),
                       .values = heads_of(emitter.input(2)),
                       .output = heads_of(y),
                       .biases = {heads_of(emitter.input(3)), heads_of(emitter.input(5))},
                       .mask = heads_of(emitter.input(4)),
                       .keeps_where_set = op.keeps_where_set,
                       .zeroes_nan = op.zeroes_nan,
                       .scale = op.scale,
                       .fill = op.fill};
  const bool has_more = a.biases[0].data != nullptr || a.biases[1].data != nullptr || a.mask.data != nullptr;
  const bool biased = is_fine(a) || has_more || !(a.scale > 1e-9F && a.scale <= 1);
  if (!biased) a.exponent *= std::exchange(a.scale, 1.0F);
  double heads = 1;
  for (int axis = 0; axis < y.rank - 2; ++axis) {
    heads = counted(heads * static_cast<double>(y.dims[axis]));
    a.heads[kHeadAxes - (y.rank - 2) + axis] = divisor(y.dims[axis]);
  }
  const u32 head = std::max(std::bit_ceil(std::max(a.queries.length, a.values.length)), 32U);
  const Division division = divide_work(a, heads, head, biased, emitter.limits());
  a.teams = division.teams;
  a.team_threads = division.team_threads;
  a.team_bytes = division.team_bytes;
  a.splits = division.splits;
  a.split_keys = division.tiles * tile_keys(static_cast<int>(head) * bytes_of(y.type));
  a.tiles = divisor(divide_up(a.queries.rows, a.team_threads / 2));
  const u32 blocks = counted(heads * a.tiles.value);
  if (a.splits > 1) {
    a.partials =
        reinterpret_cast<float*>(emitter.workspace(u64{blocks} * a.splits * partial_bytes(head, a.team_threads)));
  }
  emitter.count_flops(2.0 * heads * a.queries.rows * a.keys.rows * (a.queries.length + a.values.length));
  const int width = std::countr_zero(head / 32);
  const auto kernel = is_fine(a) ? variant(Kernel::fine_attention_32_tf32, width)
                                 : variant(y.type == Type::kHalf ? Kernel::attention_32_f16 : Kernel::attention_32_tf32,
                                           2 * width + (biased ? 1 : 0));
  u32 shared_bytes = a.teams * a.team_bytes;
  if (emitter.limits().compute_capability >= 90)
    shared_bytes = std::max(shared_bytes, spreading_bytes(i64{blocks} * a.splits, emitter.limits()));
  a.bounds = slots_for_bounds(emitter, heads * divide_up(a.queries.rows, 16U));
  emitter.launch(kModule, kernel, {{blocks, a.splits}, {a.teams * a.team_threads}, shared_bytes}, a);
  a.joins = a.splits > 1;
  if (a.joins) emitter.launch(kModule, kernel, {{blocks}, {a.team_threads}}, a);
  if (a.bounds == nullptr) emit_bounds(emitter);
}

constexpr Form kAttentionForm{"attention", &kModule, emit_attention};

/// A bias or a mask, with each row contiguous. A copy leaves out the axes that it is spread along.
Access with_contiguous_rows(Lowering& to, Access x) {
  if (!x || x.strides.back() == 1 || x.dims.back() == 1) return x;
  const Dims dims = x.dims;
  for (int axis = 0; axis + 1 < x.rank(); ++axis) {
    if (x.strides[axis] == 0) x.dims[axis] = ir::minimum(dims[axis], 1);
  }
  Access made = to.as_dense(x);
  for (int axis = 0; axis + 1 < x.rank(); ++axis) {
    if (x.strides[axis] == 0) made.strides[axis] = 0;
  }
  made.dims = dims;
  made.whole = false;
  return made;
}

}  // namespace

void lower(Lowering& to, const Node& node, const ir::Attention& op) {
  Step step{&kAttentionForm, op};
  for (const Ref input : node.inputs) step.inputs.push_back(to.read(input));
  for (Access& beside : std::span(step.inputs).subspan(3)) beside = with_contiguous_rows(to, beside);
  // The heads lie as the queries' do, which is side by side where a projection left them.
  step.outputs = {to.place(node.outputs[0], order_of_rows(step.inputs[0], to.sizes()))};
  to.add(std::move(step));
}

}  // namespace iw::engine
