#pragma once

// Reads the attributes of convolutions, pools and resizes. Each gives nothing for a form that the kernels lack, or
// whose meaning ONNX Runtime's versions do not agree on. The caller says what the step reads and makes.

#include <optional>

#include "fuse/network.hpp"

namespace iw::fuse {

constexpr int kMostChannels = 1 << 16;
constexpr int kMostUpsampling = 1 << 10;

bool is_convolution(const Node& node);

/// Also sets the types and channels, which the weights decide.
std::optional<Step> read_convolution(const Node& node, const ConstantTable& constants);

/// Adds a Pad node's zeros to a convolution's own padding, if that is all the node does.
bool take_padding(Layer& convolution, const Node& pad, const ConstantTable& constants);

std::optional<Layer> read_pool(const Node& node, const ConstantTable& constants);
std::optional<Layer> read_resize(const Node& node, std::int64_t opset, const ConstantTable& constants);

}  // namespace iw::fuse
