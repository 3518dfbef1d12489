// Attention operators are spelt out here as exporters spell them, and the same pass then fuses both.

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>

#include "ops/call.hpp"

namespace iw::ops {
namespace {

/// [batch][position][heads x size] as [batch][head][position][size].
Ref split_heads(Ref x, Dim heads) {
  const Dim size = quotient(x.dim(2), heads);
  x.graph().require(equal(size * heads, x.dim(2)), "{} does not split into {} heads", {x.dims(), {heads}});
  return transpose(regroup(x, 2, 3, {heads, size}), {0, 2, 1, 3});
}

Ref join_heads(Ref x) {
  return merge_axes(transpose(x, {0, 2, 1, 3}), 2, 4);
}

Ref after(Ref past, Ref x) {
  return past ? concat({past, x}, 2) : x;
}

Ref scaled_scores(const Call& call, Ref queries, Ref keys) {
  const float scale = call.real("scale", 0);
  const auto size = static_cast<double>(call.graph.sizes->fix(queries.dim(-1)));
  return matmul(queries, move_axis(keys, keys.rank() - 1, keys.rank() - 2)) *
         (scale != 0 ? scale : 1 / std::sqrt(size));
}

Ref bias_unless(Ref keeps, Type type, double hidden) {
  return where(keeps, scalar(keeps.graph(), type, 0), scalar(keeps.graph(), type, hidden));
}

/// Whether each query may see each key, when `past` keys come before the first query.
Ref causal(Ref scores, Dim past) {
  Graph& graph = scores.graph();
  return map(Opcode::kLessOrEqual, indices(graph, scores.dim(-1)),
             indices(graph, scores.dim(-2), 1) + integer(graph, past));
}

/// Whether each key is before its sequence's entry of `lengths`.
Ref before(Ref lengths, Ref scores) {
  return map(Opcode::kLess, indices(scores.graph(), scores.dim(-1)), along_channels(cast(lengths, Type::kInt64), 5));
}

Ref weights_of(Ref scores) {
  return normalise(kernels::RowNorm::kSoftmax, scores, scores.rank() - 1);
}

Results attention(const Call& call) {
  const bool packed = call.input(0, 3, 4).rank() == 3;
  const auto heads_of = [&](std::size_t index, const char* count) {
    return packed ? split_heads(call.input(index, 3, 3), call.count(count)) : call.input(index, 4, 4);
  };
  const Ref queries = heads_of(0, "q_num_heads");
  const Ref keys = after(call.optional(4), heads_of(1, "kv_num_heads"));
  const Ref values = after(call.optional(5), heads_of(2, "kv_num_heads"));
  const i64 heads = call.graph.sizes->fix(queries.dim(1));
  const i64 groups = call.graph.sizes->fix(keys.dim(1));
  if (groups == 0 || heads % groups != 0) invalid("{} heads cannot share {} heads of keys", heads, groups);
  const auto grouped = [&](Ref x) { return regroup(x, 1, 2, {groups, heads / groups}); };

  std::array<Ref, 4> stages;
  Ref scores = stages[0] = merge_axes(scaled_scores(call, grouped(queries), unsqueeze(keys, 2)), 1, 3);
  const Type type = scores.type();
  const auto add = [&](Ref bias) { scores = scores + broadcast_to(bias, scores.dims()); };
  if (call.has_input(3)) {
    const Ref given = call.input(3, 1, 4);
    const Ref mask = given.type() == Type::kBool ? bias_unless(given, type, -INFINITY) : cast(given, type);
    Dims ends(mask.rank(), 0);
    if (mask.dim(-1) != 1)
      ends.back() =
          call.graph.sizes->choose(less(mask.dim(-1), scores.dim(-1)), false, scores.dim(-1) - mask.dim(-1), 0);
    add(pad(mask, Dims(mask.rank(), 0), ends, kernels::Padding::kConstant, scalar(mask, -INFINITY)));
  }
  if (call.flag("is_causal"))
    add(bias_unless(causal(scores, call.has_input(4) ? call.input(4, 4, 4).dim(2) : 0), type, -INFINITY));
  if (call.has_input(6)) add(bias_unless(before(call.index_input(6), scores), type, -INFINITY));
  stages[1] = scores;
  if (const double cap = call.real("softcap", 0); cap > 0) {
    // What a mask hides stays hidden, as in ONNX Runtime.
    scores = where(map(Opcode::kEqual, scores, scalar(scores, -INFINITY)), scores,
                   map(Opcode::kTanh, scores * (1 / cap)) * cap);
  }
  stages[2] = scores;
  stages[3] = weights_of(scores);
  const Ref y = merge_axes(matmul(grouped(cast(stages[3], values.type())), unsqueeze(values, 2)), 1, 3);
  return {cast(packed ? join_heads(y) : y, type), keys, values,
          stages.at(checked_axis(call.integer("qk_matmul_output_mode", 0), 4))};
}

/// The scores of Microsoft's two operators, with their bias and masks.
Ref masked_scores(const Call& call, Ref queries, Ref keys, Ref mask, Ref bias) {
  Ref scores = scaled_scores(call, queries, keys);
  const Type type = scores.type();
  const double lowest = type == Type::kFloat ? -FLT_MAX : -kLargestHalf;
  const auto add = [&](Ref more) { scores = scores + broadcast_to(more, scores.dims()); };
  if (bias) add(bias);
  if (mask) {
    const Dim batch = scores.dim(0);
    Ref keeps;
    if (mask.rank() != 1) {
      keeps = map(Opcode::kLess, scalar(mask, 0), regroup(mask, 1, 1, Dims(std::max(4 - mask.rank(), 0), 1)));
    } else if (call.graph.sizes->assume_equal(batch, mask.dim(0))) {
      keeps = before(mask, scores);
    } else {  // the ends, and then the starts
      const Ref bounds = reshape(with_dims(mask, {2 * batch}), {2, batch});
      keeps = map(Opcode::kAnd, before(pick(bounds, 0, 0), scores), negation(before(pick(bounds, 0, 1), scores)));
    }
    add(bias_unless(keeps, type, std::max<double>(call.real("mask_filter_value", -10000), lowest)));
  }
  if (!call.flag("unidirectional")) return scores;
  return where(causal(scores, scores.dim(-1) - scores.dim(-2)), scores, scalar(scores, lowest));
}

Results projected_attention(const Call& call) {
  const i64 heads = call.count("num_heads");
  Ref all = matmul(call.input(0, 3, 3), call.input(1, 2, 2));
  if (call.has_input(2)) all = all + with_dims(call.input(2), {all.dim(2)});
  const std::vector<i64> given = call.integers("qkv_hidden_sizes");
  const Dims widths = given.size() == 3 ? Dims(given.begin(), given.end()) : Dims(3, quotient(all.dim(2), 3));
  call.graph.require(equal(widths[0] + widths[1] + widths[2], all.dim(2)), "cannot split {} into {}",
                     {{all.dim(2)}, widths});
  const auto part = [&](int index, Dim first) {
    const Ref own = split_heads(slice(all, 2, first, widths[index]), heads);
    if (index == 0 || !call.has_input(4)) return own;
    call.graph.require(equal(call.input(4, 5, 5).dim(0), 2), "its past is {}, and needs keys and values",
                       {call.input(4).dims()});
    return after(pick(call.input(4), 0, index - 1), own);
  };
  const Ref keys = part(1, widths[0]);
  const Ref values = part(2, widths[0] + widths[1]);
  const Ref y = matmul(weights_of(masked_scores(call, part(0, 0), keys, call.optional(3), call.optional(5))), values);
  return {join_heads(y), call.wants(1) ? concat({unsqueeze(keys, 0), unsqueeze(values, 0)}, 0) : Ref()};
}

Results multi_head_attention(const Call& call) {
  const i64 heads = call.count("num_heads");
  std::array<Ref, 3> parts{call.input(0, 3, 5), call.optional(1), call.optional(2)};
  for (int first = 0; first < 2; ++first) {  // the rest may be packed with it
    const Ref packed = parts.at(first);
    if (!packed || packed.rank() != 5) continue;
    call.graph.require(equal(packed.dim(3), 3 - first), "{} does not pack {} tensors", {packed.dims(), {3 - first}});
    for (int i = first; i < 3; ++i) parts.at(i) = merge_axes(pick(packed, 3, i - first), 2, 4);
  }
  Dim offset = 0;
  for (Ref& part : parts) {
    if (!part || (part.rank() != 3 && part.rank() != 4)) invalid("it needs queries, keys and values of rank 3 or 4");
    if (part.rank() == 4) continue;  // already projected, and split
    if (call.has_input(3)) {
      call.graph.require(at_most(offset + part.dim(2), call.input(3, 1, 1).dim(0)), "its bias of {} is too short",
                         {call.input(3).dims()});
      part = part + slice(call.input(3), 0, offset, part.dim(2));
    }
    offset = offset + part.dim(2);
    part = split_heads(part, heads);
  }
  const Ref keys = after(call.optional(6), parts[1]);
  const Ref values = after(call.optional(7), parts[2]);
  return {
      join_heads(matmul(weights_of(masked_scores(call, parts[0], keys, call.optional(4), call.optional(5))), values)),
      keys, values};
}

bool has_any(const std::vector<std::string>& names, std::size_t first) {
  return first < names.size() && std::any_of(
                                     names.begin() + static_cast<i64>(first), names.end(),
                                     [](const std::string& name) { return !name.empty(); });
}

const char* projected_obstacle(const onnx::Node& node) {
  const auto is_set = [&](const char* name) {
    return node.find(name) != nullptr && std::ranges::count(node.find(name)->integers, 1) > 0;
  };
  return is_set("do_rotary") || is_set("past_present_share_buffer")
             ? "the engine lacks its rotary and shared-cache forms"
             : nullptr;
}

const char* multi_head_obstacle(const onnx::Node& node) {
  return has_any(node.inputs, 8) || has_any(node.outputs, 3)
             ? "the engine lacks its shared cache and its output of scores"
             : nullptr;
}

Results rotary_embedding(const Call& call) {
  const Ref given = call.input(0, 3, 4);
  const Ref x = given.rank() == 3 ? split_heads(given, call.count("num_heads")) : given;
  const Dim length = call.integer("rotary_embedding_dim", 0) != 0 ? call.count("rotary_embedding_dim") : x.dim(3);
  const Dim half = quotient(length, 2);
  call.graph.require(equal(2 * half, length) * at_most(length, x.dim(3)), "it cannot rotate {} elements of {}",
                     {{length}, x.dims()});
  const auto table = [&](std::size_t index) {
    const Ref rows = call.has_input(3) ? gather(call.input(index, 2, 2), call.index_input(3), 0) : call.input(index);
    if (rows.rank() != 3) invalid("its positions or tables have the wrong rank");
    call.graph.require(at_most(half, rows.dim(2)), "its tables of {} are too narrow", {call.input(index).dims()});
    return unsqueeze(slice(rows, 2, 0, half), 1);
  };
  // Pairs lie along an axis of their own, so that the rotation is element-wise.
  const bool interleaved = call.flag("interleaved");
  const int axis = interleaved ? 4 : 3;
  const Ref pairs = regroup(slice(x, 3, 0, length), 3, 4, interleaved ? Dims{half, 2} : Dims{2, half});
  const Ref signs =
      reshape(concat({unsqueeze(scalar(x, -1), 0), unsqueeze(scalar(x, 1), 0)}, 0), interleaved ? Dims{2} : Dims{2, 1});
  const Ref turned = pairs * broadcast_to(unsqueeze(table(1), axis), pairs.dims()) +
                     reverse(pairs, axis) * broadcast_to(unsqueeze(table(2), axis) * signs, pairs.dims());
  const Ref y = concat({merge_axes(turned, 3, 5), slice(x, 3, length, x.dim(3) - length)}, 3);
  return given.rank() == 3 ? join_heads(y) : y;
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Attention", attention},
    {"RotaryEmbedding", rotary_embedding},
    {"com.microsoft::Attention", projected_attention, 0, projected_obstacle},
    {"com.microsoft::MultiHeadAttention", multi_head_attention, 0, multi_head_obstacle},
});

}  // namespace

Family attention_operators() {
  return kOperators;
}

}  // namespace iw::ops
