// FFmpeg's frames as images, in host or CUDA memory. A program that includes this links libavutil, 5.1 or later.
#pragma once

#include "indwell/indwell.hpp"

#ifdef INDWELL_CPP_USABLE

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>
#include <new>
#include <string>
#include <vector>

extern "C" {
#include <libavutil/frame.h>
#include <libavutil/hwcontext.h>
#include <libavutil/imgutils.h>
#include <libavutil/pixdesc.h>
}

namespace indwell::ffmpeg {
namespace detail {

/// How AVCUDADeviceContext begins. Its own header needs the CUDA toolkit's.
struct CudaDevice {
  void* context;
  void* stream;
};

inline const CudaDevice& cuda_device_of(const AVBufferRef* reference) {
  const auto* device = reference != nullptr ? reinterpret_cast<const AVHWDeviceContext*>(reference->data) : nullptr;
  if (device == nullptr || device->type != AV_HWDEVICE_TYPE_CUDA) {
    throw Error(INDWELL_ERROR_INVALID_ARGUMENT, "FFmpeg's hardware device is not of the type AV_HWDEVICE_TYPE_CUDA");
  }
  return *static_cast<const CudaDevice*>(device->hwctx);
}

inline Pixels pixels_of(AVPixelFormat format) {
  using enum Pixels;
  static constexpr std::array<std::pair<AVPixelFormat, Pixels>, 28> kFormats{{
      {AV_PIX_FMT_NV12, kNv12},       {AV_PIX_FMT_P010, kP010},      {AV_PIX_FMT_P016, kP016},
      {AV_PIX_FMT_YUV420P, kI420},    {AV_PIX_FMT_YUVJ420P, kI420},  {AV_PIX_FMT_YUV422P, kI422},
      {AV_PIX_FMT_YUVJ422P, kI422},   {AV_PIX_FMT_YUV444P, kI444},   {AV_PIX_FMT_YUVJ444P, kI444},
      {AV_PIX_FMT_YUV420P10, kI010},  {AV_PIX_FMT_YUV422P10, kI210}, {AV_PIX_FMT_YUV444P10, kI410},
      {AV_PIX_FMT_YUV444P16, kI416},  {AV_PIX_FMT_YUYV422, kYuyv},   {AV_PIX_FMT_UYVY422, kUyvy},
      {AV_PIX_FMT_GRAY8, kGray8},     {AV_PIX_FMT_GRAY16, kGray16},  {AV_PIX_FMT_GRAYF32, kGray32f},
      {AV_PIX_FMT_RGB24, kRgb8},      {AV_PIX_FMT_BGR24, kBgr8},     {AV_PIX_FMT_RGBA, kRgba8},
      {AV_PIX_FMT_BGRA, kBgra8},      {AV_PIX_FMT_RGB0, kRgba8},     {AV_PIX_FMT_BGR0, kBgra8},
      {AV_PIX_FMT_RGB48, kRgb16},     {AV_PIX_FMT_RGBA64, kRgba16},  {AV_PIX_FMT_X2BGR10, kRgb10a2},
      {AV_PIX_FMT_X2RGB10, kBgr10a2},
  }};
  const auto found = std::ranges::find(kFormats, format, &std::pair<AVPixelFormat, Pixels>::first);
  if (found != kFormats.end()) return found->second;
  const char* name = av_get_pix_fmt_name(format);
  throw Error(INDWELL_ERROR_UNSUPPORTED, std::string("FFmpeg's pixel format ") + (name != nullptr ? name : "none") +
                                             " is none of indwell's. Convert it with libswscale first");
}

inline bool is_jpeg(AVPixelFormat format) noexcept {
  return format == AV_PIX_FMT_YUVJ420P || format == AV_PIX_FMT_YUVJ422P || format == AV_PIX_FMT_YUVJ444P;
}

inline Yuv yuv_of(const AVFrame& frame, bool full) {
  AVColorSpace space = frame.colorspace;
  if (space == AVCOL_SPC_UNSPECIFIED) {
    space = !full && (frame.width >= 1280 || frame.height > 576) ? AVCOL_SPC_BT709 : AVCOL_SPC_SMPTE170M;
  }
  if (space == AVCOL_SPC_BT709) return full ? Yuv::kBt709Full : Yuv::kBt709;
  if (space == AVCOL_SPC_BT2020_NCL) return full ? Yuv::kBt2020Full : Yuv::kBt2020;
  if (space == AVCOL_SPC_BT470BG || space == AVCOL_SPC_SMPTE170M) return full ? Yuv::kBt601Full : Yuv::kBt601;
  const char* name = av_color_space_name(space);
  throw Error(INDWELL_ERROR_UNSUPPORTED, std::string("the frame's colour space, ") +
                                             (name != nullptr ? name : "unknown") +
                                             ", is not BT.601, BT.709 or BT.2020");
}

inline Siting siting_of(const AVFrame& frame, bool jpeg) noexcept {
  switch (frame.chroma_location) {
    case AVCHROMA_LOC_UNSPECIFIED:
      return jpeg ? Siting::kCenter : Siting::kLeft;
    case AVCHROMA_LOC_TOPLEFT:
      return Siting::kTopLeft;
    case AVCHROMA_LOC_LEFT:
    case AVCHROMA_LOC_BOTTOMLEFT:
      return Siting::kLeft;
    default:
      return Siting::kCenter;
  }
}

inline AVPixelFormat stored_format(const AVFrame& frame) noexcept {
  if (frame.format != AV_PIX_FMT_CUDA || frame.hw_frames_ctx == nullptr)
    return static_cast<AVPixelFormat>(frame.format);
  return reinterpret_cast<const AVHWFramesContext*>(frame.hw_frames_ctx->data)->sw_format;
}

}  // namespace detail

/// A device in the context of FFmpeg's CUDA device, which must outlive it and all that is made from it.
inline Device adopt(const AVBufferRef* hardware_device, const DeviceOptions& options = {}) {
  return Device::adopt(detail::cuda_device_of(hardware_device).context, options);
}

/// The stream on which FFmpeg writes and reads its CUDA frames. Work queued there needs no other ordering.
inline Stream stream_of(const Device& device, const AVBufferRef* hardware_device) {
  return device.wrap_stream(detail::cuda_device_of(hardware_device).stream);
}

/// A frame that does not say is taken, as players take it, for BT.709 if it is HD, with its chroma on the left.
inline PixelLayout layout_of(const AVFrame& frame) {
  const AVPixelFormat format = detail::stored_format(frame);
  PixelLayout layout{detail::pixels_of(format), static_cast<std::uint32_t>(frame.width),
                     static_cast<std::uint32_t>(frame.height)};
  if (layout.format >= Pixels::kNv12 && layout.format <= Pixels::kUyvy) {
    layout.yuv = detail::yuv_of(frame, frame.color_range == AVCOL_RANGE_JPEG || detail::is_jpeg(format));
    layout.siting = detail::siting_of(frame, detail::is_jpeg(format));
  }
  return layout;
}

/// The frame's pixels, in place. A CUDA frame stays referenced until the image is gone and the work on it is done, so
/// the caller may let go of it at once. A frame in host memory must outlive the calls that use the image.
inline Image image_of(const Device& device, const AVFrame& frame, const PixelLayout& layout) {
  const AVPixelFormat format = detail::stored_format(frame);
  std::shared_ptr<AVFrame> held;
  if (frame.format == AV_PIX_FMT_CUDA) {
    if (!device.is_gpu()) throw Error(INDWELL_ERROR_WRONG_DEVICE, "the frame is on a GPU, and the device is the CPU");
    held.reset(av_frame_clone(&frame), [](AVFrame* clone) { av_frame_free(&clone); });
    if (!held) throw std::bad_alloc();
  }
  const AVFrame& owner = held ? *held : frame;
  std::vector<Plane> planes;
  for (int i = 0; i < av_pix_fmt_count_planes(format); ++i) {
    const std::int64_t pitch = owner.linesize[i];
    if (!held) {
      planes.push_back(Plane::at(Memory::kHost, owner.data[i], pitch));
      continue;
    }
    const int rows = i == 0 ? frame.height : AV_CEIL_RSHIFT(frame.height, av_pix_fmt_desc_get(format)->log2_chroma_h);
    const std::int64_t reach = std::abs(pitch) * (rows - 1);
    const std::int64_t before = pitch < 0 ? reach : 0;
    const auto size = static_cast<std::uint64_t>(reach + av_image_get_linesize(format, frame.width, i));
    planes.emplace_back(device.wrap<std::byte>(owner.data[i] - before, size, Memory::kDevice, [held] {}), pitch,
                        static_cast<std::uint64_t>(before));
  }
  return Image::of_planes(planes, layout);
}

inline Image image_of(const Device& device, const AVFrame& frame) {
  return image_of(device, frame, layout_of(frame));
}

}  // namespace indwell::ffmpeg

#endif
