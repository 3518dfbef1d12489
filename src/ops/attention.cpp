// Attention operators are spelt out here as exporters spell them, and the same pass then fuses both.

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>

#include "ops/heads.hpp"
#include "ops/levels.hpp"

namespace iw::ops {
namespace {

Ref after(Ref past, Ref x) {
  return past ? concat({past, x}, 2) : x;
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

Results attention(const Call& call) {
  const bool packed = call.input(0, 3, 4).rank() == 3;
  const auto heads_of = [&](std::size_t index, const char* count) {
    return packed ? split_heads(call.input(index, 3, 3), call.count(count)) : call.input(index, 4, 4);
  };
  const Ref queries = heads_of(0, "q_num_heads");
  const Ref keys = after(call.optional(4), heads_of(1, "kv_num_heads"));
  const Ref values = after(call.optional(5), heads_of(2, "kv_num_heads"));

  std::array<Ref, 4> stages;
  Ref scores = stages[0] = grouped_scores(call, queries, keys);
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
    scores = where(map(Opcode::kEqual, scores, scalar(scores, -INFINITY)), scores, capped(scores, cap));
  }
  stages[2] = scores;
  stages[3] = weights_of(scores);
  const Ref y = grouped_sums(stages[3], values);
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
    if (mask.rank() == 0) invalid("its mask is a scalar");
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

/// `all` is the product that holds the queries, keys and values, before its bias.
Results projected_attention(const Call& call, Ref all, Ref mask, Ref past, Ref bias) {
  const i64 heads = call.count("num_heads");
  if (call.has_input(2)) all = all + with_dims(call.input(2), {all.dim(2)});
  const std::vector<i64> given = call.integers("qkv_hidden_sizes");
  const Dims widths = given.size() == 3 ? Dims(given.begin(), given.end()) : Dims(3, quotient(all.dim(2), 3));
  call.graph.require(equal(widths[0] + widths[1] + widths[2], all.dim(2)), "cannot split {} into {}",
                     {{all.dim(2)}, widths});
  const auto part = [&](int index, Dim first) {
    const Ref own = split_heads(slice(all, 2, first, widths[index]), heads);
    if (index == 0 || !past) return own;
    call.graph.require(equal(past.dim(0), 2), "its past is {}, and needs keys and values", {past.dims()});
    return after(pick(past, 0, index - 1), own);
  };
  const Ref keys = part(1, widths[0]);
  const Ref values = part(2, widths[0] + widths[1]);
  const Ref y = matmul(weights_of(masked_scores(call, part(0, 0), keys, mask, bias)), values);
  return {join_heads(y), call.wants(1) ? concat({unsqueeze(keys, 0), unsqueeze(values, 0)}, 0) : Ref()};
}

Results real_attention(const Call& call) {
  return projected_attention(call, matmul(call.input(0, 3, 3), call.input(1, 2, 2)), call.optional(3),
                             call.optional(4, 5), call.optional(5));
}

Results quantised_attention(const Call& call) {
  const Ref all = product_of_levels(call.input(0, 3, 3), call.optional(6), call.input(1, 2, 2), call.optional(7),
                                    scale_of(call, 3, 1) * scale_of(call, 4));
  return projected_attention(call, cast(all, call.input(2).type()), call.optional(5), call.optional(8, 5), {});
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

const char* projected_obstacle(const onnx::Node& node) {
  return is_set(node, "do_rotary") || is_set(node, "past_present_share_buffer")
             ? "the engine lacks its rotary and shared-cache forms"
             : nullptr;
}

const char* multi_head_obstacle(const onnx::Node& node) {
  return has_any(node.inputs, 8) || has_any(node.outputs, 3)
             ? "the engine lacks its shared cache and its output of scores"
             : nullptr;
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Attention", attention},
    {"com.microsoft::Attention", real_attention, 0, projected_obstacle},
    {"com.microsoft::QAttention", quantised_attention, 0, projected_obstacle},
    {"com.microsoft::MultiHeadAttention", multi_head_attention, 0, multi_head_obstacle},
});

}  // namespace

Family attention_operators() {
  return kOperators;
}

}  // namespace iw::ops
