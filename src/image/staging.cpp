#include "image/staging.hpp"

#include <vector>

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
  Buffer rows = staged;
  std::vector<std::byte> downloaded;
  if (target.space == Space::kPageable) {  // else every row would wait for the device
    downloaded.resize(staged.size);
    rows = {nullptr, downloaded.data(), staged.size, Space::kPageable};
    operation.copy(rows, staged);
  }
  for (std::uint64_t at = 0; at < target.size; at += pitch) {
    operation.copy(target.slice(at, row_size), rows.slice(at, row_size));
  }
}

}  // namespace iw::image
