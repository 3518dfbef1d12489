#include "image/staging.hpp"

#include <cstring>
#include <vector>

#include "cuda/external.hpp"

namespace iw::image {
namespace {

Buffer stage(Operation& operation, const Buffer& buffer, bool fill) {
  operation.use(buffer);
  if (!operation.device()->is_gpu() || buffer.space == Space::kDevice || buffer.size == 0) return buffer;
  return operation.device()->memory().with_room([&] {
    Buffer staged = operation.allocate(buffer.size);
    if (fill) operation.copy(staged, buffer);
    return staged;
  });
}

void deliver_rows(Operation& operation, const Buffer& target, const Buffer& staged, std::uint64_t row_size,
                  std::uint64_t pitch) {
  if (staged.data == target.data || row_size == pitch) return deliver(operation, target, staged);
  const std::uint64_t count = target.size / pitch + 1;
  const auto copy_rows = [&](std::byte* to, std::uint64_t its_pitch) {
    operation.note_work();
    cuda::copy_rows({.data = to, .pitch = its_pitch}, {.data = staged.data, .pitch = pitch}, row_size, count,
                    operation.native());
  };
  if (target.space == Space::kPinned) return copy_rows(target.data, pitch);
  // The gaps were never written, and need not cross the bus.
  const Buffer packed = operation.device()->memory().with_room([&] { return operation.allocate(count * row_size); });
  copy_rows(packed.data, row_size);
  std::vector<std::byte> rows(packed.size);
  operation.copy({nullptr, rows.data(), rows.size(), Space::kPageable}, packed);
  for (std::uint64_t row = 0; row < count; ++row)
    std::memcpy(target.data + row * pitch, &rows[row * row_size], row_size);
}

/// Kernels read only gray and RGB textures in place, and only through a surface object.
bool is_copied_texture(const Pictures& pictures, const PlaneMemory& plane) {
  return plane.texture != nullptr && plane.bytes.size == 0 && pictures.surface.texels == 0;
}

}  // namespace

Buffer stage_source(Operation& operation, const Buffer& source) {
  return stage(operation, source, true);
}

Buffer stage_target(Operation& operation, const Buffer& target) {
  return stage(operation, target, false);
}

void deliver(Operation& operation, const Buffer& target, const Buffer& staged) {
  if (staged.data != target.data) operation.copy(target, staged);
}

Staged::Staged(Operation& operation, const Pictures& pictures, bool is_source) : pictures_(&pictures) {
  for (std::size_t i = 0; i < pictures.plane_count; ++i) {
    const PlaneMemory& plane = pictures.planes.at(i);
    if (!is_copied_texture(pictures, plane)) {
      planes_.at(i) = stage(operation, plane.bytes, is_source || plane.row_size == 0);
      continue;
    }
    const std::uint64_t size = plane.texture->row_bytes() * plane.texture->info().height;
    planes_.at(i) = operation.device()->memory().with_room([&] { return operation.allocate(size); });
    if (is_source) plane.texture->copy_to(operation, planes_.at(i), 0);
  }
}

Surface Staged::surface() const noexcept {
  Surface surface = pictures_->surface;
  if (surface.texels != 0) return surface;
  const auto address = [&](std::size_t i) { return planes_[pictures_->plane_of(i)].data + pictures_->origins[i]; };
  surface.data = address(0);
  surface.chroma.u = address(1);
  surface.chroma.v = address(2);
  return surface;
}

void Staged::deliver(Operation& operation) const {
  for (std::size_t i = 0; i < pictures_->plane_count; ++i) {
    const PlaneMemory& plane = pictures_->planes.at(i);
    if (is_copied_texture(*pictures_, plane)) {
      plane.texture->copy_from(operation, planes_.at(i), 0);
    } else {
      deliver_rows(operation, plane.bytes, planes_.at(i), plane.row_size, plane.pitch);
    }
  }
}

}  // namespace iw::image
