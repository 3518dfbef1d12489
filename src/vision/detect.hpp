#pragma once

#include <optional>
#include <span>

#include "device/operation.hpp"
#include "device/tensor.hpp"
#include "indwell/c/detect.h"

namespace iw::vision {

/// See indwell_detections.
struct Detections {
  Tensor boxes;
  Tensor counts;
  std::optional<Tensor> scores;
  std::optional<Tensor> classes;
  std::optional<Tensor> candidates;
};

/// Checks its arguments, then queues its work on the operation, or on the CPU does it.
void detect(Operation& operation, const Tensor& scores, const std::optional<Tensor>& boxes,
            std::span<const indwell_mapping> mappings, const indwell_detect_options& options, const Detections& found);

}  // namespace iw::vision
