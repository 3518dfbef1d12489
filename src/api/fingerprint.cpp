#include "api/fingerprint.hpp"

#include <algorithm>
#include <cstring>
#include <span>

#include "api/handles.hpp"

namespace iw::api {

bool Fingerprint::add(const void* data, std::size_t size) noexcept {
  if (size > bytes_.size() - size_) return false;
  std::memcpy(bytes_.data() + size_, data, size);
  size_ += size;
  return true;
}

bool Fingerprint::add_argument(const char* name, const indwell_tensor& tensor, bool has_shape) noexcept {
  if (tensor.buffer == nullptr || tensor.buffer->object.space != Space::kDevice || tensor.data != nullptr ||
      tensor.strides != nullptr || tensor.reserved != 0 || tensor.rank > INDWELL_MAX_RANK) {
    return false;
  }
  const std::int64_t rank = has_shape ? tensor.rank : INDWELL_RANK_UNKNOWN;
  const std::size_t name_size = name != nullptr ? std::strlen(name) + 1 : 0;
  const std::array<std::uint64_t, 7> fields{tensor.buffer->serial,
                                            tensor.offset,
                                            tensor.size,
                                            static_cast<std::uint64_t>(tensor.type),
                                            static_cast<std::uint64_t>(rank),
                                            has_shape ? 1U : 0U,
                                            name_size};
  return add(fields.data(), sizeof fields) &&
         (rank <= 0 || add(tensor.shape, static_cast<std::size_t>(rank) * sizeof *tensor.shape)) &&
         (name == nullptr || add(name, name_size));
}

Fingerprint::Fingerprint(const indwell_run& run) noexcept {
  if (run.stream == nullptr || run.state != nullptr || run.inputs == nullptr || run.outputs == nullptr ||
      run.input_stride != sizeof *run.inputs || run.output_stride != sizeof *run.outputs) {
    return;
  }
  const auto add_input = [this](const indwell_input& input) {
    return input.kind == INDWELL_VALUE_TENSOR && input.reserved == 0 && input.value == nullptr &&
           add_argument(input.name, input.tensor, true);
  };
  const auto add_output = [this](const indwell_output& output) {
    const bool has_shape = output.place == INDWELL_PLACE_TENSOR;
    return output.kind == INDWELL_VALUE_TENSOR && output.value == nullptr &&
           (has_shape || output.place == INDWELL_PLACE_BUFFER) && add_argument(output.name, output.tensor, has_shape);
  };
  const bool whole = add(&run.input_count, sizeof run.input_count) &&
                     std::ranges::all_of(std::span(run.inputs, run.input_count), add_input) &&
                     std::ranges::all_of(std::span(run.outputs, run.output_count), add_output);
  if (!whole) size_ = 0;
}

}  // namespace iw::api
