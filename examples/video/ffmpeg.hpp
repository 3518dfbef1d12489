// FFmpeg's objects with owners, its errors as exceptions, and its frames as indwell's images.
#pragma once

extern "C" {
#include <libavcodec/avcodec.h>
#include <libavfilter/avfilter.h>
#include <libavformat/avformat.h>
}

#include <filesystem>
#include <indwell/indwell.hpp>
#include <memory>
#include <string>

namespace video {

template <auto Free>
struct Freer {
  template <typename T>
  void operator()(T* object) const {
    Free(&object);
  }
};

using Frame = std::unique_ptr<AVFrame, Freer<av_frame_free>>;
using Packet = std::unique_ptr<AVPacket, Freer<av_packet_free>>;
using Codec = std::unique_ptr<AVCodecContext, Freer<avcodec_free_context>>;

/// Throws "cannot <doing>: <why>" if the status is an error, and else returns it.
int check(int status, const std::string& doing);

/// Says that it is a file, whatever its name looks like.
std::string url_of(const std::filesystem::path& file);

/// The pixel formats that `image_of` takes, as the `format` filter lists them.
std::string viewable_formats();
/// A view of a YUV frame, in host memory or in CUDA's.
indwell::Image image_of(const AVFrame& frame);

/// The frame in host memory: itself, or a copy.
Frame on_host(const AVFrame& frame);
/// Room in host memory for a frame of the same size, format, colours and time.
Frame blank_like(const AVFrame& frame);

/// A chain of FFmpeg's filters that gives one frame for each.
class Filters {
 public:
  /// For frames like `first`.
  Filters(const std::string& chain, const AVFrame& first);

  /// Takes the frame's contents.
  Frame apply(AVFrame& frame);

 private:
  std::unique_ptr<AVFilterGraph, Freer<avfilter_graph_free>> graph_{avfilter_graph_alloc()};
  AVFilterContext* source_ = nullptr;
  AVFilterContext* sink_ = nullptr;
};

}  // namespace video
