// A shader draws frames, a model turns each into its shifted negative, and Vulkan takes the result back. Three frames
// are in flight, and the pixels never leave the GPU except to be checked.
//   vulkan_frames negative.onnx [FRAMES]
#include <indwell/vulkan.hpp>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <filesystem>

#include "headless_vulkan.hpp"

namespace {

namespace vk = indwell::vulkan;

constexpr VkExtent2D kSize{960, 540};
constexpr std::uint32_t kInFlight = 3;

struct Slot {
  Slot(const indwell::Device& device, headless::Renderer& renderer)
      : drawn(device, renderer.gpu(), kSize, VK_FORMAT_R8G8B8A8_UNORM, VK_IMAGE_USAGE_STORAGE_BIT),
        result(device, renderer.gpu(), kSize, VK_FORMAT_R8G8B8A8_UNORM, VK_IMAGE_USAGE_TRANSFER_SRC_BIT),
        canvas(renderer.create_canvas(drawn.native())),
        copy(renderer.create_host_buffer(std::uint64_t{kSize.width} * kSize.height * 4)) {}

  vk::SharedImage drawn;
  vk::SharedImage result;
  VkDescriptorSet canvas;
  headless::HostBuffer copy;
  std::uint64_t copied_by = 0;  // the submission
};

bool is_right(const headless::HostBuffer& copy, std::uint32_t frame) {
  const auto* pixel = reinterpret_cast<const std::uint32_t*>(copy.bytes.data());
  std::uint32_t differences = 0;
  for (std::uint32_t y = 0; y < kSize.height; ++y) {
    differences |= *pixel++ ^ 0xffffffffU;  // the first column has no neighbour
    for (std::uint32_t x = 1; x < kSize.width; ++x) {
      differences |= *pixel++ ^ headless::drawn_pixel(x - 1, y, frame) ^ 0x00ffffffU;
    }
  }
  return differences == 0;
}

struct Tally {
  std::uint32_t right = 0;
  std::uint32_t replayed = 0;
  std::uint32_t waited = 0;
  double seconds = 0;
};

Tally play(headless::Renderer& renderer, const indwell::Device& device, const indwell::Session& session,
           std::uint32_t frames) {
  const indwell::Stream stream = device.create_stream();
  const indwell::Shape shape{1, 3, kSize.height, kSize.width};
  const indwell::Tensor x(device.allocate<float>(3ULL * kSize.height * kSize.width), shape);
  const indwell::Tensor y(device.allocate<float>(3ULL * kSize.height * kSize.width), shape);
  session.warm_up(stream, {{"x", x}}, {{"y", y}});

  std::deque<Slot> slots;
  while (slots.size() < kInFlight) slots.emplace_back(device, renderer);
  const vk::SharedSemaphore ready(device, renderer.gpu());
  const vk::SharedSemaphore done(device, renderer.gpu());
  indwell::Handover handover = vk::make_handover(stream, renderer.gpu(), ready, done);

  Tally tally;
  const auto draw_and_process = [&](std::uint32_t frame, Slot& slot) {
    const auto draw = [&](VkCommandBuffer commands) {
      headless::discard(commands, slot.drawn.native());
      headless::discard(commands, slot.result.native());
      renderer.draw(commands, slot.canvas, kSize, frame);
      vk::release(commands, slot.drawn.native(), renderer.family());
      vk::release(commands, slot.result.native(), renderer.family());
    };
    renderer.submit(draw, {}, {ready.native(), frame});
    handover.process(frame, [&] {
      indwell::image_to_tensor(stream, slot.drawn.texture(), x);
      const indwell::Report report = session.run(stream, {{"x", x}}, {{"y", y}}).report;
      indwell::tensor_to_image(stream, y, slot.result.texture());
      tally.replayed += report.replayed() ? 1 : 0;
      tally.waited += report.waited ? 1 : 0;
    });
  };
  const auto take_back = [&](std::uint32_t frame, Slot& slot) {
    const auto copy = [&](VkCommandBuffer commands) {
      vk::acquire(commands, slot.result.native(), renderer.family());
      headless::download(commands, slot.result.native(), kSize, slot.copy);
    };
    slot.copied_by = renderer.submit(copy, {done.native(), frame});
  };
  const auto retire = [&](std::uint32_t frame, const Slot& slot) {
    while (!renderer.wait(slot.copied_by)) handover.release_renderer_if_lost();  // the loop's only wait
    tally.right += is_right(slot.copy, frame) ? 1 : 0;
  };

  // A result is taken back one frame late, so that the queue draws while the model runs.
  const auto start = std::chrono::steady_clock::now();
  for (std::uint32_t frame = 1; frame <= frames + kInFlight; ++frame) {
    if (frame > kInFlight) retire(frame - kInFlight, slots[frame % kInFlight]);
    if (frame <= frames) draw_and_process(frame, slots[frame % kInFlight]);
    if (frame > 1 && frame - 1 <= frames) take_back(frame - 1, slots[(frame - 1) % kInFlight]);
  }
  tally.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  stream.synchronize();
  return tally;
}

/// With the renderer gone and the device trimmed, a further descriptor is a leaked one.
Tally play_in_new_renderer(const indwell::Device& device, const indwell::Session& session, std::uint32_t frames) {
  headless::Renderer renderer;
  const Tally tally = play(renderer, device, session, frames);
  device.trim();
  return tally;
}

long open_descriptors() {
  std::error_code no_such_folder;
  return static_cast<long>(std::distance(std::filesystem::directory_iterator("/proc/self/fd", no_such_folder), {}));
}

}  // namespace

int main(int count, char** arguments) {
  const auto frames = static_cast<std::uint32_t>(count == 3 ? std::strtoul(arguments[2], nullptr, 10) : 1000);
  if (count < 2 || count > 3 || frames == 0) {
    std::fprintf(stderr, "usage: %s negative.onnx [FRAMES]\n", arguments[0]);
    return 2;
  }
  try {
    const headless::Renderer first;
    const auto device = indwell::Device::cuda(vk::find_device(first.gpu().physical));
    const indwell::Session session = device.load(arguments[1]);

    play_in_new_renderer(device, session, kInFlight);  // the drivers open what they keep
    const long descriptors = open_descriptors();
    const Tally tally = play_in_new_renderer(device, session, frames);
    const long leaked = open_descriptors() - descriptors;

    std::printf("%u of %u frames right, %u replayed, %u waited on the host, %ld descriptors leaked, %.3f ms a frame\n",
                tally.right, frames, tally.replayed, tally.waited, leaked, 1000 * tally.seconds / frames);
    return tally.right == frames && tally.waited == 0 && leaked == 0 ? 0 : 1;
  } catch (const headless::NoGpu& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 77;  // what test runners take for a skip
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
