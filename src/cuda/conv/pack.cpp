#include "cuda/conv/pack.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "core/half.hpp"

namespace iw::cuda::conv {
namespace {

float round_to_tf32(float value) {
  if (!std::isfinite(value)) return value;
  const auto bits = std::bit_cast<std::uint32_t>(value);
  return std::bit_cast<float>((bits + 0xFFFU + (bits >> 13U & 1U)) & ~0x1FFFU);
}

class Packer {
 public:
  /// Appends zeros, and returns where they begin.
  std::ptrdiff_t reserve(std::size_t bytes) {
    const std::size_t at = bytes_.size();
    bytes_.resize(at + divide_up<std::size_t>(bytes, kStepBytes) * kStepBytes);
    return static_cast<std::ptrdiff_t>(at);
  }

  char* at(std::ptrdiff_t section) { return bytes_.data() + section; }

  template <typename T>
  void put(std::ptrdiff_t section, std::size_t index, T value) {
    std::memcpy(bytes_.data() + section + index * sizeof(T), &value, sizeof(T));
  }

  std::ptrdiff_t add_floats(const std::vector<float>& values, std::size_t padded_count) {
    const std::ptrdiff_t at = reserve(padded_count * sizeof(float));
    for (std::size_t i = 0; i < values.size(); ++i) put(at, i, values[i]);
    return at;
  }

  std::string take() { return std::move(bytes_); }

 private:
  std::string bytes_;
};

struct Tap {
  int index;
  int phase;
};

Tap place_tap(const Layer& layer, const Axis& axis, int taps, int k) {
  if (!layer.transposed) return {k, 0};
  return {taps - 1 - k * axis.dilation / axis.stride, k * axis.dilation % axis.stride};
}

/// [group][step][row][swizzled chunk], so that a block copies its tile as it lies.
void pack_gemm(Layer& layer, const Constants& constants, Packer& packer) {
  const GemmLayout gemm(layer);
  layer.weights_at = packer.reserve(static_cast<std::size_t>(gemm.bytes()));
  layer.bias_at = packer.reserve(gemm.groups * gemm.columns * sizeof(float));
  const int inputs = layer.terms.front().channels / layer.groups;
  const int outputs = layer.output.channels / layer.groups;
  const std::size_t window = static_cast<std::size_t>(layer.y.kernel) * layer.x.kernel;
  const std::size_t taps = static_cast<std::size_t>(gemm.kernel_y) * gemm.kernel_x;

  // Where each input channel of a group lies in a row, at the first tap.
  std::vector<std::size_t> places(gemm.group_inputs);
  for (std::size_t input = 0; input < places.size(); ++input) {
    const std::size_t run = static_cast<std::size_t>(gemm.run) * layer.chunk_elements();
    places[input] = input / run * taps * run + input % run;
  }
  const std::size_t step_bytes = gemm.columns * kStepBytes;
  const auto scatter = [&](char* row, std::size_t swizzle, std::size_t shift, const std::size_t* place,
                           const float* from, auto convert) {
    for (int input = 0; input < inputs; ++input) {
      const auto value = convert(from[input * window]);
      const std::size_t byte = (place[input] + shift) * sizeof value;
      std::memcpy(row + byte / kStepBytes * step_bytes + (byte % kStepBytes ^ swizzle), &value, sizeof value);
    }
  };

  for (int output = 0; output < layer.output.channels; ++output) {
    const std::size_t group = output / gemm.group_outputs;
    const auto column_of = [&](std::size_t phase) { return phase * gemm.group_outputs + output % gemm.group_outputs; };
    for (int phase = 0; phase < gemm.phases_y * gemm.phases_x; ++phase) {
      packer.put(layer.bias_at, group * gemm.columns + column_of(phase), constants.bias[output]);
    }
    const std::size_t* const place = &places[output / outputs * inputs % gemm.group_inputs];
    for (std::size_t k = 0; k < window; ++k) {
      const Tap y = place_tap(layer, layer.y, gemm.kernel_y, static_cast<int>(k / layer.x.kernel));
      const Tap x = place_tap(layer, layer.x, gemm.kernel_x, static_cast<int>(k % layer.x.kernel));
      const std::size_t row = packed_row(column_of(y.phase * gemm.phases_x + x.phase));
      const auto write = [&](auto convert) {
        scatter(packer.at(layer.weights_at) + group * gemm.steps * step_bytes + row * kStepBytes, row % 8 * kChunkBytes,
                static_cast<std::size_t>(y.index * gemm.kernel_x + x.index) * gemm.run * layer.chunk_elements(), place,
                &constants.weights[static_cast<std::size_t>(output) * inputs * window + k], convert);
      };
      if (layer.half) {
        write([](float weight) { return to_half(weight); });
      } else {
        write([tf32 = layer.tf32](float weight) { return tf32 ? round_to_tf32(weight) : weight; });
      }
    }
  }
}

}  // namespace

GemmLayout::GemmLayout(const Layer& layer) : kernel_y(layer.y.kernel), kernel_x(layer.x.kernel) {
  const int inputs = layer.terms.front().channels / layer.groups;
  const int outputs = layer.output.channels / layer.groups;
  const int elements = layer.chunk_elements();
  int merged = 1;
  while (merged < layer.groups && (layer.groups % merged != 0 || merged * inputs % elements != 0 ||
                                   merged * outputs % elements != 0 || merged * outputs < kColumnUnit)) {
    ++merged;
  }
  groups = layer.groups / merged;
  group_inputs = layer.padded(merged * inputs);
  group_outputs = layer.padded(merged * outputs);
  if (layer.transposed) {
    phases_y = layer.y.stride;
    phases_x = layer.x.stride;
    kernel_y = divide_up(layer.y.reach(), phases_y);
    kernel_x = divide_up(layer.x.reach(), phases_x);
  }
  const int pixel_chunks = group_inputs / elements;
  // Visiting every tap for a step's channels before the next channels lets L1 serve the overlaps.
  run = pixel_chunks % kStepChunks == 0 ? kStepChunks : pixel_chunks;
  chunks = std::int64_t{pixel_chunks} * kernel_y * kernel_x;
  steps = divide_up<std::int64_t>(chunks, kStepChunks);
  columns = divide_up<std::int64_t>(std::int64_t{group_outputs} * phases_y * phases_x, kColumnUnit) * kColumnUnit;
}

std::string pack(Layer& layer, const Constants& constants) {
  Packer packer;
  const std::size_t channels = layer.output.channels;
  const std::size_t pitch = layer.padded(layer.output.channels);
  if (layer.kind == Kind::kConvolution) {
    pack_gemm(layer, constants, packer);
  } else if (!constants.weights.empty()) {
    const std::size_t length = constants.weights.size() / channels;
    const bool pooled = layer.kind == Kind::kPooledConvolution;
    const std::size_t padded_length = pooled ? layer.padded(static_cast<int>(length)) : length;
    layer.weights_at = packer.reserve(pitch * padded_length * sizeof(float));
    for (std::size_t channel = 0; channel < channels; ++channel) {
      for (std::size_t i = 0; i < length; ++i) {
        packer.put(layer.weights_at, pooled ? channel * padded_length + i : i * pitch + channel,
                   constants.weights[channel * length + i]);
      }
    }
    layer.bias_at = packer.add_floats(constants.bias, pitch);
  }
  if (!constants.slopes.empty()) layer.slopes_at = packer.add_floats(constants.slopes, pitch);
  return packer.take();
}

}  // namespace iw::cuda::conv
