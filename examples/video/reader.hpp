// Decodes a file's video, with NVDEC where the card and the driver offer it.
#pragma once

#include <functional>
#include <optional>

#include "ffmpeg.hpp"

namespace video {

class Reader {
 public:
  /// Frames that NVDEC decodes are in the device's context, and ready in the stream's order.
  Reader(const std::filesystem::path& file, const indwell::Device& device, const indwell::Stream& stream);

  [[nodiscard]] const AVFormatContext& container() const { return *container_; }
  [[nodiscard]] const AVStream& track() const { return *track_; }
  /// The packets that could not be decoded.
  [[nodiscard]] int damaged() const { return damaged_; }

  /// The next frame: upright, with a time later than the last, and such that `image_of` takes it. Null at the end.
  /// The other tracks' packets go to `other` on the way.
  Frame next(const std::function<void(AVPacket&)>& other);

 private:
  void offer_nvdec(const indwell::Device& device, const indwell::Stream& stream);
  void feed(const std::function<void(AVPacket&)>& other);
  Frame prepared(Frame frame);

  std::unique_ptr<AVFormatContext, Freer<avformat_close_input>> container_;
  AVStream* track_ = nullptr;
  Codec decoder_;
  /// The filters that turn a frame upright, each with a comma before it.
  std::string turning_;
  std::string size_;
  std::optional<std::int64_t> last_time_;
  std::optional<Filters> filters_;
  std::array<int, 3> filtered_kind_{};
  int damaged_ = 0;
};

}  // namespace video
