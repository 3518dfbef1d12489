#include "reader.hpp"

extern "C" {
#include <libavutil/display.h>
#include <libavutil/hwcontext_cuda.h>
#include <libavutil/pixdesc.h>
}

#include <fmt/core.h>

#include <cmath>
#include <stdexcept>

namespace video {
namespace {

const std::int32_t* display_matrix_of(const AVStream& track) {
#if LIBAVFORMAT_VERSION_INT >= AV_VERSION_INT(60, 16, 100)
  const AVPacketSideData* const found = av_packet_side_data_get(
      track.codecpar->coded_side_data, track.codecpar->nb_coded_side_data, AV_PKT_DATA_DISPLAYMATRIX);
  return found != nullptr ? reinterpret_cast<const std::int32_t*>(found->data) : nullptr;
#else
  return reinterpret_cast<const std::int32_t*>(av_stream_get_side_data(&track, AV_PKT_DATA_DISPLAYMATRIX, nullptr));
#endif
}

/// Phones store a frame as the sensor gave it, with a matrix that says how to turn or mirror it.
std::string turning_for(const AVStream& track) {
  const std::int32_t* const matrix = display_matrix_of(track);
  if (matrix == nullptr) return "";
  const bool sideways = std::abs(static_cast<double>(matrix[1])) > std::abs(static_cast<double>(matrix[0]));
  return fmt::format("{}{}{}", sideways ? ",transpose=cclock_flip" : "", matrix[sideways ? 3 : 0] < 0 ? ",hflip" : "",
                     matrix[sideways ? 1 : 4] < 0 ? ",vflip" : "");
}

}  // namespace

Reader::Reader(const std::filesystem::path& file, const indwell::Device& device, const indwell::Stream& stream) {
  AVFormatContext* opened = nullptr;
  check(avformat_open_input(&opened, url_of(file).c_str(), nullptr, nullptr), "read " + file.string());
  container_.reset(opened);
  check(avformat_find_stream_info(opened, nullptr), "read " + file.string());
  const AVCodec* codec = nullptr;
  track_ = opened->streams[check(av_find_best_stream(opened, AVMEDIA_TYPE_VIDEO, -1, -1, &codec, 0),
                                 "find a video in " + file.string())];
  track_->r_frame_rate = av_guess_frame_rate(opened, track_, nullptr);
  if (track_->r_frame_rate.num <= 0) track_->r_frame_rate = {25, 1};
  turning_ = turning_for(*track_);

  decoder_.reset(avcodec_alloc_context3(codec));
  check(avcodec_parameters_to_context(decoder_.get(), track_->codecpar), "start the decoder");
  decoder_->pkt_timebase = track_->time_base;
  if (device.is_gpu() && turning_.empty()) offer_nvdec(device, stream);
  if (decoder_->hw_device_ctx == nullptr) decoder_->thread_count = 0;  // as many as there are cores
  check(avcodec_open2(decoder_.get(), codec, nullptr), "start the decoder");
}

/// FFmpeg decodes on the CPU all the same if this fails, or if the card lacks the codec.
void Reader::offer_nvdec(const indwell::Device& device, const indwell::Stream& stream) {
  std::unique_ptr<AVBufferRef, Freer<av_buffer_unref>> gpu(av_hwdevice_ctx_alloc(AV_HWDEVICE_TYPE_CUDA));
  if (!gpu) return;
  auto* const cuda = static_cast<AVCUDADeviceContext*>(reinterpret_cast<AVHWDeviceContext*>(gpu->data)->hwctx);
  cuda->cuda_ctx = static_cast<CUcontext>(device.context());
  cuda->stream = stream.native<CUstream>();
  if (av_hwdevice_ctx_init(gpu.get()) >= 0) decoder_->hw_device_ctx = gpu.release();
}

void Reader::feed(const std::function<void(AVPacket&)>& other) {
  const Packet packet(av_packet_alloc());
  const int status = av_read_frame(container_.get(), packet.get());
  if (status < 0) {
    damaged_ += status != AVERROR_EOF ? 1 : 0;
    avcodec_send_packet(decoder_.get(), nullptr);
  } else if (packet->stream_index != track_->index) {
    other(*packet);
  } else if (avcodec_send_packet(decoder_.get(), packet.get()) < 0 || (packet->flags & AV_PKT_FLAG_CORRUPT) != 0) {
    ++damaged_;
  }
}

Frame Reader::next(const std::function<void(AVPacket&)>& other) {
  Frame frame(av_frame_alloc());
  while (true) {
    const int status = avcodec_receive_frame(decoder_.get(), frame.get());
    if (status >= 0) return prepared(std::move(frame));
    if (status == AVERROR_EOF) return nullptr;
    damaged_ += status != AVERROR(EAGAIN) ? 1 : 0;
    feed(other);
  }
}

Frame Reader::prepared(Frame frame) {
  frame->pts = frame->best_effort_timestamp;
  if (frame->pts == AV_NOPTS_VALUE || frame->pts <= last_time_) {
    const std::int64_t period = av_rescale_q(1, av_inv_q(track_->r_frame_rate), track_->time_base);
    frame->pts = last_time_ ? *last_time_ + std::max<std::int64_t>(period, 1) : 0;
  }
  last_time_ = frame->pts;
  frame->sample_aspect_ratio = av_guess_sample_aspect_ratio(container_.get(), track_, frame.get());
  av_frame_remove_side_data(frame.get(), AV_FRAME_DATA_DISPLAYMATRIX);
  // Players take an untagged video for BT.709 if it is large.
  const bool tagged = frame->colorspace != AVCOL_SPC_UNSPECIFIED && frame->colorspace != AVCOL_SPC_RGB;
  if (!tagged) frame->colorspace = frame->height >= 720 ? AVCOL_SPC_BT709 : AVCOL_SPC_SMPTE170M;
  if (frame->format == AV_PIX_FMT_CUDA) return frame;

  // A stream may change its size or format on the way, and the result keeps the first size.
  if (size_.empty()) size_ = fmt::format("{}:{}", frame->width, frame->height);
  const AVColorSpace colors = frame->colorspace;
  if (const std::array kind{frame->width, frame->height, frame->format}; kind != std::exchange(filtered_kind_, kind)) {
    const bool rgb = (av_pix_fmt_desc_get(static_cast<AVPixelFormat>(frame->format))->flags &
                      (AV_PIX_FMT_FLAG_RGB | AV_PIX_FMT_FLAG_PAL)) != 0;
    const char* const matrix = colors == AVCOL_SPC_BT709 ? ":out_color_matrix=bt709" : ":out_color_matrix=bt601";
    filters_.emplace(fmt::format("scale={}{}{},format={}", size_, rgb ? matrix : "", turning_, viewable_formats()),
                     *frame);
  }
  Frame upright = filters_.value().apply(*frame);
  upright->colorspace = colors;
  return upright;
}

}  // namespace video
