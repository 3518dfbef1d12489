// `image`: eight 4K frames to one normalised batch, against a device copy that moves as many bytes.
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

Figures time_on(CUstream stream, const std::function<void()>& submit) {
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
  return {{"ms", ms}, {"submit_ms", median(submitting)}, {"gb_per_s", kTraffic / ms / 1e6}};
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

const Register kImage{Case{"image", 0.8, {{"image-indwell", convert}, {"image-copy", copy}}, judge}};

}  // namespace
}  // namespace bench
