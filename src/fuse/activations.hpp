#pragma once

#include <functional>
#include <optional>

#include "fuse/network.hpp"

namespace iw::fuse {

using Unary = std::function<Formula::Result(const Formula&)>;

/// What a node does to every element of `like`, its one input that is no constant. Null if no formula says it.
Unary read_unary(const Node& node, const Value& like, const ConstantTable& constants);

/// For a node that scales and shifts each channel of `like`, or gives each its own slope below zero.
std::optional<cuda::conv::Constants> read_per_channel(const Node& node, const Value& like,
                                                      const ConstantTable& constants);

}  // namespace iw::fuse
