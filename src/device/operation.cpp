#include "device/operation.hpp"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <thread>
#include <utility>

#include "cuda/pending_waits.hpp"

namespace iw {
namespace {

// Small enough for the GPU to fetch one piece while the host fills the next, and for any ring to hold.
constexpr std::uint64_t kStagingPiece = kGranule;

/// For work that has no fence, and whose memory is about to be reused.
void wait_if_possible(cuda::NativeStream stream) noexcept {
  try {
    cuda::synchronize(stream);
  } catch (const std::exception&) {  // the context is lost, and no work will run
  }
}

}  // namespace

Operation::Operation(const DevicePtr& device, const Stream* stream, Kind kind)
    : device_(device), stream_(stream), scope_(device->context().get()) {
  if (stream != nullptr && !stream->device()->shares_context_with(*device)) {
    fail(INDWELL_ERROR_WRONG_DEVICE, "the stream belongs to {}, and cannot be used on {}", stream->device()->label(),
         device->label());
  }
  if (!device->is_gpu()) return;
  scope_.check();
  if (stream != nullptr) {
    native_ = stream->native();
    cuda::check_not_capturing(native_);
    id_ = stream->id();
  } else {
    cuda::refuse_if_wait_pending(*device->context(), "make a call without a stream");
    const Device::BlockingStream& own = kind == Kind::kRun ? device->blocking_runs() : device->blocking_copies();
    native_ = own.stream->native();
    id_ = own.id;
  }
}

Operation::~Operation() {
  if (!used_.empty() || !temporaries_.empty()) mark_or_wait();
}

std::weak_ptr<const void> Operation::stream_life() const {
  if (stream_ == nullptr || cuda::is_per_thread(native_)) return {};
  return stream_->weak_from_this();
}

void Operation::use(const Buffer& buffer) {
  if (!buffer.storage || buffer.space == Space::kPageable) return;
  buffer.check_usable_on(*device_);
  // On the host, so that the device's own streams never stall behind one of the caller's.
  if (blocking() || !device_->is_gpu()) buffer.storage->uses().wait();
  used_.push_back(buffer.storage);
  fence_ = nullptr;
}

Buffer Operation::allocate(std::uint64_t size) {
  Buffer buffer = allocate_buffer(device_, INDWELL_MEMORY_DEVICE, size, id_);
  temporaries_.push_back(buffer.storage);
  fence_ = nullptr;
  return buffer;
}

void Operation::drop_temporaries() {
  if (temporaries_.empty()) return;
  mark();
  temporaries_.clear();
}

void Operation::copy(const Buffer& target, const Buffer& source) {
  const std::uint64_t size = source.size;
  if (size == 0) return;
  if (!device_->is_gpu() || (source.space == Space::kPageable && target.space == Space::kPageable)) {
    std::memcpy(target.data, source.data, size);
    return;
  }
  note_work();
  if (source.space != Space::kDevice && target.space != Space::kDevice) {
    if (target.space == Space::kPageable || blocking()) {
      traffic_.note_wait("pinned memory was read on the host");
      mark()->wait();
      std::memcpy(target.data, source.data, size);
    } else {  // CUDA blocks on any copy from host to host, so this one goes by way of the device
      const Buffer bounce = allocate(size);
      copy(bounce, source);
      copy(target, bounce);
    }
  } else if (target.space == Space::kPageable) {
    traffic_.note_wait("an output is in pageable memory");
    mark()->wait();  // else the driver waits inside the copy, where it holds up other threads
    cuda::copy(target.data, source.data, size, native_);
    note_work();
    mark()->wait();
    traffic_.downloaded += size;
  } else if (source.space == Space::kPageable) {
    upload(target.data, source.data, size);
    traffic_.uploaded += size;
  } else {
    cuda::copy(target.data, source.data, size, native_);
    (source.space == Space::kPinned   ? traffic_.uploaded
     : target.space == Space::kPinned ? traffic_.downloaded
                                      : traffic_.copied) += size;
  }
}

void Operation::upload(std::byte* target, const std::byte* source, std::uint64_t size) {
  BlockPool& ring = device_->memory().staging_ring();
  const std::uint64_t capacity = device_->staging_size();
  for (std::uint64_t done = 0; done < size;) {
    const std::uint64_t piece = std::min(size - done, kStagingPiece);
    std::optional<BlockPool::Block> block = ring.allocate_within(piece, capacity);
    if (!block) {
      cuda::refuse_if_wait_pending(*device_->context(), "wait for room in the staging ring");
      traffic_.note_wait("the staging ring was full");
      std::this_thread::sleep_for(std::chrono::microseconds(20));
      continue;
    }
    std::memcpy(block->data, source + done, piece);
    try {
      cuda::copy(target + done, block->data, piece, native_);
      block->uses.add(cuda::record_fence(device_->context(), native_, id_));
    } catch (...) {
      wait_if_possible(native_);
      ring.release(std::move(*block));
      throw;
    }
    ring.release(std::move(*block));
    done += piece;
  }
}

FencePtr Operation::mark() {
  if (!fence_ && device_->is_gpu()) {
    FencePtr fence = cuda::record_fence(device_->context(), native_, id_);
    for (const auto& storage : used_) storage->record_use(fence);
    for (const auto& storage : temporaries_) storage->record_use(fence);
    fence_ = std::move(fence);
  }
  return fence_;
}

FencePtr Operation::mark_or_wait() noexcept {
  try {
    return mark();
  } catch (const std::exception&) {
    traffic_.note_wait("no event could be recorded");
    wait_if_possible(native_);
    return nullptr;
  }
}

void Operation::finish() {
  if (!device_->is_gpu()) return;
  mark();
  if (blocking()) {
    traffic_.note_wait("no stream was given");
    fence_->wait();
  }
  if (traffic_.wait_reason == nullptr) return;
  device_->faults().raise([this](StreamId stream) {
    const auto ran_there = [stream](const auto& storage) { return storage->uses().has_one_on(stream); };
    return stream == id_ || (blocking() && std::ranges::any_of(used_, ran_there));
  });
}

}  // namespace iw
