#include "ffmpeg.hpp"

extern "C" {
#include <libavfilter/buffersink.h>
#include <libavfilter/buffersrc.h>
#include <libavutil/hwcontext.h>
#include <libavutil/pixdesc.h>
}

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <stdexcept>
#include <utility>
#include <vector>

namespace video {
namespace {

using indwell::Pixels;

constexpr std::array<std::pair<AVPixelFormat, Pixels>, 13> kFormats{{{AV_PIX_FMT_NV12, Pixels::kNv12},
                                                                     {AV_PIX_FMT_P010, Pixels::kP010},
                                                                     {AV_PIX_FMT_P016, Pixels::kP016},
                                                                     {AV_PIX_FMT_YUV420P, Pixels::kI420},
                                                                     {AV_PIX_FMT_YUVJ420P, Pixels::kI420},
                                                                     {AV_PIX_FMT_YUV422P, Pixels::kI422},
                                                                     {AV_PIX_FMT_YUVJ422P, Pixels::kI422},
                                                                     {AV_PIX_FMT_YUV444P, Pixels::kI444},
                                                                     {AV_PIX_FMT_YUVJ444P, Pixels::kI444},
                                                                     {AV_PIX_FMT_YUV420P10, Pixels::kI010},
                                                                     {AV_PIX_FMT_YUV422P10, Pixels::kI210},
                                                                     {AV_PIX_FMT_YUV444P10, Pixels::kI410},
                                                                     {AV_PIX_FMT_YUV444P16, Pixels::kI416}}};

AVPixelFormat pixel_format_of(const AVFrame& frame) {
  if (frame.hw_frames_ctx == nullptr) return static_cast<AVPixelFormat>(frame.format);
  return reinterpret_cast<const AVHWFramesContext*>(frame.hw_frames_ctx->data)->sw_format;
}

indwell::Yuv encoding_of(const AVFrame& frame) {
  using enum indwell::Yuv;
  const bool full = frame.color_range == AVCOL_RANGE_JPEG;
  if (frame.colorspace == AVCOL_SPC_BT2020_NCL) return full ? kBt2020Full : kBt2020;
  if (frame.colorspace == AVCOL_SPC_BT709) return full ? kBt709Full : kBt709;
  return full ? kBt601Full : kBt601;
}

indwell::Siting siting_of(const AVFrame& frame) {
  if (frame.chroma_location == AVCHROMA_LOC_CENTER) return indwell::Siting::kCenter;
  return frame.chroma_location == AVCHROMA_LOC_TOPLEFT ? indwell::Siting::kTopLeft : indwell::Siting::kLeft;
}

}  // namespace

int check(int status, const std::string& doing) {
  if (status >= 0) return status;
  std::array<char, AV_ERROR_MAX_STRING_SIZE> why{};
  av_strerror(status, why.data(), why.size());
  throw std::runtime_error(fmt::format("cannot {}: {}", doing, why.data()));
}

std::string url_of(const std::filesystem::path& file) {
  const std::u8string text = file.u8string();
  return "file:" + std::string(text.begin(), text.end());
}

std::string viewable_formats() {
  std::string names;
  for (const auto& [format, pixels] : kFormats) {
    names += fmt::format("{}{}", names.empty() ? "" : "|", av_get_pix_fmt_name(format));
  }
  return names;
}

indwell::Image image_of(const AVFrame& frame) {
  const AVPixelFormat format = pixel_format_of(frame);
  const auto known = std::ranges::find(kFormats, format, &decltype(kFormats)::value_type::first);
  if (known == kFormats.end()) {
    throw std::runtime_error(fmt::format("cannot read pixels of {}", av_get_pix_fmt_name(format)));
  }
  const auto memory = frame.format == AV_PIX_FMT_CUDA ? indwell::Memory::kDevice : indwell::Memory::kHost;
  std::vector<indwell::Plane> planes(av_pix_fmt_count_planes(format));
  for (std::size_t i = 0; i < planes.size(); ++i) {
    planes[i] = indwell::Plane::at(memory, frame.data[i], frame.linesize[i]);
  }
  return indwell::Image::of_planes(planes, {.format = known->second,
                                            .width = static_cast<std::uint32_t>(frame.width),
                                            .height = static_cast<std::uint32_t>(frame.height),
                                            .yuv = encoding_of(frame),
                                            .siting = siting_of(frame)});
}

Frame on_host(const AVFrame& frame) {
  if (frame.hw_frames_ctx == nullptr) return Frame(av_frame_clone(&frame));
  Frame copy = blank_like(frame);
  check(av_hwframe_transfer_data(copy.get(), &frame, 0), "fetch a frame from the GPU");
  return copy;
}

Frame blank_like(const AVFrame& frame) {
  Frame blank(av_frame_alloc());
  blank->format = pixel_format_of(frame);
  blank->width = frame.width;
  blank->height = frame.height;
  check(av_frame_get_buffer(blank.get(), 0), "allocate a frame");
  check(av_frame_copy_props(blank.get(), &frame), "allocate a frame");
  return blank;
}

Filters::Filters(const std::string& chain, const AVFrame& first) {
  const std::string whole = fmt::format(
      "buffer@source=video_size={}x{}:pix_fmt={}:time_base=1/1:pixel_aspect={}/{},{},buffersink@sink", first.width,
      first.height, first.format, first.sample_aspect_ratio.num, std::max(first.sample_aspect_ratio.den, 1), chain);
  AVFilterInOut* inputs = nullptr;  // the chain has both its ends, so these stay null
  AVFilterInOut* outputs = nullptr;
  check(avfilter_graph_parse2(graph_.get(), whole.c_str(), &inputs, &outputs), "make the filters " + chain);
  check(avfilter_graph_config(graph_.get(), nullptr), "make the filters " + chain);
  source_ = avfilter_graph_get_filter(graph_.get(), "buffer@source");
  sink_ = avfilter_graph_get_filter(graph_.get(), "buffersink@sink");
}

Frame Filters::apply(AVFrame& frame) {
  check(av_buffersrc_add_frame(source_, &frame), "filter a frame");
  Frame filtered(av_frame_alloc());
  check(av_buffersink_get_frame(sink_, filtered.get()), "filter a frame");
  return filtered;
}

}  // namespace video
