// Imports from a real Vulkan driver. Each result is read back by the other API than the one that wrote it.
#include <fcntl.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <optional>
#include <random>

#include "headless_vulkan.hpp"
#include "support/fixture.hpp"

namespace {

namespace vk = indwell::vulkan;
using indwell::Signalled;
using testing::ElementsAre;

constexpr VkBufferUsageFlags kCopies = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT;

constexpr VkExtent2D kSize{333, 77};
constexpr VkImageUsageFlags kTransfers = VK_IMAGE_USAGE_TRANSFER_SRC_BIT | VK_IMAGE_USAGE_TRANSFER_DST_BIT;
const std::vector<std::pair<VkFormat, std::size_t>> kPixelBytes{{VK_FORMAT_R8G8B8A8_UNORM, 4},
                                                                {VK_FORMAT_B8G8R8A8_UNORM, 4},
                                                                {VK_FORMAT_R8_UNORM, 1},
                                                                {VK_FORMAT_R16G16B16A16_SFLOAT, 8},
                                                                {VK_FORMAT_R32G32B32A32_SFLOAT, 16}};
const std::vector<std::pair<VkImageTiling, VkImageUsageFlags>> kImageKinds{
    {VK_IMAGE_TILING_OPTIMAL, kTransfers},
    {VK_IMAGE_TILING_OPTIMAL, kTransfers | VK_IMAGE_USAGE_COLOR_ATTACHMENT_BIT},
    {VK_IMAGE_TILING_LINEAR, kTransfers}};

long open_descriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

class GpuVulkan : public support::OnGpu {
 protected:
  void SetUp() override {
    OnGpu::SetUp();
    if (IsSkipped()) return;
    try {
      renderer.emplace();
    } catch (const headless::NoGpu& error) {
      GTEST_SKIP() << error.what();
    }
    gpu = renderer->gpu();
  }

  void finish(const std::function<void(VkCommandBuffer)>& record, headless::Point after = {},
              headless::Point signal = {}) {
    ASSERT_TRUE(renderer->wait(renderer->submit(record, after, signal)));
  }

  void fill(const vk::SharedBuffer<float>& target, float value, headless::Point signal) {
    renderer->submit(
        [&](VkCommandBuffer commands) {
          vkCmdFillBuffer(commands, target.native(), 0, VK_WHOLE_SIZE, std::bit_cast<std::uint32_t>(value));
        },
        {}, signal);
  }

  /// Vulkan fills the image, and the stream waits for that.
  void pass_to_stream(const headless::HostBuffer& pixels, const vk::SharedImage& image,
                      const vk::SharedSemaphore& timeline, std::uint64_t step) {
    renderer->submit(
        [&](VkCommandBuffer commands) {
          headless::upload(commands, pixels, image.native(), kSize);
          vk::release(commands, image.native(), renderer->family());
        },
        {}, {timeline.native(), step});
    timeline.semaphore().wait(stream, step);
  }

  void take_from_stream(const vk::SharedImage& image, const headless::HostBuffer& pixels,
                        const vk::SharedSemaphore& timeline, std::uint64_t step) {
    timeline.semaphore().signal(stream, step);
    finish(
        [&](VkCommandBuffer commands) {
          vk::acquire(commands, image.native(), renderer->family());
          headless::download(commands, image.native(), kSize, pixels);
        },
        {timeline.native(), step});
  }

  std::vector<float> read(const vk::SharedBuffer<float>& source, headless::Point after) {
    const VkBufferCopy all{0, 0, source.buffer().size_bytes()};
    if (copy.bytes.empty()) copy = renderer->create_host_buffer(4096);
    finish(
        [&](VkCommandBuffer commands) {
          vkCmdCopyBuffer(commands, source.native(), copy.buffer, 1, &all);
          headless::barrier(commands);
        },
        after);
    const auto* values = reinterpret_cast<const float*>(copy.bytes.data());
    return {values, values + source.buffer().size()};
  }

  std::optional<headless::Renderer> renderer;
  vk::Gpu gpu;
  headless::HostBuffer copy;
};

TEST_F(GpuVulkan, IsFoundByItsUuid) {
  EXPECT_EQ(vk::find_device(gpu.physical), device.info().index);
  EXPECT_FAILS(NO_DEVICE, ("ab00"), indwell::find_device_by_uuid(std::array<std::uint8_t, 16>{0xab}));
  const indwell::GraphicsSupport can = indwell::graphics_support(device);
  EXPECT_TRUE(can.imports(INDWELL_HANDLE_VULKAN_TIMELINE_SEMAPHORE_FD));
  EXPECT_FALSE(can.imports(INDWELL_HANDLE_D3D12_HEAP));
  EXPECT_EQ(can.shares_queue, 0);
  EXPECT_FAILS(UNSUPPORTED, ("lacks CUDA in Graphics"), indwell::share_queue(INDWELL_CONTEXT_D3D12_QUEUE, this, 0));
  EXPECT_FAILS(UNSUPPORTED, ("VK_NV_external_compute_queue"), vk::SharedQueue(gpu, renderer->queue()));
}

TEST_F(GpuVulkan, ModelsRunOnBuffersWithEitherKindOfSemaphore) {
  const indwell::Session session = device.load(support::model_path("add_one"));
  const vk::SharedBuffer<float> x(device, gpu, 4, kCopies);
  const vk::SharedBuffer<float> y(device, gpu, 4, kCopies);
  for (const VkSemaphoreType type : {VK_SEMAPHORE_TYPE_TIMELINE, VK_SEMAPHORE_TYPE_BINARY}) {
    const vk::SharedSemaphore ready(device, gpu, type);
    const vk::SharedSemaphore done(device, gpu, type);
    indwell::Report report;
    for (int frame = 1; frame <= 50; ++frame) {
      const std::uint64_t value = type == VK_SEMAPHORE_TYPE_BINARY ? 0 : frame;
      fill(x, static_cast<float>(frame), {ready.native(), value});
      ready.semaphore().wait(stream, value);
      report = session.run(stream, {{"x", x.buffer()}}, {{"y", y.buffer()}}).report;
      done.semaphore().signal(stream, value);
      ASSERT_THAT(read(y, {done.native(), value}), testing::Each(frame + 1));
    }
    EXPECT_EQ(report.path, indwell::Path::kReplay);
    stream.synchronize();
  }
}

TEST_F(GpuVulkan, APartOfAnAllocationStartsAtItsOffset) {
  const vk::SharedBuffer<float> whole(device, gpu, 256, kCopies);
  std::vector<float> values(256);
  std::iota(values.begin(), values.end(), 0.0F);
  whole.buffer().write(values);
  vk::Allocation part = whole.allocation();
  part.offset = 101 * sizeof(float);
  EXPECT_THAT(vk::import_buffer<float>(device, gpu, part, 2).read(), ElementsAre(101, 102));
}

TEST_F(GpuVulkan, TexturesOfEveryFormatAndTilingCopyBothWays) {
  const vk::SharedSemaphore timeline(device, gpu);
  std::uint64_t step = 0;
  std::mt19937 random(3);
  const auto noise = [&](std::span<std::byte> bytes) {
    std::ranges::generate(bytes, [&] { return static_cast<std::byte>(random()); });
  };

  for (const auto& [format, pixel] : kPixelBytes) {
    const headless::HostBuffer host = renderer->create_host_buffer(pixel * kSize.width * kSize.height);
    for (const auto& [tiling, usage] : kImageKinds) {
      SCOPED_TRACE(testing::Message() << "format " << format << ", tiling " << tiling << ", usage " << usage);
      const vk::SharedImage image(device, gpu, kSize, format, usage, tiling);
      noise(host.bytes);
      pass_to_stream(host, image, timeline, ++step);
      const auto pixels = device.allocate(host.bytes.size());
      image.texture().copy_to(stream, pixels);
      EXPECT_TRUE(std::ranges::equal(pixels.read(stream), host.bytes));

      // Back from pinned memory, with padding between the rows.
      const std::size_t row = pixel * kSize.width;
      const auto padded = device.allocate((row + 5) * kSize.height, indwell::Memory::kPinned);
      noise({padded.data(), padded.size()});
      image.texture().copy_from(stream, padded, row + 5);
      take_from_stream(image, host, timeline, ++step);
      int wrong_rows = 0;
      for (std::size_t y = 0; y < kSize.height; ++y) {
        wrong_rows += std::memcmp(&host.bytes[y * row], padded.data() + y * (row + 5), row) != 0 ? 1 : 0;
      }
      EXPECT_EQ(wrong_rows, 0);
      stream.synchronize();
    }
  }
}

TEST_F(GpuVulkan, ImageOperationsOnEveryTextureEqualTheCpus) {
  using indwell::Filter;
  const indwell::Device cpu = indwell::Device::cpu();
  const indwell::Stream on_cpu = cpu.create_stream();
  const vk::SharedSemaphore timeline(device, gpu);
  std::uint64_t step = 0;
  std::mt19937 random(4);
  const indwell::Shape shape{1, 4, 50, 61};
  std::vector<float> scores(4 * 50 * 61);

  for (const auto& [format, pixel] : kPixelBytes) {
    const headless::HostBuffer host = renderer->create_host_buffer(pixel * kSize.width * kSize.height);
    std::vector<std::byte> rows(host.bytes.size());
    for (const auto& [tiling, usage] : kImageKinds) {
      SCOPED_TRACE(testing::Message() << "format " << format << ", tiling " << tiling << ", usage " << usage);
      const vk::SharedImage image(device, gpu, kSize, format, usage, tiling);
      const indwell::Image texture(image.texture());
      const indwell::Image twin(rows, {texture.format(), kSize.width, kSize.height});
      const auto draw_twin = [&](const indwell::ImageOptions& options) {
        std::ranges::generate(scores, [&] { return static_cast<float>(random()) * 0x1p-32F; });
        indwell::tensor_to_image(on_cpu, {cpu.create(scores), shape}, twin, options);
        on_cpu.synchronize();
      };

      draw_twin({});
      std::ranges::copy(rows, host.bytes.begin());
      pass_to_stream(host, image, timeline, ++step);
      for (const Filter filter : {Filter::kNearest, Filter::kBilinear, Filter::kBicubic}) {
        const auto read = [&](const indwell::Stream& on, const indwell::Image& source) {
          const auto tensor = indwell::Tensor::allocate(on, indwell::Type::kFloat32, shape);
          indwell::image_to_tensor(on, source, tensor, {.filter = filter});
          return tensor.read<float>(on);
        };
        EXPECT_TRUE(read(stream, texture) == read(on_cpu, twin)) << "filter " << static_cast<int>(filter);
      }

      const indwell::ImageOptions letterbox{.fit = indwell::Fit::kLetterbox, .pad = {0.25F, 0.5F, 0.75F, 1}};
      draw_twin(letterbox);
      indwell::tensor_to_image(stream, {device.create(scores), shape}, texture, letterbox);
      take_from_stream(image, host, timeline, ++step);
      EXPECT_TRUE(std::ranges::equal(host.bytes, rows));
      stream.synchronize();
    }
  }
}

TEST_F(GpuVulkan, BadImportsAreExplainedAndLeaveTheHandleOpen) {
  const vk::SharedBuffer<float> buffer(device, gpu, 1024, kCopies);
  const vk::SharedSemaphore semaphore(device, gpu);
  const vk::Exported memory(gpu.device, buffer.allocation().memory);
  const vk::Exported timeline(gpu.device, semaphore.native(), VK_SEMAPHORE_TYPE_TIMELINE);
  const std::uint64_t size = buffer.allocation().size;
  const auto import = [&](int fd, std::uint64_t allocation, std::uint64_t offset = 0, std::uint64_t count = 0) {
    return indwell::import_buffer(device, {{INDWELL_HANDLE_VULKAN_MEMORY_FD, fd}, allocation, offset, true}, count);
  };
  const long before = open_descriptors();

  // The driver itself takes a timeline's descriptor for memory, and the reverse, so only the stated kind can tell.
  EXPECT_FAILS(INVALID_HANDLE, ("timeline semaphore", "imports memory"),
               indwell::import_buffer(device, {timeline.handle(), size}));
  EXPECT_FAILS(INVALID_HANDLE, ("Vulkan memory", "imports a semaphore"),
               indwell::import_semaphore(device, memory.handle()));
  EXPECT_FAILS(OUT_OF_BOUNDS, ("past the end"), import(memory.handle().fd, size, size - 8, 16));
  EXPECT_FAILS(INVALID_ARGUMENT, ("Check the size"), import(memory.handle().fd, size + (1U << 30U)));
  const int file = ::open(support::model_path("add_one").c_str(), O_RDONLY);
  EXPECT_FAILS(INVALID_HANDLE, ("a regular file"), import(file, size));
  close(file);
  EXPECT_FAILS(INVALID_HANDLE, ("not open"), import(file, size));

  for (int i = 0; i < 100; ++i) {
    EXPECT_EQ(import(memory.handle().fd, size).size_bytes(), size);
    indwell::import_semaphore(device, timeline.handle());
  }
  device.trim();
  EXPECT_EQ(open_descriptors(), before);
}

TEST_F(GpuVulkan, AFailedRunStillSignals) {
  const indwell::Session session = device.load(support::model_path("add_one"));
  const vk::SharedBuffer<float> x(device, gpu, 4, kCopies);
  const vk::SharedSemaphore ready(device, gpu);
  const vk::SharedSemaphore done(device, gpu);
  indwell::Handover handover = vk::make_handover(stream, gpu, ready, done);
  fill(x, 7, {ready.native(), 1});
  EXPECT_FAILS(UNKNOWN_NAME, ("wrong"), handover.process(1, [&] { session.run(stream, {{"wrong", x.buffer()}}); }));
  EXPECT_THAT(read(x, {done.native(), 1}), testing::Each(7));
  stream.synchronize();
}

// If any of these calls blocked, the test would hang: this thread submits the signal only afterwards.
TEST_F(GpuVulkan, NothingBlocksBehindASignalThatComesLater) {
  const std::filesystem::path model = support::model_path("add_one");
  const indwell::Session session = device.load(model);
  const indwell::Session never_run = device.load(model);
  std::optional<indwell::Session> unwanted = device.load(model);
  const vk::SharedBuffer<float> x(device, gpu, 4, kCopies);
  const vk::SharedBuffer<float> y(device, gpu, 4, kCopies);
  auto unwanted_import = vk::import_buffer<float>(device, gpu, x.allocation());
  auto unwanted_buffer = device.allocate(64U << 20U);
  auto unwanted_pinned = device.allocate(8U << 20U, indwell::Memory::kPinned);
  const vk::SharedSemaphore ready(device, gpu);
  const vk::SharedSemaphore done(device, gpu);
  indwell::Handover handover = vk::make_handover(stream, gpu, ready, done);
  session.warm_up(stream, {{"x", x.buffer()}}, {{"y", y.buffer()}});
  const indwell::Event earlier = stream.record();

  for (std::uint64_t frame = 1; frame <= 3; ++frame) {
    handover.process(frame, Signalled::kLater, [&] {
      EXPECT_TRUE(session.run(stream, {{"x", x.buffer()}}, {{"y", y.buffer()}}).report.replayed());
    });
  }
  earlier.wait();
  EXPECT_FAILS(WOULD_BLOCK, ("load a model"), device.load(model));
  EXPECT_FAILS(WOULD_BLOCK, ("first time"), never_run.run(stream, {{"x", x.buffer()}}, {{"y", y.buffer()}}));
  EXPECT_FAILS(WOULD_BLOCK, ("memory"), device.allocate(1U << 30U));
  EXPECT_FAILS(WOULD_BLOCK, ("wait"), y.buffer().read(stream));
  EXPECT_FAILS(WOULD_BLOCK, ("wait"), stream.synchronize());
  unwanted.reset();
  unwanted_import = {};
  unwanted_buffer = {};
  unwanted_pinned = {};
  device.trim();
  EXPECT_FALSE(stream.record().done());

  fill(x, 41, {ready.native(), 3});
  handover.mark_submitted(3);
  stream.synchronize();
  EXPECT_THAT(read(y, {done.native(), 3}), testing::Each(42));
  EXPECT_THAT(never_run.run({{"x", x.buffer()}})[0].read<float>(), testing::Each(42));
}

}  // namespace
