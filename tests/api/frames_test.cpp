// What only C and C++ can say about a frame. tests/python/test_frames.py checks the pixels of each format.
#include <gmock/gmock.h>

#include <cstddef>
#include <indwell/indwell.hpp>
#include <numeric>

#include "support/fixture.hpp"

namespace indwell {
namespace {

using Bytes = std::vector<std::uint8_t>;
using testing::Each;
using testing::ElementsAre;

using Frames = support::OnDevice;
ON_BOTH_DEVICES(Frames);

Bytes counting(std::size_t size) {
  Bytes bytes(size);
  std::iota(bytes.begin(), bytes.end(), std::uint8_t{60});
  return bytes;
}

Bytes colors_of(const Stream& stream, const Image& image) {
  Bytes colors(std::size_t{3} * image.width() * image.height());
  image_to_tensor(stream, image, Tensor(colors, {3, image.height(), image.width()}));
  return colors;
}

TEST_P(Frames, PlanesInOneBlockLieAsFfmpegPacksThem) {
  const auto block = device.create(counting(128));
  const auto same = [&](const PixelLayout& layout, List<Plane> planes) {
    EXPECT_EQ(colors_of(stream, Image(block, layout)), colors_of(stream, Image::of_planes(planes, layout)));
  };
  same({Pixels::kI420, 5, 3}, {{block, 5}, {block, 3, 15}, {block, 3, 21}});
  same({Pixels::kI420, 5, 3, 8, 32}, {{block, 8}, {block, 4, 32}, {block, 4, 40}});
  same({Pixels::kI444, 5, 3}, {{block, 5}, {block, 5, 15}, {block, 5, 30}});
  same({Pixels::kI210, 5, 3}, {{block, 10}, {block, 6, 30}, {block, 6, 48}});
  same({Pixels::kP010, 5, 3}, {{block, 12}, {block, 12, 36}});
  // U and V may share their rows.
  colors_of(stream, Image::of_planes({{block, 8}, {block, 8, 32}, {block, 8, 36}}, {Pixels::kI420, 8, 4}));
}

TEST_P(Frames, PitchesMayBeNegativeOrSetChannelsApart) {
  const Bytes host = counting(12);
  const auto block = device.create(host);
  const auto flipped = ElementsAre(66, 69, 60, 63, 67, 70, 61, 64, 68, 71, 62, 65);
  const PixelLayout layout{Pixels::kRgb8, 2, 2};
  EXPECT_THAT(colors_of(stream, Image::of_planes({{block, -6, 6}}, layout)), flipped);
  EXPECT_THAT(colors_of(stream, Image::of_planes({Plane::at(Memory::kHost, &host[6], -6)}, layout)), flipped);
  EXPECT_THAT(colors_of(stream, Image(host, {.format = Pixels::kRgb8, .width = 2, .height = 2, .bottom_up = true})),
              flipped);
  EXPECT_EQ(colors_of(stream, Image(host, {.format = Pixels::kRgb8, .width = 2, .height = 2, .channel_pitch = 4})),
            host);
}

TEST_P(Frames, BytesThatAreNoPixelsStayAsTheyWere) {
  const std::vector<float> white(3, 1.0F);
  for (const Memory memory : {Memory::kDevice, Memory::kPinned, Memory::kHost}) {
    const auto yuyv = device.create(Bytes(8, 7), memory);
    tensor_to_image(stream, Tensor(white, {3, 1, 1}), Image(yuyv, {Pixels::kYuyv, 3, 1}));
    EXPECT_THAT(yuyv.read(stream), ElementsAre(235, 128, 235, 128, 235, 128, 7, 128));
    const auto nv12 = device.create(Bytes(8, 7), memory);
    tensor_to_image(stream, Tensor(white, {3, 1, 1}), Image(nv12, {Pixels::kNv12, 1, 2, 3}));
    EXPECT_THAT(nv12.read(stream), ElementsAre(235, 7, 7, 235, 7, 7, 128, 128));
  }
}

TEST_P(Frames, AProgramBuiltBeforeThePlanesStillRuns) {
  const Bytes pixel{1, 2, 3};
  indwell_image image = Image(pixel, {Pixels::kRgb8, 1, 1}).native();
  image.struct_size = offsetof(indwell_image, chroma);
  image.pixel_pitch = image.siting = -1;
  Bytes colors(6);
  const std::array images{image, image};
  check(indwell_image_to_tensor(stream.handle(), images.data(), &Tensor(colors, {2, 3, 1, 1}).native(), nullptr,
                                nullptr));
  EXPECT_THAT(colors, ElementsAre(1, 2, 3, 0, 0, 0));
}

TEST_P(Frames, WrongPlanesAreNamedAndNothingIsWritten) {
  const auto room = device.create(Bytes(256, 7));
  const auto y = room.slice(0, 64);
  const auto uv = room.slice(64, 32);
  const std::vector<float> white(3, 1.0F);
  const auto write = [&](List<Plane> planes, const PixelLayout& layout) {
    tensor_to_image(stream, Tensor(white, {3, 1, 1}), Image::of_planes(planes, layout));
  };
  const PixelLayout nv12{Pixels::kNv12, 8, 8};
  const PixelLayout rgb{Pixels::kRgb8, 4, 4};
  EXPECT_FAILS(BUFFER_TOO_SMALL, ("UV plane", "32", "31"), write({y, uv.slice(0, 31)}, nv12));
  EXPECT_FAILS(INVALID_ARGUMENT, ("row pitch of 7", "UV plane"), write({y, {uv, 7}}, nv12));
  EXPECT_FAILS(INVALID_ARGUMENT, ("NV12 has two planes", "three"), write({y, uv, uv}, nv12));
  EXPECT_FAILS(INVALID_ARGUMENT, ("I420 has three planes"), write({y, uv}, {Pixels::kI420, 8, 8}));
  EXPECT_FAILS(INVALID_ARGUMENT, ("RGB8 has one plane"), write({y, uv}, rgb));
  EXPECT_FAILS(OVERLAP, ("Y plane and the UV plane"), write({y, {room, 8, 60}}, nv12));
  EXPECT_FAILS(INVALID_POINTER, ("UV plane", "multiple of 2"), write({y, {room, 0, 65}}, {Pixels::kP010, 4, 4}));
  EXPECT_FAILS(INVALID_ARGUMENT, ("own address"), write({{room, -8, 128}}, nv12));
  EXPECT_FAILS(OUT_OF_BOUNDS, ("36 bytes lie before", "bottom_up"), write({{room, -12, 35}}, rgb));
  EXPECT_FAILS(INVALID_ARGUMENT, ("row pitch"), write({{room, INT64_MIN}}, rgb));
  EXPECT_FAILS(INVALID_ARGUMENT, ("share their bytes"),
               write({room}, {.format = Pixels::kRgb8, .width = 4, .height = 4, .channel_pitch = 15}));
  EXPECT_FAILS(INVALID_ARGUMENT, ("takes no `pixel_pitch`"),
               write({room}, {.format = Pixels::kNv12, .width = 4, .height = 4, .pixel_pitch = 2}));
  EXPECT_FAILS(INVALID_ARGUMENT, ("siting"), write({room}, {Pixels::kNv12, 4, 4, 0, 0, Yuv::kBt709, Siting{4}}));
  EXPECT_FAILS(INVALID_ARGUMENT, ("YUV encoding"), write({room}, {Pixels::kNv12, 4, 4, 0, 0, Yuv{6}}));
  EXPECT_FAILS(OUT_OF_BOUNDS, ("images[1]"),
               images_to_tensor(stream, {Image(y, rgb), Image(uv, rgb)}, Tensor(room.slice(128, 6), {2, 3, 1, 1})));
  EXPECT_THAT(room.read(stream), Each(7));
}

}  // namespace
}  // namespace indwell
