// A concatenation of a few channels, written at once as the pixels that a convolution reads.

#include "engine/emitter.hpp"
#include "engine/lowering.hpp"
#include "kernels/interleave/list.hpp"
#include "passes/passes.hpp"

namespace iw::engine {
namespace {

using namespace kernels;  // NOLINT(google-build-using-namespace)

IW_MODULE(interleave, IW_INTERLEAVE_KERNELS, false);

Plane plane_of(const Tensor& x, i64 channel) {
  const i64 bytes = bytes_of(x.type);
  counted(static_cast<double>(std::abs(x.strides[2]) * bytes));
  return {x.as<char>() + channel * x.strides[3] * bytes, x.strides[0] * bytes, x.strides[1] * bytes,
          static_cast<int>(x.strides[2] * bytes), x.type == Type::kHalf};
}

void emit_interleaving(Emitter& emitter) {
  const Tensor y = emitter.output();
  InterleaveArguments a{.output = plane_of(y, 0),
                        .chunks = static_cast<u32>(divide_up<i64>(y.dims[3], chunk_elements(y.type))),
                        .pixels = counted(static_cast<double>(y.dims[0] * y.dims[1] * y.dims[2])),
                        .width = divisor(y.dims[2]),
                        .height = divisor(y.dims[1]),
                        .overflow = emitter.overflow_word()};
  Plane* next = a.planes;
  for (const Access& part : emitter.step.inputs) {
    const Tensor x = emitter.tensor(part);
    for (i64 channel = 0; channel < x.dims[3]; ++channel) *next++ = plane_of(x, channel);
  }
  emitter.launch(kModule, y.type == Type::kHalf ? Kernel::interleave_to_halves : Kernel::interleave_to_floats,
                 blocks_for(a.pixels), a);
}

constexpr Form kInterleavingForm{"concatenation", &kModule, emit_interleaving};

bool is_float_or_half(Ref x) {
  return x.type() == Type::kFloat || x.type() == Type::kHalf;
}

}  // namespace

bool lower_as_interleaving(Lowering& to, const Node& node) {
  const Ref y = node.outputs[0];
  const auto has_known_channels = [](Ref x) { return x.dim(1).known(); };
  if (y->fixed || !is_float_or_half(y) || !std::ranges::all_of(node.inputs, has_known_channels) ||
      !has_known_channels(y) || y.dim(1).value() > kMostPlanes) {
    return false;
  }
  Step step{&kInterleavingForm, node.op};
  for (const Ref part : node.inputs) {
    // A caller's input is there anyway, so that reading it spares a copy.
    const bool converts = passes::is(part, ir::Opcode::kCast) && is_float_or_half(part.input(0)) &&
                          (part->readers == 1 || part.input(0)->producer == nullptr);
    step.inputs.push_back(permuted(to.read(converts ? part.input(0) : part), {0, 2, 3, 1}));
  }
  step.outputs = {to.place_image(y)};
  to.add(std::move(step));
  return true;
}

}  // namespace iw::engine
