#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "device/operation.hpp"
#include "image/views.hpp"

// Each checks its arguments, then queues its work on the operation, or on the CPU does it.
namespace iw::image {

indwell_mapping image_to_tensor(Operation& operation, const Pictures& image, const Tensor& tensor,
                                const indwell_image_options& options);
indwell_mapping tensor_to_image(Operation& operation, const Tensor& tensor, const Pictures& image,
                                const indwell_image_options& options);
std::vector<indwell_mapping> images_to_tensor(Operation& operation, std::span<const Pictures> images,
                                              const Tensor& tensor, const indwell_image_options& options);
void crops_to_tensor(Operation& operation, const Pictures& image, std::span<const indwell_crop> crops,
                     const Tensor& tensor, const indwell_image_options& options);
void boxes_to_tensor(Operation& operation, std::span<const Pictures> images, const Tensor& boxes,
                     const std::optional<Tensor>& counts, const Tensor& tensor, const indwell_image_options& options);
void blend(Operation& operation, const Pictures& frame, const Tensor& matte, const std::optional<Pictures>& other,
           const Pictures& target, const indwell_blend_options& options);

struct TopK {
  std::int32_t axis = 0;
  std::uint32_t k = 1;
  bool softmax = false;
  std::optional<Tensor> indices;
  std::optional<Tensor> values;
};

void top_k(Operation& operation, const Tensor& input, const TopK& request);
void threshold(Operation& operation, const Tensor& input, float level, const Tensor& mask);

}  // namespace iw::image
