// Attention operators are spelt out here as exporters spell them, and the same pass then fuses both.

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>
#include <functional>

#include "ops/levels.hpp"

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

/// Has [batch][head][position][size] as [batch][group][head][position][size], where a group shares a head of `keys`.
Ref grouped(Ref x, Ref keys) {
  const i64 heads = x.graph().sizes->fix(x.dim(1));
  const i64 groups = x.graph().sizes->fix(keys.dim(1));
  if (groups == 0 || heads % groups != 0) invalid("{} heads cannot share {} heads of keys", heads, groups);
  return regroup(x, 1, 2, {groups, heads / groups});
}

Ref grouped_scores(const Call& call, Ref queries, Ref keys) {
  return merge_axes(scaled_scores(call, grouped(queries, keys), unsqueeze(keys, 2)), 1, 3);
}

Ref grouped_sums(Ref weights, Ref values) {
  return merge_axes(matmul(grouped(cast(weights, values.type()), values), unsqueeze(values, 2)), 1, 3);
}

Ref capped(Ref scores, double cap) {
  return map(Opcode::kTanh, scores * (1 / cap)) * cap;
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
                             call.has_input(4) ? call.input(4, 5, 5) : Ref(), call.optional(5));
}

Results quantised_attention(const Call& call) {
  const Ref all = product_of_levels(call.input(0, 3, 3), call.optional(6), call.input(1, 2, 2), call.optional(7),
                                    scale_of(call, 3, 1) * scale_of(call, 4));
  return projected_attention(call, cast(all, call.input(2).type()), call.optional(5),
                             call.has_input(8) ? call.input(8, 5, 5) : Ref(), {});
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

/// Turns the start of each head by the angles whose cosines and sines are [batch][position][pair].
Ref rotated(Ref x, Ref cosines, Ref sines, Dim length, bool interleaved) {
  const Dim half = quotient(length, 2);
  x.graph().require(equal(2 * half, length) * at_most(length, x.dim(3)), "it cannot rotate {} elements of {}",
                    {{length}, x.dims()});
  // Pairs lie along an axis of their own, so that the rotation is element-wise.
  const int axis = interleaved ? 4 : 3;
  const auto table = [&](Ref rows) {
    if (rows.rank() != 3) invalid("its positions or tables have the wrong rank");
    x.graph().require(at_most(half, rows.dim(2)), "its tables of {} are too narrow", {rows.dims()});
    return unsqueeze(unsqueeze(slice(rows, 2, 0, half), 1), axis);
  };
  const Ref pairs = regroup(slice(x, 3, 0, length), 3, 4, interleaved ? Dims{half, 2} : Dims{2, half});
  const Ref signs =
      reshape(concat({unsqueeze(scalar(x, -1), 0), unsqueeze(scalar(x, 1), 0)}, 0), interleaved ? Dims{2} : Dims{2, 1});
  const Ref turned = pairs * broadcast_to(table(cosines), pairs.dims()) +
                     reverse(pairs, axis) * broadcast_to(table(sines) * signs, pairs.dims());
  return concat({merge_axes(turned, 3, 5), slice(x, 3, length, x.dim(3) - length)}, 3);
}

/// `heads` splits an input of rank 3.
Ref rotary_embedding(const Call& call, Ref cosines, Ref sines, const std::function<Dim()>& heads) {
  const Ref given = call.input(0, 3, 4);
  const Ref x = given.rank() == 3 ? split_heads(given, heads()) : given;
  const Dim length = call.integer("rotary_embedding_dim", 0) != 0 ? call.count("rotary_embedding_dim") : x.dim(3);
  const Ref y = rotated(x, cosines, sines, length, call.flag("interleaved"));
  return given.rank() == 3 ? join_heads(y) : y;
}

Results standard_rotary(const Call& call) {
  const auto rows = [&](std::size_t index) {
    return call.has_input(3) ? gather(call.input(index, 2, 2), call.index_input(3), 0) : call.input(index);
  };
  return rotary_embedding(call, rows(1), rows(2), [&] { return call.count("num_heads"); });
}

Results microsoft_rotary(const Call& call) {
  const Ref x = call.input(0, 3, 4);
  Ref positions = cast(call.index_input(1), Type::kInt64);
  if (positions.rank() < 2)  // of the first token
    positions =
        unsqueeze(indices(call.graph, x.dim(-2)) + with_dims(merge_axes(positions, 0, positions.rank()), {1}), 0);
  const auto rows = [&](std::size_t index) { return gather(call.input(index, 2, 2), positions, 0); };
  return rotary_embedding(call, rows(2), rows(3), [&]() -> Dim {
    if (call.integer("num_heads", 0) != 0) return call.count("num_heads");
    return quotient(x.dim(2), 2 * std::max<i64>(call.graph.sizes->fix(call.input(2).dim(1)), 1));
  });
}

/// `GroupQueryAttention` gives each sequence a length of its own, on the device, so its cache is no concatenation.
class RaggedCache {
 public:
  RaggedCache(const Call& call, Dim batch, Dim tokens) : graph_(call.graph), tokens_(tokens) {
    const Dim total = call.host_scalar(6);
    const Dim room = call.has_input(3) ? call.input(3, 4, 4).dim(2) : 0;
    graph_.require(at_most(tokens, total) * at_most(total, room + tokens),
                   "its total length of {} does not fit a past of {} and {} new tokens", {{total}, {room}, {tokens}});
    is_prompt_ = equal(total, tokens);
    places_ = indices(graph_, maximum(total, room), 1);
    const Ref given = cast(call.index_input(5), Type::kInt64);
    last_ = reshape(with_dims(merge_axes(given, 0, given.rank()), {batch}), {batch, 1, 1, 1});
    // A first prompt is padded at its end, and ignores the past.
    const Ref first = (last_ + integer(graph_, 1 - tokens)) * integer(graph_, 1 - is_prompt_);
    // A length that the cache cannot have is then reported, as an index out of range.
    const Dim starts = places_.dim(0) - tokens + 1;
    first_ =
        gather(indices(graph_, starts), where(is_below(first, integer(graph_, 0)), integer(graph_, starts), first), 0);
  }

  /// As [batch][token]. A first prompt counts on from the first of those that are `given`.
  [[nodiscard]] Ref positions(Ref given) const {
    const Ref tokens = indices(graph_, tokens_);
    if (!given) return merge_axes(first_ + tokens, 1, 4);
    given = with_dims(cast(given, Type::kInt64), {first_.dim(0), tokens_});
    const Ref counted = slice(slice(given, 0, 0, minimum(given.dim(0), 1)), 1, 0, minimum(tokens_, 1)) + tokens;
    return where(cast(integer(graph_, is_prompt_), Type::kBool), counted, given);
  }

  /// Each sequence's past, then its new rows, then zeros.
  [[nodiscard]] Ref extended(Ref past, Ref x) const {
    Dims dims = x.dims();
    dims[2] = places_.dim(0);
    const Ref token = places_ - first_;
    const Ref nearest = map(Opcode::kMin, map(Opcode::kMax, token, integer(graph_, 0)), integer(graph_, tokens_ - 1));
    const Ref moved = graph_.sizes->assume(equal(tokens_, 1), true)
                          ? broadcast_to(x, dims)
                          : gather_elements(x, broadcast_to(nearest, dims), 2);
    const Ref is_new = map(Opcode::kEqual, token, nearest);
    const auto fresh = [&](Dim start, Dim length) {
      return where(slice(is_new, 2, start, length), slice(moved, 2, start, length), scalar(x, 0));
    };
    if (!past) return fresh(0, dims[2]);
    const Dim room = past.dim(2);
    past = with_dims(past, {dims[0], dims[1], room, dims[3]}, "its past is {}, and should be {}");
    const Ref is_old = is_below(token, integer(graph_, 0));
    return concat({where(slice(is_old, 2, 0, room), past, fresh(0, room)), fresh(room, dims[2] - room)}, 2);
  }

  /// Whether each query sees each key. A negative `window` has no bound.
  [[nodiscard]] Ref visible(bool is_causal, i64 window) const {
    const Ref keys = merge_axes(places_, 0, 2);
    const Ref last = is_causal ? map(Opcode::kMin, first_ + indices(graph_, tokens_, 1), last_) : last_;
    const Ref reached = map(Opcode::kLessOrEqual, keys, last);
    return window < 0 ? reached : map(Opcode::kAnd, reached, is_below(last - integer(graph_, window), keys));
  }

 private:
  static Ref is_below(Ref a, Ref b) { return map(Opcode::kLess, a, b); }

  Graph& graph_;
  Dim tokens_;
  Dim is_prompt_;
  Ref places_;  // as [place][1]
  // Of each sequence, as [batch][1][1][1]: the places of its first new token, and of its last that is no padding.
  Ref first_;
  Ref last_;
};

Results group_query_attention(const Call& call) {
  const i64 heads = call.count("num_heads");
  const i64 groups = call.count("kv_num_heads");
  const Ref packed = call.has_input(1) ? Ref() : split_heads(call.input(0, 3, 3), heads + 2 * groups);
  const auto part = [&](std::size_t index, i64 first, i64 count) {
    return packed ? slice(packed, 1, first, count) : split_heads(call.alike(index, 3, 3), count);
  };
  Ref queries = part(0, 0, heads);
  const Dims own{queries.dim(0), groups, queries.dim(2), queries.dim(3)};
  Ref keys = with_dims(part(1, heads, groups), own);
  const RaggedCache cache(call, queries.dim(0), queries.dim(2));
  if (call.flag("do_rotary")) {
    const Ref positions = cache.positions(call.has_input(9) ? call.index_input(9) : Ref());
    const auto rows = [&](std::size_t index) { return gather(call.alike(index, 2, 2), positions, 0); };
    for (Ref* x : {&queries, &keys})
      *x = rotated(*x, rows(7), rows(8), 2 * call.input(7, 2, 2).dim(1), call.flag("rotary_interleaved"));
  }
  const auto past = [&](std::size_t index) { return call.has_input(3) ? call.alike(index, 4, 4) : Ref(); };
  keys = cache.extended(past(3), keys);
  const Ref values = cache.extended(past(4), with_dims(part(2, heads + groups, groups), own));

  Ref scores = grouped_scores(call, queries, keys);
  if (const double cap = call.real("softcap", 0); cap > 0) scores = capped(scores, cap);
  if (call.has_input(10)) {
    const Ref bias = call.alike(10, 4, 4);
    scores = scores + broadcast_to(pad_axis(bias, 3, 0, scores.dim(3) - bias.dim(3)), scores.dims());
  }
  const Ref visible = cache.visible(call.flag("causal", true), call.integer("local_window_size", -1));
  return {join_heads(grouped_sums(weights_of(where(visible, scores, scalar(scores, -INFINITY))), values)), keys,
          values};
}

bool has_any(const std::vector<std::string>& names, std::size_t first) {
  return first < names.size() && std::any_of(
                                     names.begin() + static_cast<i64>(first), names.end(),
                                     [](const std::string& name) { return !name.empty(); });
}

bool is_set(const onnx::Node& node, const char* name) {
  return node.find(name) != nullptr && std::ranges::count(node.find(name)->integers, 1) > 0;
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

const char* group_query_obstacle(const onnx::Node& node) {
  return has_any(node.inputs, 11) || has_any(node.outputs, 3) || is_set(node, "smooth_softmax") ||
                 is_set(node, "sliding_window_cache")
             ? "the engine lacks its sinks, its norms, its quantised and rolling caches, and its output of scores"
             : nullptr;
}

const char* rotary_obstacle(const onnx::Node& node) {
  return is_set(node, "is_packed_batching") ? "the engine lacks its packed batches" : nullptr;
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Attention", attention},
    {"RotaryEmbedding", standard_rotary},
    {"com.microsoft::Attention", real_attention, 0, projected_obstacle},
    {"com.microsoft::QAttention", quantised_attention, 0, projected_obstacle},
    {"com.microsoft::GroupQueryAttention", group_query_attention, 1U << 6, group_query_obstacle},
    {"com.microsoft::RotaryEmbedding", microsoft_rotary, 0, rotary_obstacle},
    {"com.microsoft::MultiHeadAttention", multi_head_attention, 0, multi_head_obstacle},
});

}  // namespace

Family attention_operators() {
  return kOperators;
}

}  // namespace iw::ops
