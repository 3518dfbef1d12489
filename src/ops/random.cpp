#include <array>

#include "ops/call.hpp"

namespace iw::ops {
namespace {

using kernels::Sequence;

Ref draw(const Call& call, Sequence sequence, Dims dims) {
  const onnx::Attribute* const seed = call.find("seed");
  Generate op{sequence, 0, static_cast<u64>(call.graph.origin), seed != nullptr};
  if (seed != nullptr) op.seed = seed->reals.empty() ? call.integer("seed") : kernels::scalar_of(seed->reals.front());
  return call.graph.add(op, {}, Type::kFloat, std::move(dims));
}

template <Sequence kSequence, bool kLike>
Results random(const Call& call) {
  const std::vector<i64> shape = call.integers("shape");
  const Ref unit = draw(call, kSequence, kLike ? call.input(0).dims() : Dims(shape.begin(), shape.end()));
  const double low = call.real("low", 0);
  const Ref numbers = kSequence == Sequence::kNormal ? unit * call.real("scale", 1) + call.real("mean", 0)
                                                     : unit * (call.real("high", 1) - low) + low;
  return cast(numbers, call.type("dtype", kLike ? call.input(0).type() : Type::kFloat));
}

Results bernoulli(const Call& call) {
  const Ref chance = call.input(0);
  return cast(map(Opcode::kLess, draw(call, Sequence::kUniform, chance.dims()), cast(chance, Type::kFloat)),
              call.type("dtype", chance.type()));
}

Results multinomial(const Call& call) {
  const Ref chances = normalise(kernels::RowNorm::kSoftmax, cast(call.input(0, 2, 2), Type::kFloat), 1);
  call.graph.require(less(0, chances.dim(1)), "it has no classes");
  const Ref bounds = unsqueeze(call.graph.add(Scan{}, {chances}, Type::kFloat, chances.dims()), 1);
  const Ref drawn = draw(call, Sequence::kUniform, {chances.dim(0), call.count("sample_size", 1), 1}) *
                    slice(bounds, 2, chances.dim(1) - 1, 1);
  const Ref passed = cast(map(Opcode::kLessOrEqual, slice(bounds, 2, 0, chances.dim(1) - 1), drawn), Type::kInt32);
  return cast(pick(reduce(kernels::Reduction::kSum, passed, {2}), 2, 0), call.type("dtype", Type::kInt32));
}

Results dropout(const Call& call) {
  const Ref x = call.input(0);
  if (!call.has_input(2) || !call.graph.sizes->assume(call.host_scalar(2, Type::kBool), false)) {
    return {x, filled(call.graph, call.opset < 10 ? x.type() : Type::kBool, 1, x.dims())};
  }
  const Ref ratio =
      call.has_input(1) ? with_dims(cast(call.input(1), Type::kFloat), {}) : scalar(call.graph, Type::kFloat, 0.5);
  const Ref kept = map(Opcode::kLessOrEqual, ratio, draw(call, Sequence::kUniform, x.dims()));
  return {where(kept, x / cast(scalar(ratio, 1) - ratio, x.type()), scalar(x, 0)), kept};
}

constexpr auto kOperators = std::to_array<Operator>({
    {"RandomUniform", random<Sequence::kUniform, false>},
    {"RandomUniformLike", random<Sequence::kUniform, true>},
    {"RandomNormal", random<Sequence::kNormal, false>},
    {"RandomNormalLike", random<Sequence::kNormal, true>},
    {"Bernoulli", bernoulli},
    {"Multinomial", multinomial},
    {"Dropout", dropout, 0b100},
});

}  // namespace

Family random_operators() {
  return kOperators;
}

}  // namespace iw::ops
