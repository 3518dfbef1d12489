#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace iw::fuse {

struct LayerReport {
  std::string kind;
  std::string output;                  // the tensor's name in the original model
  std::vector<std::string> operators;  // those that it replaces
};

struct Report {
  std::string why_unchanged;  // empty if anything was fused
  std::size_t convolutions = 0;
  std::size_t fused_convolutions = 0;
  std::vector<LayerReport> layers;
};

}  // namespace iw::fuse
