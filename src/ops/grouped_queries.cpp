#include <array>
#include <cmath>

#include "ops/heads.hpp"

namespace iw::ops {
namespace {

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

const char* group_query_obstacle(const onnx::Node& node) {
  return has_any(node.inputs, 11) || has_any(node.outputs, 3) || is_set(node, "smooth_softmax") ||
                 is_set(node, "sliding_window_cache")
             ? "the engine lacks its sinks, its norms, its quantised and rolling caches, and its output of scores"
             : nullptr;
}

constexpr auto kOperators = std::to_array<Operator>({
    {"com.microsoft::GroupQueryAttention", group_query_attention, 1U << 6, group_query_obstacle},
});

}  // namespace

Family grouped_query_operators() {
  return kOperators;
}

}  // namespace iw::ops
