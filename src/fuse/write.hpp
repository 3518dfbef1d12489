#pragma once

#include "fuse/network.hpp"
#include "fuse/rewrite.hpp"

namespace iw::fuse {

/// The model with the network's steps in place of the nodes they cover. All else is copied as it was encoded.
Rewrite write(const Graph& graph, const ConstantTable& constants, Network& network, bool tf32);

}  // namespace iw::fuse
