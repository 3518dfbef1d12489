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

void deliver_rows(Operation& operation, const Buffer& target, const Buffer& staged, std::uint64_t row_size,
                  std::uint64_t pitch) {
  if (staged.data == target.data || row_size == pitch) return deliver(operation, target, staged);
  if (target.space == Space::kPinned) {
    operation.note_work();
    cuda::copy_rows({.data = target.data, .pitch = pitch}, {.data = staged.data, .pitch = pitch}, row_size,
                    target.size / pitch + 1, operation.native());
    return;
  }
  std::vector<std::byte> rows(staged.size);
  operation.copy({nullptr, rows.data(), rows.size(), Space::kPageable}, staged);
  for (std::uint64_t at = 0; at < target.size; at += pitch) std::memcpy(target.data + at, &rows[at], row_size);
}

}  // namespace iw::image
