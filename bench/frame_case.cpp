// `frame`: a shader draws a 1080p image, a small network processes it, and the result is a Vulkan image again. Each
// frame is timed from its submission until Vulkan has the result.
#ifdef INDWELL_WITH_VULKAN

#include <algorithm>
#include <barrier>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iterator>
#include <thread>

#include "harness.hpp"
#include "headless_vulkan.hpp"
#include "stock.hpp"

namespace bench {
namespace {

namespace vk = indwell::vulkan;

constexpr VkExtent2D kSize{1920, 1080};
constexpr std::size_t kPixels = std::size_t{kSize.width} * kSize.height;
constexpr std::uint32_t kWarmUpFrames = 10;
constexpr std::uint32_t kTimedFrames = 100;
const std::string kOurs = "frame indwell";
const std::string kFloor = "frame hand-over alone";

void wait(headless::Renderer& renderer, std::uint64_t submission) {
  if (!renderer.wait(submission)) throw std::runtime_error("the Vulkan queue is stuck");
}

/// Times `play`, and saves the last frame's result for the judge.
Figures measure(const Turn& turn, const std::string& name, headless::Renderer& renderer, VkImage result,
                const std::function<std::uint64_t(std::uint32_t)>& play) {
  std::uint32_t frame = 0;
  while (frame < kWarmUpFrames) wait(renderer, play(++frame));
  turn.wait();
  std::vector<double> times;
  std::vector<double> submits;
  while (times.size() < kTimedFrames) {
    const auto start = Clock::now();
    const std::uint64_t submission = play(++frame);
    submits.push_back(milliseconds(Clock::now() - start));
    wait(renderer, submission);
    times.push_back(milliseconds(Clock::now() - start));
  }
  const headless::HostBuffer copy = renderer.create_host_buffer(kPixels * 4);
  wait(renderer, renderer.submit([&](VkCommandBuffer commands) { headless::download(commands, result, kSize, copy); }));
  std::ofstream(turn.folder / name, std::ios::binary).write(reinterpret_cast<char*>(copy.bytes.data()), kPixels * 4);
  return {{"ms", median(times)}, {"submit_ms", median(submits)}};
}

/// The trial kFloor passes the frame to CUDA and back, and does nothing to it.
Figures run_indwell(const Turn& turn, const std::string& name) {
  headless::Renderer renderer;
  const auto device = indwell::Device::cuda(vk::find_device(renderer.gpu().physical));
  const indwell::Session session = device.load(model_path("frame.onnx"));
  const indwell::Stream stream = device.create_stream();
  const indwell::Tensor x(device.allocate<float>(3 * kPixels), {1, 3, kSize.height, kSize.width});
  const indwell::Tensor y(device.allocate<float>(3 * kPixels), {1, 3, kSize.height, kSize.width});
  const VkImageUsageFlags usage = VK_IMAGE_USAGE_STORAGE_BIT | VK_IMAGE_USAGE_TRANSFER_SRC_BIT;
  const vk::SharedImage drawn(device, renderer.gpu(), kSize, VK_FORMAT_R8G8B8A8_UNORM, usage);
  const vk::SharedImage result(device, renderer.gpu(), kSize, VK_FORMAT_R8G8B8A8_UNORM, usage);
  const vk::SharedSemaphore ready(device, renderer.gpu());
  const vk::SharedSemaphore done(device, renderer.gpu());
  indwell::Handover handover = vk::make_handover(stream, renderer.gpu(), ready, done);
  VkDescriptorSet canvas = renderer.create_canvas(drawn.native());

  finish(measure(turn, name, renderer, result.native(), [&](std::uint32_t frame) {
    const auto draw = [&](VkCommandBuffer commands) {
      headless::discard(commands, drawn.native());
      headless::discard(commands, result.native());
      renderer.draw(commands, canvas, kSize, frame);
      vk::release(commands, drawn.native(), renderer.family());
      vk::release(commands, result.native(), renderer.family());
    };
    renderer.submit(draw, {}, {ready.native(), frame});
    handover.process(frame, [&] {
      if (name == kFloor) return;
      indwell::image_to_tensor(stream, drawn.texture(), x);
      session.run(stream, {{"x", x}}, {{"y", y}});
      indwell::tensor_to_image(stream, y, result.texture());
    });
    return renderer.submit([&](VkCommandBuffer commands) { vk::acquire(commands, result.native(), renderer.family()); },
                           {done.native(), frame});
  }));
}

/// Splits the pixels between threads that stay alive, as a renderer's job system would.
class Workers {
 public:
  Workers() {
    for (std::size_t part = 0; part < count_; ++part) {
      std::thread([this, part] {
        for (;;) {
          step_.arrive_and_wait();
          job_(kPixels * part / count_, kPixels * (part + 1) / count_);
          step_.arrive_and_wait();
        }
      }).detach();  // the trial's process ends without unwinding
    }
  }

  void for_pixels(std::function<void(std::size_t, std::size_t)> job) {
    job_ = std::move(job);
    step_.arrive_and_wait();
    step_.arrive_and_wait();
  }

 private:
  std::size_t count_ = std::clamp(std::thread::hardware_concurrency(), 1U, 16U);
  std::barrier<> step_{static_cast<std::ptrdiff_t>(count_ + 1)};
  std::function<void(std::size_t, std::size_t)> job_;
};

/// Readback, a plain run, upload. `edited` uses a model that was edited to take and give RGBA8 pixels.
Figures run_stock(const Turn& turn, const std::string& name, const StockOptions& options, bool edited) {
  headless::Renderer renderer;
  Ort::Session session = load_stock(model_path(edited ? "frame_rgba8.onnx" : "frame.onnx"), options);
  VkImage drawn = renderer.create_image(kSize);
  VkImage result = renderer.create_image(kSize);
  VkDescriptorSet canvas = renderer.create_canvas(drawn);
  const headless::HostBuffer down = renderer.create_host_buffer(kPixels * 4);
  const headless::HostBuffer up = renderer.create_host_buffer(kPixels * 4);
  auto* const source = reinterpret_cast<std::uint8_t*>(down.bytes.data());
  auto* const target = reinterpret_cast<std::uint8_t*>(up.bytes.data());
  std::vector<float> x(3 * kPixels);
  std::vector<float> y(3 * kPixels);

  const auto host = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
  const auto view = [&](std::uint8_t* pixels, std::vector<float>& planes) {
    const std::array<std::int64_t, 4> packed{1, kSize.height, kSize.width, 4};
    const std::array<std::int64_t, 4> planar{1, 3, kSize.height, kSize.width};
    return edited ? Ort::Value::CreateTensor(host, pixels, kPixels * 4, packed.data(), 4)
                  : Ort::Value::CreateTensor(host, planes.data(), planes.size(), planar.data(), 4);
  };
  const Ort::Value input = view(source, x);
  Ort::Value output = view(target, y);
  const char* const input_name = edited ? "pixels" : "x";
  const char* const output_name = edited ? "result" : "y";

  const auto to_planes = [source, planes = x.data()](std::size_t begin, std::size_t end) {
    for (std::size_t c = 0; c < 3; ++c) {
      for (std::size_t i = begin; i < end; ++i) planes[c * kPixels + i] = source[4 * i + c] * (1.0F / 255);
    }
  };
  const auto to_pixels = [target, planes = y.data()](std::size_t begin, std::size_t end) {
    for (std::size_t i = begin; i < end; ++i) {
      std::uint32_t pixel = 0xff000000U;
      // The network ends in a sigmoid, so nothing needs clamping. NOLINTNEXTLINE(bugprone-incorrect-roundings)
      for (std::size_t c = 0; c < 3; ++c) pixel |= static_cast<int>(planes[c * kPixels + i] * 255 + 0.5F) << (8 * c);
      std::memcpy(target + 4 * i, &pixel, 4);
    }
  };
  static auto* const workers = new Workers;

  finish(measure(turn, name, renderer, result, [&](std::uint32_t frame) {
    wait(renderer, renderer.submit([&](VkCommandBuffer commands) {
      headless::discard(commands, drawn);
      renderer.draw(commands, canvas, kSize, frame);
      headless::download(commands, drawn, kSize, down);
    }));
    if (!edited) workers->for_pixels(to_planes);
    session.Run(Ort::RunOptions(nullptr), &input_name, &input, 1, &output_name, &output, 1);
    if (!edited) workers->for_pixels(to_pixels);
    return renderer.submit([&](VkCommandBuffer commands) { headless::upload(commands, up, result, kSize); });
  }));
}

bool same_pixels(const std::filesystem::path& one, const std::filesystem::path& other) {
  const auto read = [](const std::filesystem::path& file) {
    std::vector<std::uint8_t> bytes(file_size(file));
    std::ifstream(file, std::ios::binary).read(reinterpret_cast<char*>(bytes.data()), std::ssize(bytes));
    return bytes;
  };
  return std::ranges::equal(read(one), read(other), [](int a, int b) { return std::abs(a - b) <= 1; });
}

/// The ratio is against the fastest baseline, whether or not its model was edited.
Verdict judge(const Results& results) {
  const Figures& ours = results.trials.at(kOurs);
  Verdict verdict{.correct = true, .figures = ours};
  double best = 0;
  for (const auto& [name, figures] : results.trials) {
    if (!name.starts_with("frame plain")) continue;
    const double ms = figures.at("ms");
    verdict.correct = verdict.correct && same_pixels(results.folder / kOurs, results.folder / name);
    if (!name.ends_with("edited")) {
      double& unedited = verdict.figures["unedited_baseline_ms"];
      unedited = unedited == 0 ? ms : std::min(unedited, ms);
    }
    if (best == 0 || ms < best) {
      best = ms;
      verdict.baseline = name;
    }
  }
  verdict.figures["baseline_ms"] = best;
  verdict.figures["hand_over_ms"] = results.trials.at(kFloor).at("ms");
  verdict.ratio = best / ours.at("ms");
  return verdict;
}

Case frame_case() {
  Case made{.id = "frame", .target = 5, .judge = judge};
  for (const std::string& name : {kOurs, kFloor}) {
    made.trials.push_back({name, [name](const Turn& turn) { return run_indwell(turn, name); }});
  }
  for (const bool edited : {false, true}) {
    for (const bool exhaustive : {false, true}) {
      const StockOptions options{.mode = Mode::kPlain, .conv_search = exhaustive ? "EXHAUSTIVE" : "HEURISTIC"};
      const std::string name = "frame " + options.name() + (edited ? " edited" : "");
      made.trials.push_back(
          {name, [=](const Turn& turn) { return run_stock(turn, name, options, edited); }, exhaustive});
    }
  }
  return made;
}

const Register kFrame{frame_case()};

}  // namespace
}  // namespace bench

#endif
