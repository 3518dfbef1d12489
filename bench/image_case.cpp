// `image` and `yuv`: eight 4K frames to a normalised batch, and for `yuv` back, against the speed of a device copy.
#include <algorithm>
#include <cmath>
#include <indwell/indwell.hpp>
#include <random>

#include "gpu.hpp"
#include "harness.hpp"

namespace bench {
namespace {

constexpr std::uint32_t kFrames = 8;
constexpr std::uint32_t kWidth = 3840;
constexpr std::uint32_t kHeight = 2160;
constexpr std::size_t kPixels = std::size_t{kWidth} * kHeight;
/// Read and written together.
constexpr std::size_t kTraffic = kFrames * kPixels * (4 + 3 * sizeof(float));
constexpr indwell::ImageOptions kImageNet{.mean = {0.485F, 0.456F, 0.406F}, .scale = {4.367F, 4.464F, 4.444F}};

Figures time_on(CUstream stream, const std::function<void()>& submit, std::size_t traffic = kTraffic) {
  std::vector<double> total;
  std::vector<double> submitting;
  for (int run = 0; run < 200; ++run) {
    const auto start = Clock::now();
    submit();
    submitting.push_back(milliseconds(Clock::now() - start));
    BENCH_CUDA(cuStreamSynchronize, stream);
    total.push_back(milliseconds(Clock::now() - start));
  }
  const double ms = median(total);
  return {{"ms", ms}, {"submit_ms", median(submitting)}, {"gb_per_s", static_cast<double>(traffic) / ms / 1e6}};
}

/// One word for each pixel of each frame.
std::vector<std::uint32_t> noise() {
  std::vector<std::uint32_t> words(kFrames * kPixels);
  std::ranges::generate(words, std::mt19937(1));
  return words;
}

Figures convert(const Turn& turn) {
  const auto device = indwell::Device::cuda();
  const auto stream = device.create_stream();
  const std::vector<std::uint32_t> pixels = noise();
  const auto frames = device.create(pixels);
  const auto numbers = device.allocate<float>(kFrames * 3 * kPixels);
  const indwell::Tensor batch(numbers, {kFrames, 3, kHeight, kWidth});
  const auto submit = [&](std::uint32_t width) {
    indwell::ImageOptions options = kImageNet;
    for (; options.batch_index < kFrames; ++options.batch_index) {
      const auto frame = frames.slice(options.batch_index * kPixels, kPixels);
      indwell::image_to_tensor(stream, {frame, {indwell::Pixels::kRgba8, width, kHeight, kWidth * 4}}, batch, options);
    }
  };

  gpu::fill(numbers.data(), 0xff, numbers.size_bytes());
  submit(kWidth);
  std::size_t wrong = 0;
  std::vector<float> plane(kPixels);
  for (std::size_t index = 0; index < kFrames * 3; ++index) {
    numbers.read_into(stream, plane, index * kPixels);
    const std::size_t channel = index % 3;
    for (std::size_t i = 0; i < kPixels; ++i) {
      const auto byte = static_cast<float>(pixels[index / 3 * kPixels + i] >> (8 * channel) & 0xFFU);
      wrong += std::abs(plane[i] - (byte / 255 - kImageNet.mean[channel]) * kImageNet.scale[channel]) < 1e-5F ? 0 : 1;
    }
  }
  turn.wait();
  Figures figures = time_on(stream.native<CUstream>(), [&] { submit(kWidth); });
  figures["resizing_ms"] = time_on(stream.native<CUstream>(), [&] { submit(kWidth - 1); }).at("ms");
  figures["wrong"] = static_cast<double>(wrong);
  return figures;
}

/// Eight frames of one format, and their batch.
struct Clip {
  Clip(const indwell::Stream& on, const indwell::Buffer<std::uint32_t>& words, const indwell::PixelLayout& layout,
       indwell::Type type, std::uint32_t count)
      : stream(on),
        bytes(words.as<std::uint8_t>()),
        batch(indwell::Tensor::allocate(on, type, {count, 3, kHeight, kWidth})) {
    const std::size_t size = kPixels * 3 / (layout.format == indwell::Pixels::kNv12 ? 2 : 1);
    for (std::uint32_t i = 0; i < count; ++i) frames.emplace_back(bytes.slice(i * size, size), layout);
    traffic = count * size + batch.size_bytes();
  }

  void read() const { indwell::images_to_tensor(stream, frames, batch, kImageNet); }
  void write() const {
    for (indwell::ImageOptions options = kImageNet; options.batch_index < frames.size(); ++options.batch_index) {
      indwell::tensor_to_image(stream, batch, frames[options.batch_index], options);
    }
  }
  /// The batch, and the frames that are made from it.
  [[nodiscard]] auto round_trip() const {
    read();
    write();
    return std::pair(batch.buffer().as<std::uint8_t>().read(stream), bytes.read(stream));
  }

  indwell::Stream stream;
  indwell::Buffer<std::uint8_t> bytes;
  indwell::Tensor batch;
  std::vector<indwell::Image> frames;
  std::size_t traffic = 0;
};

Figures convert_yuv(const Turn& turn) {
  using namespace indwell;
  const std::array devices{Device::cuda(), Device::cpu()};
  const std::map<std::string, PixelLayout> layouts{
      {"nv12", {Pixels::kNv12, kWidth, kHeight, 0, 0, Yuv::kBt709, Siting::kLeft}},
      {"p010", {Pixels::kP010, kWidth, kHeight, 0, 0, Yuv::kBt2020, Siting::kTopLeft}}};
  const std::vector<std::uint32_t> words = noise();
  const Stream stream = devices[0].create_stream();
  std::map<std::string, Clip> clips;
  Figures figures{{"wrong", 0}};
  for (const auto& [name, layout] : layouts) {
    for (const Type type : {Type::kFloat32, Type::kFloat16}) {
      const auto on = [&, &format = layout](const Device& device) {
        return Clip(device.create_stream(), device.create(std::span(words).first(kPixels)), format, type, 1)
            .round_trip();
      };
      figures["wrong"] += on(devices[0]) == on(devices[1]) ? 0 : 1;
      clips.try_emplace(type == Type::kFloat32 ? name : name + "_fp16", stream, devices[0].create(words), layout, type,
                        kFrames);
    }
  }
  turn.wait();
  for (const auto& each : clips) {
    const Clip& clip = each.second;
    const auto rate = [&](const auto& submit) {
      return time_on(stream.native<CUstream>(), submit, clip.traffic).at("gb_per_s");
    };
    figures[each.first + "_in_gb_per_s"] = rate([&] { clip.read(); });
    figures[each.first + "_out_gb_per_s"] = rate([&] { clip.write(); });
  }
  return figures;
}

Figures copy(const Turn& turn) {
  constexpr std::size_t kSize = kTraffic / 2;
  CUstream stream = gpu::create_stream();
  auto* source = static_cast<std::byte*>(gpu::allocate(kSize));
  void* target = gpu::allocate(kSize);
  const std::vector<std::uint32_t> words = noise();
  for (std::byte* half : {source, source + kSize / 2}) gpu::upload(half, words.data(), kSize / 2);
  turn.wait();
  return time_on(stream, [&] {
    BENCH_CUDA(cuMemcpyDtoDAsync, reinterpret_cast<CUdeviceptr>(target), reinterpret_cast<CUdeviceptr>(source), kSize,
               stream);
  });
}

Verdict judge(const Results& results) {
  Figures figures = results.trials.at("image-indwell");
  const Figures& baseline = results.trials.at("image-copy");
  figures["baseline_ms"] = baseline.at("ms");
  figures["baseline_gb_per_s"] = baseline.at("gb_per_s");
  return {baseline.at("ms") / figures.at("ms"), figures.at("wrong") == 0, "image-copy", figures};
}

Verdict judge_yuv(const Results& results) {
  Figures figures = results.trials.at("yuv-indwell");
  const double slowest = std::min({figures.at("nv12_in_gb_per_s"), figures.at("nv12_out_gb_per_s"),
                                   figures.at("p010_in_gb_per_s"), figures.at("p010_out_gb_per_s")});
  const double baseline = figures["baseline_gb_per_s"] = results.trials.at("image-copy").at("gb_per_s");
  return {slowest / baseline, figures.at("wrong") == 0, "image-copy", figures};
}

const Register kYuv{Case{"yuv", 0.7, {{"yuv-indwell", convert_yuv}, {"image-copy", copy}}, judge_yuv}};
const Register kImage{Case{"image", 0.8, {{"image-indwell", convert}, {"image-copy", copy}}, judge}};

}  // namespace
}  // namespace bench
