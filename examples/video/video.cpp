#include "video.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <stdexcept>

#ifdef _WIN32
#include <io.h>
#else
#include <unistd.h>
#endif

#include "writer.hpp"

namespace video {
namespace {

volatile std::sig_atomic_t interrupted = 0;

/// On a terminal the bar is redrawn in place. A log gets a line every few seconds.
class ProgressBar {
 public:
  /// With 0, the length is unknown.
  explicit ProgressBar(double seconds) : length_(seconds) {}
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() {
    if (terminal_ && frames_ > 0) std::fputc('\n', stderr);
  }

  void advance(double seconds) {
    if (++frames_ > 1 && Clock::now() - shown_ < std::chrono::milliseconds(terminal_ ? 100 : 5000)) return;
    show(length_ > 0 ? std::clamp(seconds / length_, 0.0, 1.0) : 0);
  }
  void finish() { show(1); }
  [[nodiscard]] std::int64_t frames() const { return frames_; }

 private:
  using Clock = std::chrono::steady_clock;

  void show(double share) {
    constexpr int kWidth = 30;
    shown_ = Clock::now();
    const double spent = std::chrono::duration<double>(shown_ - start_).count();
    const std::string bar =
        fmt::format("[{:.<{}}] {:3.0f}%  ", std::string(static_cast<int>(share * kWidth), '#'), kWidth, share * 100);
    const std::string left = share > 0 && share < 1 ? fmt::format(", {:.0f} s left", spent / share - spent) : "";
    fmt::print(stderr, "{}{}frame {}, {:.1f} a second{}{}", terminal_ ? "\r" : "", length_ > 0 ? bar : "", frames_,
               static_cast<double>(frames_) / spent, left, terminal_ ? "\033[K" : "\n");
  }

  double length_;
  bool terminal_ = isatty(fileno(stderr)) != 0;
  Clock::time_point start_ = Clock::now();
  Clock::time_point shown_;
  std::int64_t frames_ = 0;
};

}  // namespace

std::vector<vision::Option> Conversion::options(std::vector<vision::Option> others) {
  others.push_back({"video", &source_, "any file that FFmpeg reads", true});
  others.push_back({"result", &result_, "the video to write, such as result.mp4", true});
  return others;
}

bool Conversion::run(const indwell::Device& device, const Transform& transform, const std::string& drawing) const {
  if (std::error_code absent; std::filesystem::equivalent(source_, result_, absent)) {
    throw std::runtime_error("the result would replace the video itself: give it another name");
  }
  if (std::filesystem::is_directory(result_)) throw std::runtime_error(result_.string() + " is a folder: name a file");
  av_log_set_level(AV_LOG_FATAL);
  const indwell::Stream stream = device.create_stream();
  Reader reader(source_, device, stream);
  Writer writer(result_, reader, drawing);
  std::signal(SIGINT, [](int) { interrupted = 1; });
  {
    ProgressBar bar(static_cast<double>(std::max<std::int64_t>(reader.container().duration, 0)) / AV_TIME_BASE);
    std::int64_t first_time = 0;
    while (interrupted == 0) {
      const Frame frame = reader.next([&](AVPacket& packet) { writer.copy(packet); });
      if (!frame) break;
      if (bar.frames() == 0) {
        first_time = frame->pts;
        fmt::print(stderr, "Decoding {}\n", frame->format == AV_PIX_FMT_CUDA ? "with NVDEC" : "on the CPU");
      }
      const double seconds = static_cast<double>(frame->pts - first_time) * av_q2d(reader.track().time_base);
      writer.write(*transform(stream, *frame, seconds));
      bar.advance(seconds);
    }
    writer.finish();
    if (interrupted == 0) bar.finish();
  }
  if (interrupted != 0) fmt::print(stderr, "Stopped. The result holds the frames so far\n");
  if (reader.damaged() > 0) fmt::print(stderr, "The video is damaged, and the result lacks what could not be read\n");
  return interrupted == 0 && reader.damaged() == 0;
}

}  // namespace video
