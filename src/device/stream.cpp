#include "device/stream.hpp"

#include <utility>

namespace iw {

Stream::Stream(DevicePtr device) : device_(std::move(device)) {
  if (!device_->is_gpu()) return;
  owned_ = std::make_unique<cuda::OwnedStream>(device_->context(), false);
  native_ = owned_->native();
  id_ = cuda::stream_id(native_);
}

Stream::Stream(DevicePtr device, void* native)
    : device_(std::move(device)), native_(static_cast<cuda::NativeStream>(native)) {
  if (device_->is_gpu()) {
    cuda::check_not_capturing(native_);  // asking for its id would break the capture
    cuda::check_belongs(native_, *device_->context());
    id_ = cuda::stream_id(native_);
  } else if (native != nullptr) {
    fail(INDWELL_ERROR_WRONG_DEVICE, "the CPU device cannot use a CUDA stream. Open a CUDA device, or create a stream");
  }
}

}  // namespace iw
