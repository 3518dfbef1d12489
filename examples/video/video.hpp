// What the video examples share: going through a file frame by frame.
#pragma once

#include <functional>

#include "ffmpeg.hpp"
#include "program.hpp"

namespace video {

/// Returns the frame to write, in host memory. The work that it queues on `frame` must be done by then.
using Transform = std::function<Frame(const indwell::Stream& stream, const AVFrame& frame, double seconds)>;

class Conversion {
 public:
  /// The two files, followed by `others`.
  std::vector<vision::Option> options(std::vector<vision::Option> others);

  /// Shows its progress on standard error. Returns false if a part of the source was damaged, or the user stopped it.
  /// `drawing` is FFmpeg's filters for each result, with a comma after each.
  [[nodiscard]] bool run(const indwell::Device& device, const Transform& transform,
                         const std::string& drawing = "") const;

 private:
  std::filesystem::path source_;
  std::filesystem::path result_;
};

}  // namespace video
