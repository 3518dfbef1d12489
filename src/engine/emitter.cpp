#include "engine/emitter.hpp"

#include <bit>

#include "core/memory_source.hpp"
#include "core/shape.hpp"

namespace iw::engine {

u32 counted(double count) {
  if (count >= 0x1p31 - 0x1p25)
    fail(INDWELL_ERROR_RUN_FAILED, "a tensor is too large for its kernel, which counts to 2^31");
  return static_cast<u32>(count);
}

Divisor divisor(i64 value) {
  if (value <= 1) return {};
  const auto d = static_cast<u64>(value);
  const auto shift = static_cast<u32>(std::bit_width(d - 1));
  return {static_cast<u32>(d), static_cast<u32>((((u64{1} << shift) - d) << 32U) / d + 1), shift};
}

kernels::Slide slide(i64 size, const ir::Window& window, i64 pad, i64 pad_end) {
  counted(static_cast<double>(size) + static_cast<double>(pad) + static_cast<double>(pad_end) + 64.0 * window.stride);
  return {static_cast<int>(size), window.kernel,         window.stride,
          window.dilation,        static_cast<int>(pad), static_cast<int>(pad_end)};
}

kernels::Walk walk_over(i64 images, i64 height, i64 width, i64 channels, i64 lanes, i64 band) {
  const i64 vectors = channels / 4;
  const i64 bands = divide_up(height, band);
  const double items =
      static_cast<double>(divide_up(vectors, lanes) * lanes) * static_cast<double>(images * bands * band * width);
  return {counted(items), static_cast<u32>(vectors), divisor(lanes), divisor(band), divisor(width), divisor(bands),
          divisor(images)};
}

cuda::LaunchShape blocks_for(u32 items, u32 threads) {
  return {{divide_up(items, threads)}, {threads}};
}

cuda::LaunchShape striding(i64 count) {
  return blocks_for(static_cast<u32>(std::clamp<i64>(count, 1, i64{1} << 26)));
}

i64 padded_length(i64 length, Type type) {
  return divide_up<i64>(length, chunk_elements(type)) * chunk_elements(type);
}

u32 pitch_in(const Tensor& x) {
  counted(static_cast<double>(x.dims[0] * x.dims[1] * x.dims[2]));
  for (int axis = 2; axis >= 0; --axis) {
    if (x.dims[axis] > 1) return counted(4.0 * static_cast<double>(x.strides[axis])) / 4;
  }
  return 0;
}

kernels::Spacing spacing_of(const void* data, Type type, i64 step, i64 strides, bool whole_vectors) {
  const bool aligned = reinterpret_cast<std::uintptr_t>(data) % (4 * bytes_of(type)) == 0 && strides % 4 == 0;
  return step == 1 && aligned && whole_vectors ? kernels::Spacing::kVector : kernels::Spacing::kApart;
}

bool is_worth_prefetching(const Tensor& x) {
  // Prefetches of one line queue at L2, where loads of it would have hit L1.
  constexpr i64 kMostReaders = 256;
  i64 readers = 1;
  for (int axis = 0; axis < x.rank; ++axis) readers *= x.strides[axis] == 0 ? x.dims[axis] : 1;
  return readers <= kMostReaders;
}

kernels::Operand<4> operand_of(const Tensor& x) {
  kernels::Operand<4> operand{.data = x.data, .type = x.type};
  for (int axis = 0; axis < 4; ++axis) {
    counted(static_cast<double>(std::max(std::abs(x.strides[axis]), x.dims[axis])));
    operand.strides[axis] = static_cast<int>(x.strides[axis]);
  }
  if (x.padded == 3) operand.strides[3] = 1;
  operand.step = operand.strides[3];
  operand.spacing = spacing_of(x.data, x.type, operand.step, x.strides[0] | x.strides[1] | x.strides[2],
                               x.padded == 3 || x.dims[3] % 4 == 0);
  return operand;
}

kernels::Epilogue epilogue_into(void* data, Type type, i64 height, i64 width, i64 pitch) {
  kernels::Epilogue e;
  e.output = {.data = data,
              .strides = {static_cast<int>(counted(static_cast<double>(height * width * pitch))),
                          static_cast<int>(width * pitch), static_cast<int>(pitch), 1},
              .type = type};
  e.length = e.padded = static_cast<u32>(pitch);
  e.height = static_cast<u32>(height);
  e.width = static_cast<u32>(width);
  return e;
}

kernels::Epilogue Emitter::epilogue() const {
  const Tensor y = output();
  kernels::Epilogue e;
  load_program(e);
  e.output = operand_of(y);
  for (std::size_t i = 0; i < step.sources.size(); ++i) {
    const Tensor x = tensor(step.sources[i]);
    e.sources[i] = operand_of(x);
    e.prefetched |= static_cast<u32>(is_worth_prefetching(x)) << i;
  }
  e.height = static_cast<u32>(y.dims[1]);
  e.width = static_cast<u32>(y.dims[2]);
  e.length = static_cast<u32>(y.dims[3]);
  e.padded = static_cast<u32>(y.padded == 3 ? padded_length(y.dims[3], y.type) : y.dims[3]);
  return e;
}

kernels::FaultReport Emitter::fault() const {
  return {bindings().fault_word, step.origins.empty() ? 1U : static_cast<u32>(step.origins.front()) + 1};
}

u32* Emitter::overflow_word() const {
  u32* const words = bindings().overflow_words;
  if (words == nullptr) return nullptr;
  return words + (&step - (is_weight(step.outputs[0]) ? planner_.program_.prelude : planner_.program_.steps).data());
}

Tiling Emitter::remembered(const Problem& problem, const std::function<Tiling()>& choose) {
  constexpr std::size_t kMostRemembered = 4096;
  Tilings& tilings = bindings().tilings != nullptr ? *bindings().tilings : planner_.own_tilings_;
  if (const auto found = tilings.find(problem); found != tilings.end()) return found->second;
  if (tilings.size() >= kMostRemembered) tilings.clear();
  return tilings.emplace(problem, choose()).first->second;
}

void Emitter::reads_early(std::initializer_list<std::size_t> inputs) {
  for (const std::size_t index : inputs) {
    if (index < step.inputs.size() && step.inputs[index] && !is_weight(step.inputs[index])) overlaps_ = false;
  }
}

}  // namespace iw::engine
