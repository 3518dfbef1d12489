#include <gmock/gmock.h>

#include "support/fixture.hpp"

namespace {

using GpuEngine = support::OnGpu;

TEST_F(GpuEngine, AScatterOutOfRangeWritesNothingAroundItsOutput) {
  const auto session = load("scatter_rows", {.executor = indwell::Executor::kEngine});
  constexpr std::int64_t kRows = 8;
  constexpr std::size_t kCount = kRows * 8;
  const std::vector<float> before(3 * kCount, -1);
  const auto room = device.allocate(before.size() * sizeof(float));
  const indwell::Tensor y(room.slice(kCount * sizeof(float), kCount * sizeof(float)), indwell::Type::kFloat32,
                          {kRows, 8});
  const auto row = device.allocate(sizeof(std::int64_t));
  for (const std::int64_t index : {kRows, 2 * kRows - 1, -kRows - 1, -2 * kRows, std::int64_t{3}}) {
    room.write(stream, std::as_bytes(std::span(before)));
    row.write(stream, std::as_bytes(std::span(&index, 1)));
    session.run(stream, {{"row", indwell::Tensor(row, indwell::Type::kInt64, {1, 1})}}, {{"y", y}});
    std::vector<float> expected = before;
    std::fill_n(expected.begin() + kCount, kCount, 0);
    if (index == 3) {
      std::fill_n(expected.begin() + kCount + index * 8, 8, 1);
    } else {
      EXPECT_FAILS(RUN_FAILED, ("ScatterND", "out of range"), stream.synchronize());
    }
    EXPECT_EQ(indwell::Tensor(room, indwell::Type::kFloat32, {3 * kRows, 8}).read<float>(stream), expected) << index;
  }
}

}  // namespace
