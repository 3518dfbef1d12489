// What only the C and C++ interfaces can reach. The arithmetic is tested in tests/python/engine.
#include <gmock/gmock.h>

#include "support/cuda.hpp"
#include "support/fixture.hpp"

namespace indwell {
namespace {

using testing::Each;
using testing::ElementsAre;

using Vision = support::OnDevice;
ON_BOTH_DEVICES(Vision);
using GpuVision = support::OnGpu;

/// A YOLO head of one class, for a 4x4 input. Its boxes are the left and the right half of the middle rows.
const std::vector<float> kHalves{1, 3, 2, 2, 2, 2, 2, 2, 0.5F, 0.75F};

TEST_P(Vision, BoxesGoBackThroughTheLetterboxAndDriveCrops) {
  const std::vector<std::uint8_t> pixels{0, 255};
  const Image frame(pixels, {Pixels::kGray8, 2, 1});
  const Mapping mapping =
      image_to_tensor(stream, frame, Tensor::allocate(stream, Type::kFloat32, {4, 4}), {.fit = Fit::kLetterbox});
  const Detections found = detect(stream, {{kHalves, {1, 5, 2}}}, {mapping}, {.limit = 3});
  const Tensor crops = Tensor::allocate(stream, Type::kFloat32, {3, 1, 1, 1});
  boxes_to_tensor(stream, {frame}, found.boxes, found.counts, crops, {.pad = 7});
  EXPECT_THAT(crops.read<float>(stream), ElementsAre(1, 0, 7));

  const std::vector<Detection> read = found.read(stream).at(0);
  ASSERT_EQ(read.size(), 2U);
  const auto& [box, score, kind] = read[0];
  EXPECT_THAT((std::array{box.x, box.y, box.width, box.height, score}), ElementsAre(1, 0, 1, 1, 0.75F));
}

TEST_P(Vision, WrongResultsAreNamedAndNotWritten) {
  std::vector<float> head = kHalves;
  std::vector<float> boxes(8, 9);
  std::vector<std::int32_t> count{9};
  const auto into = [&](const Detections& target) { detect(stream, {{head, {1, 5, 2}}}, {}, {}, target); };
  const Tensor good(boxes, {1, 2, 4});
  EXPECT_FAILS(INVALID_ARGUMENT, ("detections.counts"), into({good}));
  EXPECT_FAILS(SHAPE_MISMATCH, ("[1, K, 4]"), into({{boxes, {2, 4}}, {count, {1}}}));
  EXPECT_FAILS(BUFFER_TOO_SMALL, ("detections.boxes"), into({{boxes, {1, 3, 4}}, {count, {1}}}));
  EXPECT_FAILS(TYPE_MISMATCH, ("counts", "int32"), into({good, {head, {1}}}));
  EXPECT_FAILS(SHAPE_MISMATCH, ("scores", "[1, 2]"), into({good, {count, {1}}, {head, {1, 3}}}));
  EXPECT_FAILS(OVERLAP, ("overlaps"), into({good, {count, {1}}, {head, {1, 2}}}));
  EXPECT_THAT(boxes, Each(9));
  into({good, {count, {1}}});
  EXPECT_THAT(boxes, ElementsAre(2, 1, 4, 3, 0, 1, 2, 3));
}

TEST_P(Vision, ATilerOutlivesItsSession) {
  const Tiler tiler(load("negative"), stream, 30, 1, {.tile_width = 12, .tile_height = 12, .overlap = 1});
  const Tensor result = tiler.run(stream, {std::vector(90, 0.25F), {1, 3, 1, 30}});
  EXPECT_EQ(std::ranges::count(result.read<float>(stream), 0.75F), 87);
}

TEST_F(GpuVision, WarmTilesAndDetectionsOnlyEnqueue) {
  const Tiler tiler(load("negative"), stream, 64, 64, {.tile_width = 40, .tile_height = 40, .overlap = 1});
  const PixelLayout layout{Pixels::kRgb8, 64, 64};
  const auto black = device.create(std::vector<std::uint8_t>(std::size_t{64} * 64 * 3));
  const auto result = device.allocate<std::uint8_t>(black.size());
  const Tensor head(device.create(kHalves), {1, 5, 2});
  const auto frame = [&] {
    tiler.run(stream, {black, layout}, {result, layout});
    return detect(stream, {head});
  };
  Detections found = frame();
  found = frame();
  stream.synchronize();
  support::Gate gate(device, stream);
  for (int i = 0; i < 3; ++i) found = frame();
  gate.open();
  EXPECT_THAT(found.counts.read<std::int32_t>(stream), ElementsAre(2));
  EXPECT_THAT(result.read(stream), Each(255));
}

}  // namespace
}  // namespace indwell
