#include "device/buffer.hpp"

#include <limits>
#include <utility>

#include "core/process.hpp"
#include "core/shape.hpp"
#include "cuda/memory.hpp"

namespace iw {
namespace {

Space space_of(const Device& device, indwell_memory_kind kind) {
  if (kind != INDWELL_MEMORY_DEVICE && kind != INDWELL_MEMORY_HOST && kind != INDWELL_MEMORY_PINNED) {
    fail(INDWELL_ERROR_INVALID_ARGUMENT, "{} is no kind of memory: use device, host or pinned", kind);
  }
  if (!device.is_gpu() || kind == INDWELL_MEMORY_HOST) return Space::kPageable;
  return kind == INDWELL_MEMORY_PINNED ? Space::kPinned : Space::kDevice;
}

}  // namespace

Storage::Storage(DevicePtr device, indwell_memory_kind kind, BlockPool& pool, BlockPool::Block block) noexcept
    : device_(std::move(device)), kind_(kind), pool_(&pool), block_(std::move(block)) {}

Storage::Storage(DevicePtr device, indwell_memory_kind kind, std::function<void()> release) noexcept
    : device_(std::move(device)), kind_(kind), release_(std::move(release)) {}

Storage::~Storage() {
  if (pool_ != nullptr) {
    pool_->release(std::move(block_));
  } else if (release_ && block_.uses.done()) {
    release_();
  } else if (release_) {
    defer([uses = std::move(block_.uses)] { return uses.done(); }, std::move(release_));
  }
}

void Storage::record_use(FencePtr fence) {
  const std::lock_guard lock(mutex_);
  block_.uses.add(std::move(fence));
}

FenceSet Storage::uses() const {
  const std::lock_guard lock(mutex_);
  return block_.uses;
}

Buffer Buffer::slice(std::uint64_t offset, std::uint64_t length) const {
  if (!fits(offset, length, size)) {
    fail(INDWELL_ERROR_OUT_OF_BOUNDS, "{} bytes at offset {} do not fit in a buffer of {} bytes", length, offset, size);
  }
  return {storage, data + offset, length, space};
}

bool Buffer::overlaps(const Buffer& other) const noexcept {
  const std::less<> before;
  return size > 0 && other.size > 0 && before(data, other.data + other.size) && before(other.data, data + size);
}

void Buffer::check_usable_on(const Device& device) const {
  if (!storage || space == Space::kPageable || storage->device()->shares_context_with(device)) return;
  if (space == Space::kPinned && !device.is_gpu()) return;
  fail(INDWELL_ERROR_WRONG_DEVICE, "the buffer belongs to {}, and cannot be used on {}. Copy it through host memory",
       storage->device()->label(), device.label());
}

Buffer allocate_buffer(const DevicePtr& device, indwell_memory_kind kind, std::uint64_t size, StreamId stream) {
  const Space space = space_of(*device, kind);
  DeviceMemory& memory = device->memory();
  BlockPool& pool = space == Space::kDevice   ? memory.device_buffers()
                    : space == Space::kPinned ? memory.pinned_buffers()
                                              : memory.host_buffers();
  BlockPool::Block block = pool.allocate(size, stream);
  std::byte* data = block.data;
  try {
    return {std::make_shared<Storage>(device, kind, pool, std::move(block)), data, size, space};
  } catch (const std::bad_alloc&) {
    pool.release(std::move(block));  // NOLINT(bugprone-use-after-move): no Storage was made
    throw;
  }
}

Buffer checked_pointer(const Device& device, indwell_memory_kind kind, void* data, std::uint64_t size) {
  const Space space = space_of(device, kind);
  if (size > 0) {
    if (data == nullptr)
      fail(INDWELL_ERROR_INVALID_POINTER, "the pointer is null, but {} bytes are said to be there", size);
    if (size > std::numeric_limits<std::uintptr_t>::max() - reinterpret_cast<std::uintptr_t>(data)) {
      fail(INDWELL_ERROR_INVALID_POINTER, "{} bytes at {} run past the end of memory", size, data);
    }
    if (device.is_gpu()) cuda::check_pointer(*device.context(), kind, data, size);
  }
  return {nullptr, static_cast<std::byte*>(data), size, space};
}

}  // namespace iw
