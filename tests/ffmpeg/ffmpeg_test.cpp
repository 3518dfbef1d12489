// <indwell/ffmpeg.hpp>, on the recording driver. FFmpeg would open the real one, so CUDA frames are put together here.
#include <gmock/gmock.h>

#include <atomic>
#include <indwell/ffmpeg.hpp>
#include <thread>

#include "support/cuda.hpp"
#include "support/fixture.hpp"

extern "C" {
#include <libavutil/hwcontext_cuda.h>
}

namespace indwell {
namespace {

using Frame = std::unique_ptr<AVFrame, decltype([](AVFrame* frame) { av_frame_free(&frame); })>;
using testing::FloatNear;
using testing::Pointwise;

const std::vector<float> kOrange{1, 0.5F, 0};

Frame frame_of(AVPixelFormat format, int width = 5, int height = 3) {
  Frame frame(av_frame_alloc());
  frame->format = format;
  frame->width = width;
  frame->height = height;
  return frame;
}

template <typename T>
AVBufferRef* reference_to(
    T* data, void (*release)(void*, std::uint8_t*) = [](void*, std::uint8_t*) {}, void* with = nullptr) {
  return av_buffer_create(reinterpret_cast<std::uint8_t*>(data), sizeof(T), release, with, 0);
}

TEST(Ffmpeg, EachFormatIsWrittenWhereItsDescriptorReadsIt) {
  const Device cpu = Device::cpu();
  const Stream stream = cpu.create_stream();
  int known = 0;
  for (const AVPixFmtDescriptor* each = nullptr; (each = av_pix_fmt_desc_next(each)) != nullptr;) {
    SCOPED_TRACE(each->name);
    const Frame frame = frame_of(av_pix_fmt_desc_get_id(each));
    if (support::fails_with(INDWELL_ERROR_UNSUPPORTED, {each->name}, [&] { ffmpeg::layout_of(*frame); })) continue;
    ++known;
    frame->color_range = AVCOL_RANGE_JPEG;
    ASSERT_EQ(av_frame_get_buffer(frame.get(), 0), 0);
    tensor_to_image(stream, Tensor(kOrange, {3, 1, 1}), ffmpeg::image_of(cpu, *frame));

    const bool rgb = (each->flags & AV_PIX_FMT_FLAG_RGB) != 0;
    const std::vector<float> expected = rgb ? kOrange : std::vector{0.5925F, 0.1656F, 0.7907F};
    for (int c = 0; c < std::min<int>(each->nb_components, 3); ++c) {
      const int x = c == 0 ? 4 : 4 >> each->log2_chroma_w;
      const int y = c == 0 ? 2 : 2 >> each->log2_chroma_h;
      std::uint32_t code = 0;
      av_read_image_line2(&code, const_cast<const std::uint8_t**>(frame->data), frame->linesize, each, x, y, c, 1, 0,
                          4);
      const float value = (each->flags & AV_PIX_FMT_FLAG_FLOAT) != 0
                              ? reinterpret_cast<const float*>(frame->data[0])[0]
                              : static_cast<float>(code) / static_cast<float>((1 << each->comp[c].depth) - 1);
      EXPECT_NEAR(value, expected[c], 0.005F);
    }
  }
  EXPECT_EQ(known, 28);
}

TEST(Ffmpeg, AFrameSaysHowItsColoursAreEncoded) {
  const auto encoding = [](const Frame& frame) {
    const PixelLayout layout = ffmpeg::layout_of(*frame);
    return std::pair(layout.yuv, layout.siting);
  };
  EXPECT_EQ(encoding(frame_of(AV_PIX_FMT_NV12, 720, 576)), std::pair(Yuv::kBt601, Siting::kLeft));
  EXPECT_EQ(encoding(frame_of(AV_PIX_FMT_NV12, 1280, 536)), std::pair(Yuv::kBt709, Siting::kLeft));
  EXPECT_EQ(encoding(frame_of(AV_PIX_FMT_YUVJ420P, 1920, 1080)), std::pair(Yuv::kBt601Full, Siting::kCenter));
  const Frame frame = frame_of(AV_PIX_FMT_P010);
  frame->colorspace = AVCOL_SPC_BT2020_NCL;
  frame->chroma_location = AVCHROMA_LOC_TOPLEFT;
  EXPECT_EQ(encoding(frame), std::pair(Yuv::kBt2020, Siting::kTopLeft));
  frame->colorspace = AVCOL_SPC_ICTCP;
  EXPECT_FAILS(UNSUPPORTED, ("ictcp"), encoding(frame));
}

TEST(Ffmpeg, ACudaFrameIsHeldUntilItsWorkIsDone) {
  const Device own = Device::cuda();
  const Stream theirs = own.create_stream();
  AVCUDADeviceContext cuda{};
  {
    const support::InContext inside(own);
    cuda = {support::current_context(), theirs.native<CUstream>(), nullptr};
  }
  AVHWDeviceContext hardware{.type = AV_HWDEVICE_TYPE_CUDA, .hwctx = &cuda};
  const AVBufferRef reference{.data = reinterpret_cast<std::uint8_t*>(&hardware)};
  const Device device = ffmpeg::adopt(&reference);
  const Stream stream = ffmpeg::stream_of(device, &reference);
  EXPECT_EQ(stream.native(), theirs.native());

  const support::DeviceBlock block(device, 1024);
  AVHWFramesContext pool{.sw_format = AV_PIX_FMT_NV12};
  std::atomic<bool> released = false;
  Frame frame = frame_of(AV_PIX_FMT_CUDA);
  frame->hw_frames_ctx = reference_to(&pool);
  frame->buf[0] =
      reference_to(&pool, [](void* flag, std::uint8_t*) { *static_cast<std::atomic<bool>*>(flag) = true; }, &released);
  for (const int plane : {0, 1}) {
    frame->data[plane] = block.data<std::uint8_t>() + 512 * plane;
    frame->linesize[plane] = 64;
  }
  EXPECT_FAILS(WRONG_DEVICE, ("CPU"), ffmpeg::image_of(Device::cpu(), *frame));
  tensor_to_image(stream, Tensor(kOrange, {3, 1, 1}), ffmpeg::image_of(device, *frame));

  const Tensor color = Tensor::allocate(stream, Type::kFloat32, {3, 1, 1});
  support::Gate gate(device, stream);
  image_to_tensor(stream, ffmpeg::image_of(device, *frame), color);
  frame.reset();
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  EXPECT_FALSE(released);
  gate.open();
  EXPECT_THAT(color.read<float>(stream), Pointwise(FloatNear(0.01F), kOrange));
  for (int i = 0; i < 5000 && !released; ++i) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  EXPECT_TRUE(released);
}

}  // namespace
}  // namespace indwell
