#include <algorithm>
#include <array>
#include <functional>

#include "ops/heads.hpp"

namespace iw::ops {
namespace {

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

const char* rotary_obstacle(const onnx::Node& node) {
  return is_set(node, "is_packed_batching") ? "the engine lacks its packed batches" : nullptr;
}

constexpr auto kOperators = std::to_array<Operator>({
    {"RotaryEmbedding", standard_rotary},
    {"com.microsoft::RotaryEmbedding", microsoft_rotary, 0, rotary_obstacle},
});

}  // namespace

Family rotary_operators() {
  return kOperators;
}

}  // namespace iw::ops
