#include <array>
#include <numbers>

#include "ops/call.hpp"

namespace iw::ops {
namespace {

Ref as_complex(Ref x) {
  const i64 parts = x.graph().sizes->fix(x.dim(-1));
  if (parts != 1 && parts != 2) invalid("its last dimension is {}, and must be 1 or 2", parts);
  return pad_axis(cast(as_kernel_real(x), Type::kFloat), x.rank() - 1, 0, 2 - parts);
}

Ref resized(Ref x, int axis, Dim length) {
  return pad_axis(x, axis, 0, length - x.dim(axis));
}

/// Along the last axis but one.
Ref transform(Ref x, bool inverse, bool one_sided) {
  const Ref whole = x.graph().add(Fourier{inverse}, {x}, Type::kFloat, x.dims());
  x.graph().require(less(0, x.dim(-2)), "its length must be above zero");
  return one_sided ? slice(whole, x.rank() - 2, 0, quotient(x.dim(-2), 2) + 1) : whole;
}

Results fourier(const Call& call) {
  const int rank = call.input(0, 2).rank();
  const i64 given =
      call.has_input(2) ? call.graph.sizes->fix(call.host_scalar(2)) : call.integer("axis", call.opset < 20 ? 1 : -2);
  const int axis = checked_axis(given, rank);
  const int along = rank - 2;
  if (axis > along) invalid("it cannot transform along the complex parts");
  Ref x = move_axis(as_complex(call.input(0)), axis, along);
  const bool to_real = call.flag("inverse") && call.flag("onesided");
  const Dim length = call.has_input(1) ? call.host_scalar(1) : to_real ? 2 * (x.dim(along) - 1) : x.dim(along);
  if (to_real) {
    const Dim half = quotient(length, 2) + 1;
    x = resized(x, along, half);
    const Ref conjugate = concat({unsqueeze(scalar(x, 1), 0), unsqueeze(scalar(x, -1), 0)}, 0);
    call.graph.require(less(0, length), "its length must be above zero");
    x = concat({x, reverse(slice(x, along, 1, length - half), along) * conjugate}, along);
  }
  x = transform(resized(x, along, length), call.flag("inverse"), call.flag("onesided") && !to_real);
  return cast(move_axis(to_real ? slice(x, rank - 1, 0, 1) : x, along, axis), call.input(0).type());
}

Results short_time_fourier(const Call& call) {
  const Ref given = call.input(0, 2, 3);
  const Ref signal = given.rank() == 2 ? unsqueeze(given, 2) : given;
  const Dim step = call.host_scalar(1);
  const Dim length = call.has_input(3)   ? call.host_scalar(3)
                     : call.has_input(2) ? call.input(2, 1, 1).dim(0)
                                         : signal.dim(1);
  call.graph.require(less(0, step) * at_most(length, signal.dim(1)), "frames of {} every {} do not fit {}",
                     {{length}, {step}, signal.dims()});
  const Ref starts = indices(call.graph, quotient(signal.dim(1) - length, step) + 1, 1) * integer(call.graph, step);
  Ref frames = widen(gather(signal, starts + indices(call.graph, length), 1));
  if (call.has_input(2)) frames = frames * unsqueeze(widen(with_dims(call.input(2), {length})), 1);
  return cast(transform(as_complex(frames), false, call.flag("onesided", true)), given.type());
}

Ref cosine_window(const Call& call, double first, double second, double third) {
  const Dim size = call.host_scalar(0);
  const auto real = [](Ref x) { return cast(x, Type::kDouble); };
  const Ref angle = real(indices(call.graph, size)) * (2 * std::numbers::pi) /
                    real(integer(call.graph, call.flag("periodic", true) ? size : size - 1));
  return cast(map(Opcode::kCos, angle) * -second + map(Opcode::kCos, angle * 2.0) * third + first,
              call.type("output_datatype", Type::kFloat));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"DFT", fourier, 0b110},
    {"STFT", short_time_fourier, 0b1010},
    {"HannWindow", [](const Call& call) -> Results { return cosine_window(call, 0.5, 0.5, 0); }, 0b1},
    {"HammingWindow", [](const Call& call) -> Results { return cosine_window(call, 25.0 / 46, 21.0 / 46, 0); }, 0b1},
    {"BlackmanWindow", [](const Call& call) -> Results { return cosine_window(call, 0.42, 0.5, 0.08); }, 0b1},
});

}  // namespace

Family signal_operators() {
  return kOperators;
}

}  // namespace iw::ops
