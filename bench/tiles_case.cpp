// `tiles`: a 4K NV12 frame to 8K NV12 within a budget of 512 MiB, against the same with no tiles and no budget.
#include <algorithm>
#include <cstdlib>

#include "video.hpp"

namespace bench {
namespace {

constexpr indwell::PixelLayout kSmall{.format = indwell::Pixels::kNv12,
                                      .width = 3840,
                                      .height = 2160,
                                      .yuv = indwell::Yuv::kBt709,
                                      .siting = indwell::Siting::kLeft};
constexpr indwell::PixelLayout kLarge{.format = kSmall.format,
                                      .width = 2 * kSmall.width,
                                      .height = 2 * kSmall.height,
                                      .yuv = kSmall.yuv,
                                      .siting = kSmall.siting};
constexpr std::uint64_t kBudgetMib = 512;
constexpr std::uint32_t kReach = 18;  // of the network

/// The budget covers both frames.
struct Upscaling {
  indwell::Device device;
  indwell::Stream stream = device.create_stream();
  indwell::Session session = device.load(model_path("tiles.onnx"));
  indwell::Buffer<std::uint8_t> small = device.create(draw_frame(kSmall.width, kSmall.height, 0));
  indwell::Buffer<std::uint8_t> large = device.create(std::vector<std::uint8_t>(4 * small.size()));

  Figures time(const Turn& turn, const char* trial, const std::function<void()>& submit) const {
    for (int frame = 0; frame < 3; ++frame) submit();
    save_numbers(turn.folder / trial, large.read(stream));
    turn.wait();
    Figures figures = time_batches(stream, submit);
    figures["peak_mib"] = static_cast<double>(device.stats().peak) / (1U << 20U);
    return figures;
  }
};

Figures in_tiles(const Turn& turn) {
  const Upscaling job{indwell::Device::cuda(0, {.budget = kBudgetMib << 20U})};
  const auto start = Clock::now();
  const indwell::Tiler tiler(job.session, job.stream, kSmall.width, kSmall.height, {.overlap = kReach});
  const double choosing_ms = milliseconds(Clock::now() - start);
  Figures figures =
      job.time(turn, "tiles-indwell", [&] { tiler.run(job.stream, {job.small, kSmall}, {job.large, kLarge}); });
  const indwell::TilerInfo info = tiler.info();
  figures.insert({{"choosing_ms", choosing_ms},
                  {"tiles", info.columns * info.rows},
                  {"tile_width", info.tile_width},
                  {"tile_height", info.tile_height}});
  finish(figures);
}

Figures untiled(const Turn& turn) {
  using indwell::Tensor;
  const Upscaling job{indwell::Device::cuda()};
  const auto input = Tensor::allocate(job.stream, indwell::Type::kFloat32, {1, 3, kSmall.height, kSmall.width});
  const auto output = Tensor::allocate(job.stream, indwell::Type::kFloat32, {1, 3, kLarge.height, kLarge.width});
  finish(job.time(turn, "tiles-whole", [&] {
    indwell::image_to_tensor(job.stream, {job.small, kSmall}, input);
    job.session.run(job.stream, {{"input", input}}, {{"output", output}});
    indwell::tensor_to_image(job.stream, output, {job.large, kLarge});
  }));
}

Verdict judge_tiles(const Results& results) {
  Figures figures = results.trials.at("tiles-indwell");
  figures["baseline_ms"] = results.trials.at("tiles-whole").at("ms");
  figures["baseline_peak_mib"] = results.trials.at("tiles-whole").at("peak_mib");
  const auto tiled = load_numbers<std::uint8_t>(results.folder / "tiles-indwell");
  const auto whole = load_numbers<std::uint8_t>(results.folder / "tiles-whole");
  int worst = 0;
  for (std::size_t i = 0; i < whole.size(); ++i) worst = std::max(worst, std::abs(tiled.at(i) - whole[i]));
  figures["worst_level"] = worst;
  const auto [darkest, brightest] = std::ranges::minmax(whole);
  const bool correct = worst <= 1 && brightest - darkest > 100 && figures.at("peak_mib") <= kBudgetMib;
  return {figures.at("baseline_ms") / figures.at("ms"), correct, "tiles-whole", figures};
}

const Register kTiles{Case{"tiles", 0.77, {{"tiles-indwell", in_tiles}, {"tiles-whole", untiled}}, judge_tiles}};

}  // namespace
}  // namespace bench
