#include "vision/tiled_model.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/element_type.hpp"
#include "cuda/pending_waits.hpp"

namespace iw::vision {
namespace {

void check_holds_pixels(const Port& port, const char* noun) {
  const bool of_pixels =
      port.type == INDWELL_TYPE_FLOAT32 || port.type == INDWELL_TYPE_FLOAT16 || port.type == INDWELL_TYPE_UINT8;
  if (port.kind != INDWELL_VALUE_TENSOR || !of_pixels) {
    fail(INDWELL_ERROR_TYPE_MISMATCH, "{} '{}' is {}, and tiles are tensors of float32, float16 or uint8", noun,
         port.name, describe_kind(port.kind, port.type));
  }
}

void check_is_picture(std::span<const std::int64_t> shape, const Port& port, const char* noun) {
  if (shape.size() != 4 || shape[0] > 1) {
    fail(INDWELL_ERROR_SHAPE_MISMATCH, "{} '{}' has shape {}, and a tile has rank 4, with a batch of 1", noun,
         port.name, to_text(shape));
  }
}

/// The channels, the width and the height.
std::array<std::int64_t, 3> sizes_in(std::span<const std::int64_t> shape, bool channels_last) {
  return channels_last ? std::array{shape[3], shape[2], shape[1]} : std::array{shape[1], shape[3], shape[2]};
}

}  // namespace

Shape PixelKind::shape(Pair size, std::int64_t batch) const {
  const auto [width, height] = size;
  return Shape(channels_last ? std::array{batch, height, width, channels} : std::array{batch, channels, height, width});
}

Tensor PixelKind::allocate(Operation& operation, Pair size) const {
  return {operation.device()->memory().with_room([&] { return operation.allocate(bytes(size)); }), type, shape(size)};
}

TiledModel::TiledModel(std::shared_ptr<Session> session, const indwell_tiler_options& options)
    : session_(std::move(session)),
      output_port_(Request(session_->info().inputs, session_->info().outputs).find_output(options.output, 0)) {
  const ModelInfo& info = session_->info();
  if (info.inputs.size() != 1) {
    fail(INDWELL_ERROR_UNSUPPORTED, "the model has {} inputs, and one that is tiled has one", info.inputs.size());
  }
  const Port& port = info.inputs[0];
  check_holds_pixels(port, "input");
  check_holds_pixels(info.outputs[output_port_], "output");
  input_ = {port.type, 3, options.layout == INDWELL_LAYOUT_NHWC};
  if (!port.ranked) return;
  check_is_picture(port.shape, port, "input");
  const auto [channels, width, height] = sizes_in(port.shape, input_.channels_last);
  // Where the channels belong there is an open or long side, and one of the sides is as short as channels are.
  if (const auto other = sizes_in(port.shape, !input_.channels_last)[0];
      other > 0 && other <= 4 && (channels < 0 || channels > 4)) {
    fail(INDWELL_ERROR_SHAPE_MISMATCH, "input '{}' has shape {}, with its channels {}. Check `layout`", port.name,
         to_text(port.shape), input_.channels_last ? "first" : "last");
  }
  if (channels > 0) input_.channels = channels;
  fixed_size_ = {std::max<std::int64_t>(width, 0), std::max<std::int64_t>(height, 0)};
}

Request TiledModel::queue(const Stream& stream, const Tensor& input, indwell_place place, const Tensor& output) const {
  Operation operation(device(), &stream, Operation::Kind::kRun);
  Request request(session_->info().inputs, session_->info().outputs);
  request.add_input(0, input, false);
  request.add_output(output_port_, place, output);
  session_->run(operation, request);
  operation.finish();
  return request;
}

void TiledModel::run(const Stream& stream, const Tensor& input, const Tensor& output) const {
  queue(stream, input, INDWELL_PLACE_TENSOR, output);
}

TiledModel::Trial TiledModel::try_size(const Stream& stream, Pair size) const {
  Operation operation(device(), &stream);
  if (device()->is_gpu()) cuda::refuse_if_wait_pending(*device()->context(), "choose the size of tiles");
  const Tensor zeros = input_.allocate(operation, size);
  if (device()->is_gpu()) {
    cuda::fill_with_zeros(zeros.memory.data, zeros.memory.size, operation.native());
  } else {
    std::memset(zeros.memory.data, 0, zeros.memory.size);
  }
  const Request done = queue(stream, zeros, INDWELL_PLACE_POOLED, {});
  if (const FencePtr fence = operation.mark()) fence->wait();  // the scratch is then idle, and counts as room

  const Port& port = session_->info().outputs[output_port_];
  const BoundOutput& output = done.outputs[0];
  check_is_picture(output.shape.dimensions(), port, "output");
  if (output.memory.size == 0) {
    fail(INDWELL_ERROR_RUN_FAILED, "output '{}' is empty for {} by {} pixels", port.name, size[0], size[1]);
  }
  const auto [channels, width, height] = sizes_in(output.shape.dimensions(), input_.channels_last);
  return {{width, height},
          {port.type, channels, input_.channels_last},
          zeros.memory.size + output.memory.size + done.scratch};
}

}  // namespace iw::vision
