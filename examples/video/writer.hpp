// Encodes frames into a file, beside a copy of the source's sound.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "reader.hpp"

namespace video {

/// The file's extension chooses the container, and that the codec. A file of that name is replaced only by `finish`.
class Writer {
 public:
  /// `drawing` is FFmpeg's filters for each frame, with a comma after each.
  Writer(const std::filesystem::path& file, const Reader& source, std::string drawing);
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;
  ~Writer();

  /// Takes the contents of a frame in host memory.
  void write(AVFrame& frame);
  /// Takes a packet of another of the source's tracks.
  void copy(AVPacket& packet);
  void finish();

 private:
  void start(const AVFrame& first);
  void encode(const AVFrame* frame);
  void store(AVPacket& packet, AVRational time_base, const AVStream& track);

  struct Closer {
    void operator()(AVFormatContext* container) const;
  };

  std::filesystem::path file_;
  std::filesystem::path unfinished_;
  const Reader& source_;
  std::string drawing_;
  std::unique_ptr<AVFormatContext, Closer> container_;
  const AVCodec* codec_ = nullptr;
  Codec encoder_;
  AVStream* track_ = nullptr;
  std::optional<Filters> filters_;
  int filtered_format_ = AV_PIX_FMT_NONE;
  std::int64_t last_time_ = INT64_MIN;
  /// By the source's index.
  std::map<int, AVStream*> sound_;
  /// What came before the first frame, without which the file cannot begin.
  std::vector<Packet> early_;
};

}  // namespace video
