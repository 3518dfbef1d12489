#include "writer.hpp"

extern "C" {
#include <libavutil/pixdesc.h>
}

#include <fmt/core.h>

#include <random>
#include <span>
#include <stdexcept>
#include <utility>

namespace video {

void Writer::Closer::operator()(AVFormatContext* container) const {
  avio_closep(&container->pb);
  avformat_free_context(container);
}

Writer::Writer(const std::filesystem::path& file, const Reader& source, std::string drawing)
    : file_(file), source_(source), drawing_(std::move(drawing)) {
  const AVOutputFormat* const format = av_guess_format(nullptr, url_of(file).c_str(), nullptr);
  if (format != nullptr && (format->flags & AVFMT_NOFILE) == 0) codec_ = avcodec_find_encoder(format->video_codec);
  if (codec_ == nullptr || codec_->pix_fmts == nullptr) {
    throw std::runtime_error(fmt::format("cannot write a video as {}: end its name in .mp4 or .mkv", file.string()));
  }
  AVFormatContext* made = nullptr;
  check(avformat_alloc_output_context2(&made, format, nullptr, nullptr), "write " + file.string());
  container_.reset(made);
  track_ = avformat_new_stream(made, nullptr);
  for (const AVStream* track : std::span(source.container().streams, source.container().nb_streams)) {
    if (track->codecpar->codec_type != AVMEDIA_TYPE_AUDIO) continue;
    const AVCodecID sound = track->codecpar->codec_id;
    if (sound != format->audio_codec && avformat_query_codec(format, sound, FF_COMPLIANCE_NORMAL) != 1) {
      fmt::print(stderr, "The sound is left out, since {} cannot hold {}. Write .mkv to keep it\n", format->name,
                 avcodec_get_name(sound));
      continue;
    }
    AVStream* const copy = sound_[track->index] = avformat_new_stream(made, nullptr);
    check(avcodec_parameters_copy(copy->codecpar, track->codecpar), "copy the sound");
    copy->codecpar->codec_tag = 0;
    copy->time_base = track->time_base;
  }
  unfinished_ = std::filesystem::path(file) += fmt::format(".{:08x}.part", std::random_device()());
  check(avio_open(&made->pb, url_of(unfinished_).c_str(), AVIO_FLAG_WRITE), "write " + file.string());
}

Writer::~Writer() {
  container_.reset();
  std::error_code ignored;
  std::filesystem::remove(unfinished_, ignored);
}

void Writer::start(const AVFrame& first) {
  encoder_.reset(avcodec_alloc_context3(codec_));
  AVCodecContext& encoder = *encoder_;
  encoder.width = first.width;
  encoder.height = first.height;
  encoder.pix_fmt = static_cast<AVPixelFormat>(first.format);
  encoder.sample_aspect_ratio = track_->sample_aspect_ratio = first.sample_aspect_ratio;
  encoder.colorspace = first.colorspace;
  encoder.color_range = first.color_range;
  encoder.color_primaries = first.color_primaries;
  encoder.color_trc = first.color_trc;
  encoder.chroma_sample_location = first.chroma_location;
  encoder.framerate = track_->avg_frame_rate = source_.track().r_frame_rate;
  const bool any_rate = (container_->oformat->flags & AVFMT_VARIABLE_FPS) != 0 || codec_->id == AV_CODEC_ID_H264;
  encoder.time_base = track_->time_base = any_rate ? source_.track().time_base : av_inv_q(encoder.framerate);
  encoder.thread_count = 0;
  if (encoder.bit_rate != 0) {  // an older codec, whose default is far too low
    encoder.flags |= AV_CODEC_FLAG_QSCALE;
    encoder.global_quality = 3 * FF_QP2LAMBDA;
  }
  if ((container_->oformat->flags & AVFMT_GLOBALHEADER) != 0) encoder.flags |= AV_CODEC_FLAG_GLOBAL_HEADER;
  check(avcodec_open2(&encoder, codec_, nullptr), fmt::format("start the encoder {}", codec_->name));
  check(avcodec_parameters_from_context(track_->codecpar, &encoder), "start the encoder");
  check(avformat_write_header(container_.get(), nullptr), "write " + file_.string());
  for (const Packet& packet : std::exchange(early_, {})) copy(*packet);
}

void Writer::write(AVFrame& frame) {
  const AVColorSpace colors = frame.colorspace;
  if (!filters_ || frame.format != filtered_format_) {
    filtered_format_ = frame.format;
    // Encoders of 4:2:0 want even sides.
    filters_.emplace(fmt::format("{}scale=ceil(iw/2)*2:ceil(ih/2)*2:out_range=tv,format={}", drawing_,
                                 av_get_pix_fmt_name(codec_->pix_fmts[0])),
                     frame);
  }
  const Frame ready = filters_->apply(frame);
  ready->colorspace = colors;
  if (!encoder_) start(*ready);
  ready->pts = last_time_ =
      std::max(av_rescale_q(ready->pts, source_.track().time_base, encoder_->time_base), last_time_ + 1);
  ready->pict_type = AV_PICTURE_TYPE_NONE;
  ready->quality = encoder_->global_quality;
  encode(ready.get());
}

void Writer::encode(const AVFrame* frame) {
  check(avcodec_send_frame(encoder_.get(), frame), "encode a frame");
  const Packet packet(av_packet_alloc());
  while (true) {
    const int status = avcodec_receive_packet(encoder_.get(), packet.get());
    if (status == AVERROR(EAGAIN) || status == AVERROR_EOF) return;
    check(status, "encode a frame");
    if (packet->duration == 0) packet->duration = av_rescale_q(1, av_inv_q(encoder_->framerate), encoder_->time_base);
    store(*packet, encoder_->time_base, *track_);
  }
}

void Writer::copy(AVPacket& packet) {
  const auto found = sound_.find(packet.stream_index);
  if (found == sound_.end()) return;
  if (encoder_) return store(packet, source_.container().streams[packet.stream_index]->time_base, *found->second);
  early_.emplace_back(av_packet_clone(&packet));
}

void Writer::store(AVPacket& packet, AVRational time_base, const AVStream& track) {
  av_packet_rescale_ts(&packet, time_base, track.time_base);
  packet.stream_index = track.index;
  check(av_interleaved_write_frame(container_.get(), &packet), "write " + file_.string());
}

void Writer::finish() {
  if (!encoder_) throw std::runtime_error("the video has no frame that can be decoded");
  encode(nullptr);
  check(av_write_trailer(container_.get()), "write " + file_.string());
  check(avio_closep(&container_->pb), "write " + file_.string());
  std::filesystem::rename(unfinished_, file_);
}

}  // namespace video
