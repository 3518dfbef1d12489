#include "device/imports.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "core/shape.hpp"
#include "cuda/pending_waits.hpp"

namespace iw {
namespace {

// No GPU's limit is higher, and sizes within it cannot overflow.
constexpr std::uint32_t kLongestSide = 1U << 17U;
constexpr std::uint64_t kLargestPitch = (std::uint64_t{1} << 31U) - 1;

const cuda::ContextPtr& context_for_import(const Device& device) {
  if (!device.is_gpu()) {
    fail(INDWELL_ERROR_UNSUPPORTED, "the CPU device cannot import a graphics API's objects. Open a CUDA device");
  }
  return device.context();
}

/// Keeps `owner` until the work on the result is done.
Buffer owned_by(const DevicePtr& device, std::shared_ptr<void> owner, std::byte* data = nullptr,
                std::uint64_t size = 0) {
  auto release = [owner = std::move(owner)]() mutable { owner.reset(); };
  return {std::make_shared<Storage>(device, INDWELL_MEMORY_DEVICE, std::move(release)), data, size, Space::kDevice};
}

void check_range(const indwell_external_memory& memory, std::uint64_t size) {
  if (memory.allocation_size == 0) {
    fail(INDWELL_ERROR_INVALID_ARGUMENT, "`allocation_size` is 0: set it to the size of the whole allocation");
  }
  if (size == 0 || !fits(memory.offset, size, memory.allocation_size)) {
    fail(INDWELL_ERROR_OUT_OF_BOUNDS, "{} bytes at offset {} reach past the end of an allocation of {} bytes", size,
         memory.offset, memory.allocation_size);
  }
}

void check_same_context(const Device& owner, const Device& user, const char* what) {
  if (!owner.shares_context_with(user)) {
    fail(INDWELL_ERROR_WRONG_DEVICE, "the {} belongs to {}, and cannot be used on {}. Import it there too", what,
         owner.label(), user.label());
  }
}

std::uint64_t checked_pitch(std::uint64_t pitch, std::uint64_t row_bytes) {
  if (pitch != 0 && (pitch < row_bytes || pitch > kLargestPitch)) {
    fail(INDWELL_ERROR_INVALID_ARGUMENT, "`row_pitch` is {}, and must be from {}, the bytes of one row, to {}", pitch,
         row_bytes, kLargestPitch);
  }
  return std::max(pitch, row_bytes);
}

void check_description(const indwell_texture_info& info) {
  cuda::texture_format(info.format);
  const std::uint32_t longest = std::max(info.width, info.height);
  if (std::min(info.width, info.height) == 0 || longest > kLongestSide) {
    fail(INDWELL_ERROR_INVALID_ARGUMENT, "the texture is {}x{}, and each side must be from 1 to {}", info.width,
         info.height, kLongestSide);
  }
  if (info.mip_levels > static_cast<std::uint32_t>(std::bit_width(longest))) {
    fail(INDWELL_ERROR_INVALID_ARGUMENT, "a {}x{} texture cannot have {} mip levels", info.width, info.height,
         info.mip_levels);
  }
  if (info.tiling == INDWELL_TILING_OPTIMAL && info.row_pitch != 0) {
    fail(INDWELL_ERROR_INVALID_ARGUMENT, "a texture of optimal tiling has no `row_pitch`: leave it 0, or say LINEAR");
  }
}

}  // namespace

Buffer import_buffer(const DevicePtr& device, const indwell_external_memory& memory, std::uint64_t size) {
  const cuda::ContextPtr& context = context_for_import(*device);
  if (size == 0) size = memory.allocation_size - std::min(memory.offset, memory.allocation_size);
  check_range(memory, size);
  const cuda::ContextScope scope(context.get());
  scope.check();
  auto imported = std::make_shared<cuda::ExternalMemory>(context, memory);
  std::byte* data = imported->map_bytes(memory.offset, size);
  return owned_by(device, std::move(imported), data, size);
}

Texture::Texture(const DevicePtr& device, const indwell_external_memory& memory, const indwell_texture_info& info)
    : info_(info) {
  const cuda::ContextPtr& context = context_for_import(*device);
  check_description(info);
  info_.mip_levels = std::max(info.mip_levels, 1U);
  if (info.tiling == INDWELL_TILING_LINEAR) {
    info_.row_pitch = checked_pitch(info.row_pitch, row_bytes());
    memory_ = import_buffer(device, memory, (info.height - 1) * info_.row_pitch + row_bytes());
    rows_ = {.data = memory_.data, .pitch = info_.row_pitch};
    return;
  }
  check_range(memory, info.height * row_bytes());
  const cuda::ContextScope scope(context.get());
  scope.check();
  auto imported = std::make_shared<cuda::ExternalMemory>(context, memory);
  rows_.array = imported->map_image(memory.offset, info_);
  texels_ = imported->surface();
  memory_ = owned_by(device, std::move(imported));
}

Texture::Texture(const DevicePtr& device, CUarray_st* array, indwell_texture_format format,
                 std::function<void()> release) {
  const cuda::ContextPtr& context = context_for_import(*device);
  const cuda::ContextScope scope(context.get());
  const cuda::BlockingSection section(context.get(), "open a CUDA array");
  info_ = cuda::describe_array(array, format);
  const auto borrowed = std::make_shared<cuda::BorrowedArray>(context, array);
  rows_.array = array;
  texels_ = borrowed->surface();
  memory_ = owned_by(device, borrowed);
  borrowed->on_release(std::move(release));
}

Texture::Texture(const DevicePtr& device, const cuda::GlTexture& texture, indwell_texture_format format) {
  register_object(device, texture, format);
}

Texture::Texture(const DevicePtr& device, const cuda::D3d11Texture& texture, indwell_texture_format format) {
  cuda::texture_format(format);
  register_object(device, texture, format);
}

Texture::Texture(const DevicePtr& device, std::uint32_t gl_buffer, std::uint64_t offset,
                 const indwell_texture_info& info)
    : info_{0, info.width, info.height, info.format, INDWELL_TILING_LINEAR, info.row_pitch, 1} {
  check_description(info_);
  info_.row_pitch = checked_pitch(info.row_pitch, row_bytes());
  const std::uint64_t size = (info.height - 1) * info_.row_pitch + row_bytes();
  register_object(device, cuda::GlBuffer{gl_buffer, offset, size, info_.row_pitch}, info.format);
}

template <typename Object>
void Texture::register_object(const DevicePtr& device, const Object& object, indwell_texture_format format) {
  const cuda::ContextPtr& context = context_for_import(*device);
  Operation operation(device, nullptr);
  registration_ = std::make_unique<cuda::Registration>(context, object);
  memory_ = owned_by(device, nullptr);
  with_rows(operation, [&](const cuda::Rows& rows) {
    if (rows.array != nullptr) info_ = cuda::describe_array(rows.array, format);
  });
  operation.finish();
}

void Texture::with_rows(Operation& operation, const std::function<void(const cuda::Rows&)>& use) const {
  operation.note_work();
  if (registration_) {
    registration_->while_mapped(operation.native(), use);
  } else {
    use(rows_);
  }
}

std::uint64_t Texture::row_bytes() const {
  const cuda::TextureFormat& texel = cuda::texture_format(info_.format);
  return std::uint64_t{info_.width} * texel.channels * texel.channel_size;
}

void Texture::check_usable_on(const Device& user) const {
  check_same_context(*device(), user, "texture");
}

cuda::Rows Texture::begin_copy(Operation& operation, const Buffer& buffer, std::uint64_t pitch) const {
  check_usable_on(*operation.device());
  if (buffer.space == Space::kPageable) {
    fail(INDWELL_ERROR_INVALID_ARGUMENT, "a texture's pixels go to and from device or pinned memory, not pageable");
  }
  pitch = checked_pitch(pitch, row_bytes());
  const std::uint64_t needed = (info_.height - 1) * pitch + row_bytes();
  if (needed > buffer.size) {
    throw Error(INDWELL_ERROR_BUFFER_TOO_SMALL,
                format("a {}x{} texture needs {} bytes, and the buffer has {} from the offset on", info_.width,
                       info_.height, needed, buffer.size),
                needed, buffer.size);
  }
  if (buffer.slice(0, needed).overlaps(memory_)) fail(INDWELL_ERROR_OVERLAP, "the buffer and the texture overlap");
  operation.use(memory_);
  operation.use(buffer);
  return {.data = buffer.data, .pitch = pitch};
}

void Texture::copy_to(Operation& operation, const Buffer& buffer, std::uint64_t pitch) const {
  const cuda::Rows target = begin_copy(operation, buffer, pitch);
  with_rows(operation, [&](const cuda::Rows& own) {
    cuda::copy_rows(target, own, row_bytes(), info_.height, operation.native());
  });
}

void Texture::copy_from(Operation& operation, const Buffer& buffer, std::uint64_t pitch) const {
  const cuda::Rows source = begin_copy(operation, buffer, pitch);
  with_rows(operation, [&](const cuda::Rows& own) {
    cuda::copy_rows(own, source, row_bytes(), info_.height, operation.native());
  });
}

Semaphore::Semaphore(const DevicePtr& device, const indwell_handle& handle)
    : binary_(handle.kind == INDWELL_HANDLE_VULKAN_BINARY_SEMAPHORE_FD ||
              handle.kind == INDWELL_HANDLE_VULKAN_BINARY_SEMAPHORE_WIN32) {
  const cuda::ContextPtr& context = context_for_import(*device);
  const cuda::ContextScope scope(context.get());
  scope.check();
  auto imported = std::make_shared<cuda::ExternalSemaphore>(context, handle);
  native_ = imported.get();
  life_ = owned_by(device, std::move(imported));
}

void Semaphore::check_use(const Stream& stream, std::uint64_t value) const {
  check_same_context(*life_.storage->device(), *stream.device(), "semaphore");
  if (binary_ && value != 0) fail(INDWELL_ERROR_INVALID_ARGUMENT, "a binary semaphore takes 0, not {}", value);
}

void Semaphore::wait(const Stream& stream, std::uint64_t value, bool signalled_later) const {
  check_use(stream, value);
  if (binary_ && signalled_later) {
    fail(INDWELL_ERROR_INVALID_ARGUMENT,
         "a binary semaphore's signal must be submitted before the wait. Use a timeline semaphore");
  }
  Operation operation(stream.device(), &stream);
  operation.use(life_);
  const auto enqueue = [&] {
    native_->wait(value, operation.native());
    return operation.mark();
  };
  if (signalled_later) {
    cuda::add_pending_wait(*stream.device()->context(), native_, value, enqueue);
  } else {
    enqueue();
  }
}

void Semaphore::signal(const Stream& stream, std::uint64_t value) const {
  check_use(stream, value);
  Operation operation(stream.device(), &stream);
  operation.use(life_);
  native_->signal(value, operation.native());
  operation.finish();
}

void Semaphore::mark_submitted(std::uint64_t value) const noexcept {
  cuda::lift_pending_waits(native_, value);
}

}  // namespace iw
