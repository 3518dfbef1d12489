#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "cuda/conv/layer.hpp"

namespace iw::cuda::conv {

/// A layer's numbers before packing. Each may be empty.
struct Constants {
  /// [output][input of its group][y][x], transposed convolutions included. For a map, a scale for each channel.
  std::vector<float> weights;
  std::vector<float> bias;
  std::vector<float> slopes;
};

/// How a convolution becomes a matrix product. Narrow groups are merged into wider ones with blocks of zeros, and a
/// transposed convolution becomes a plain one with a set of output channels for each phase of its stride.
struct GemmLayout {
  int groups = 1;
  int group_inputs = 0;  // both padded to chunks
  int group_outputs = 0;
  int kernel_y = 1;
  int kernel_x = 1;
  int phases_y = 1;
  int phases_x = 1;
  int run = 0;
  std::int64_t chunks = 0;
  std::int64_t steps = 0;
  std::int64_t columns = 0;

  explicit GemmLayout(const Layer& layer);

  /// A double, since it is asked of hostile models.
  [[nodiscard]] double bytes() const noexcept { return static_cast<double>(groups) * steps * columns * kStepBytes; }
};

/// The constants as the kernels read them. Records their places in `layer`.
std::string pack(Layer& layer, const Constants& constants);

}  // namespace iw::cuda::conv
