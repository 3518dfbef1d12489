// `cameras`: sixteen 1080p NV12 frames through a letterbox, a detector, suppression, crops and a classifier, with one
// wait. The baseline is tools/zoo/cameras.py.
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <numeric>
#include <stdexcept>

#include "video.hpp"

namespace bench {
namespace {

using indwell::Memory;
using indwell::Tensor;
using indwell::Type;

constexpr std::int64_t kCameras = 16;
constexpr std::int64_t kCrops = 4;  // of each camera's best boxes
constexpr std::int64_t kLimit = 100;
constexpr std::int64_t kCandidates = 8400;
constexpr std::int64_t kFields = 84;
constexpr std::int64_t kPassing = 200;  // candidates of a frame, on average
constexpr indwell::PixelLayout kFrame{indwell::Pixels::kNv12, 1920, 1080};
constexpr std::size_t kFrameBytes = std::size_t{kFrame.width} * kFrame.height * 3 / 2;
constexpr std::size_t kRow = 6;  // a box, and its crop's label and mean

struct Pipeline {
  indwell::Device device = indwell::Device::cuda();
  indwell::Stream stream = device.create_stream();
  indwell::Session detector = device.load(model_path("cameras.onnx"));
  indwell::Session classifier = device.load(model_path("cameras_classifier.onnx"));
  Tensor letterboxed = Tensor::allocate(stream, Type::kFloat32, {kCameras, 3, 640, 640});
  Tensor head = Tensor::allocate(stream, Type::kFloat32, {kCameras, kFields, kCandidates});
  indwell::Detections found = indwell::Detections::allocate(stream, kCameras, kLimit);
  Tensor crops = Tensor::allocate(stream, Type::kFloat32, {kCameras * kCrops, 3, 224, 224});
  Tensor logits = Tensor::allocate(stream, Type::kFloat32, {kCameras * kCrops, 1000});
  indwell::Buffer<float> boxes = device.allocate<float>(kCameras * kLimit * 4, Memory::kPinned);
  indwell::Buffer<std::int32_t> counts = device.allocate<std::int32_t>(kCameras, Memory::kPinned);
  indwell::Buffer<std::int32_t> labels = device.allocate<std::int32_t>(kCameras * kCrops, Memory::kPinned);
  indwell::DetectOptions options{};
  std::vector<indwell::Mapping> mappings{};
  int waits = 0;

  /// The results are in host memory once the stream is done.
  void submit(const std::vector<indwell::Image>& frames) {
    mappings = images_to_tensor(stream, frames, letterboxed, {.fit = indwell::Fit::kLetterbox, .pad = 114 / 255.0F});
    waits += detector.run(stream, {{"input", letterboxed}}, {{"output", head}}).report.waited ? 1 : 0;
    detect(stream, {head}, mappings, options, found);
    boxes_to_tensor(stream, frames, found.boxes, found.counts, crops);
    waits += classifier.run(stream, {{"input", crops}}, {{"output", logits}}).report.waited ? 1 : 0;
    argmax(stream, logits, -1, {.indices = labels});
    boxes.copy_from(stream, found.boxes.buffer<float>());
    counts.copy_from(stream, found.counts.buffer<std::int32_t>());
  }
};

/// The weights are random, so the threshold is set to pass as many candidates as a busy scene has.
float threshold_for(const std::vector<float>& head) {
  std::vector<float> best(kCameras * kCandidates);
  for (std::int64_t i = 0; i < std::ssize(head); ++i) {
    float& own = best[i / (kFields * kCandidates) * kCandidates + i % kCandidates];
    if (i / kCandidates % kFields >= 4) own = std::max(own, head[i]);
  }
  std::ranges::nth_element(best, best.begin() + kCameras * kPassing, std::greater());
  return best[kCameras * kPassing];
}

Figures watch_with_indwell(const Turn& turn) {
  Pipeline pipeline;
  const indwell::Stream& stream = pipeline.stream;
  std::vector<std::uint8_t> pixels;
  for (std::uint32_t camera = 0; camera < kCameras; ++camera) {
    std::ranges::copy(draw_frame(kFrame.width, kFrame.height, camera), std::back_inserter(pixels));
  }
  const auto on_device = pipeline.device.create(pixels);
  const auto on_host = pipeline.device.create(pixels, Memory::kPinned);
  std::vector<indwell::Image> frames;
  for (std::size_t at = 0; at < pixels.size(); at += kFrameBytes)
    frames.emplace_back(on_device.slice(at, kFrameBytes), kFrame);

  pipeline.submit(frames);
  const float threshold = threshold_for(pipeline.head.read<float>(stream));
  pipeline.options.score_threshold = threshold;
  save_numbers(turn.folder / "cameras-frames", pixels);
  save_numbers(turn.folder / "cameras-threshold", std::vector{threshold});
  for (int batch = 0; batch < 3; ++batch) pipeline.submit(frames);
  stream.synchronize();

  turn.wait();
  pipeline.waits = 0;
  Figures figures = time_batches(stream, [&] { pipeline.submit(frames); });
  figures["from_host_ms"] = time_batches(stream, [&] {
                              on_device.copy_from(stream, on_host);
                              pipeline.submit(frames);
                            }).at("ms");
  figures["extra_waits"] = pipeline.waits;

  const auto cpu = indwell::Device::cpu().create_stream();
  const std::vector<float> head = pipeline.head.read<float>(stream);
  const auto on_cpu = detect(cpu, {{head, pipeline.head.shape()}}, pipeline.mappings, pipeline.options);
  const std::vector<float> boxes = pipeline.boxes.read(stream);
  const std::vector<std::int32_t> counts = pipeline.counts.read(stream);
  figures["same_as_cpu"] = boxes == on_cpu.boxes.read<float>() && counts == on_cpu.counts.read<std::int32_t>() ? 1 : 0;

  std::vector<float> rows;
  const std::vector<std::int32_t> labels = pipeline.labels.read(stream);
  const std::vector<float> crops = pipeline.crops.read<float>(stream);
  const std::int64_t each = std::ssize(crops) / (kCameras * kCrops);
  for (std::int64_t crop = 0; crop < kCameras * kCrops; ++crop) {
    std::copy_n(&boxes[(crop / kCrops * kLimit + crop % kCrops) * 4], 4, std::back_inserter(rows));
    rows.push_back(static_cast<float>(labels[crop]));
    const auto first = crops.begin() + crop * each;
    rows.push_back(static_cast<float>(std::accumulate(first, first + each, 0.0) / static_cast<double>(each)));
  }
  for (const std::int32_t count : counts) figures["boxes"] += count;
  save_numbers(turn.folder / "cameras-indwell", rows);
  finish(figures);
}

/// The process becomes the script, which talks to the harness itself.
Trial with_opencv(const std::string& name, const char* search, const char* nhwc, bool alternative) {
  const auto run = [=](const Turn& turn) -> Figures {
    const char* const chosen = std::getenv("INDWELL_ONNXRUNTIME");
    setenv("PYTHONPATH", (runtime_folder().parent_path().parent_path() / "python").c_str(), 1);
    execlp("python3", "python3", "-m", "zoo.cameras", turn.folder.c_str(), name.c_str(),
           chosen != nullptr ? chosen : runtime_folder().c_str(), model_path("cameras.onnx").c_str(),
           model_path("cameras_classifier.onnx").c_str(), search, nhwc, nullptr);
    throw std::runtime_error("cannot start python3");
  };
  return {name, run, alternative};
}

Verdict judge_cameras(const Results& results) {
  Verdict verdict{.baseline = "cameras-plain", .figures = results.trials.at("cameras-indwell")};
  for (const auto& [name, figures] : results.trials) {
    if (name.starts_with("cameras-plain") && figures.at("ms") < results.trials.at(verdict.baseline).at("ms")) {
      verdict.baseline = name;
    }
  }
  Figures& figures = verdict.figures;
  for (const char* key : {"ms", "in_run_ms", "cores"}) {
    figures[std::string("baseline_") + key] = results.trials.at(verdict.baseline).at(key);
  }
  verdict.ratio = figures.at("baseline_ms") / figures.at("ms");

  // The two sides round differently, and of boxes whose scores nearly tie, each may keep another.
  const auto ours = load_numbers<float>(results.folder / "cameras-indwell");
  const auto theirs = load_numbers<float>(results.folder / verdict.baseline);
  double cropped = 0;
  double same_boxes = 0;
  double same_crops = 0;
  for (std::size_t crop = 0; crop < kCameras * kCrops; ++crop) {
    const float* const wanted = &theirs.at(crop * kRow);
    cropped += std::isnan(*wanted) ? 0 : 1;
    for (std::size_t other = 0; other < kCrops; ++other) {
      const float* const got = &ours.at((crop / kCrops * kCrops + other) * kRow);
      if (!std::equal(got, got + 4, wanted, [](float a, float b) { return std::abs(a - b) < 3; })) continue;
      ++same_boxes;
      same_crops += got[4] == wanted[4] && std::abs(got[5] - wanted[5]) < 0.01F ? 1 : 0;
      break;
    }
  }
  figures.insert({{"crops", cropped}, {"same_boxes", same_boxes}, {"same_crops", same_crops}});
  verdict.correct = figures.at("same_as_cpu") == 1 && figures.at("extra_waits") == 0 && same_crops > 0.75 * cropped;
  return verdict;
}

const Register kCamerasCase{
    Case{"cameras",
         10,
         {{"cameras-indwell", watch_with_indwell},
          with_opencv("cameras-plain", "cudnn_conv_algo_search=HEURISTIC", "prefer_nhwc=0", false),
          with_opencv("cameras-plain-nhwc", "cudnn_conv_algo_search=HEURISTIC", "prefer_nhwc=1", true),
          with_opencv("cameras-plain-exhaustive", "cudnn_conv_algo_search=EXHAUSTIVE", "prefer_nhwc=0", true)},
         judge_cameras}};

}  // namespace
}  // namespace bench
