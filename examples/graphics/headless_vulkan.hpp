// The least of a renderer: a Vulkan device with one queue and no window. Your application has its own.
#pragma once

#include <indwell/vulkan.hpp>

#include <cstdint>
#include <functional>
#include <span>
#include <stdexcept>
#include <vector>

namespace headless {

/// There is no Vulkan driver, or no GPU that can export memory and semaphores.
struct NoGpu : std::runtime_error {
  using runtime_error::runtime_error;
};

/// A timeline's value, or a binary semaphore with 0. Null stands for none.
struct Point {
  VkSemaphore semaphore = VK_NULL_HANDLE;
  std::uint64_t value = 0;
};

struct HostBuffer {
  VkBuffer buffer = VK_NULL_HANDLE;
  std::span<std::byte> bytes;
};

/// What `Renderer::draw` puts there, as RGBA8 with red lowest.
constexpr std::uint32_t drawn_pixel(std::uint32_t x, std::uint32_t y, std::uint32_t frame) {
  return ((x + y * 7919U + frame * 104729U) * 2654435761U) >> 8U | 0xff000000U;
}

/// What it creates lives as long as it does.
class Renderer {
 public:
  Renderer();
  Renderer(const Renderer&) = delete;
  Renderer& operator=(const Renderer&) = delete;

  [[nodiscard]] const indwell::vulkan::Gpu& gpu() const noexcept { return gpu_; }
  [[nodiscard]] VkQueue queue() const noexcept { return queue_; }
  [[nodiscard]] std::uint32_t family() const noexcept { return family_; }

  HostBuffer create_host_buffer(std::uint64_t size);
  /// An RGBA8 image that is not shared.
  VkImage create_image(VkExtent2D size);
  /// Makes an RGBA8 storage image something to `draw` on.
  VkDescriptorSet create_canvas(VkImage image);

  /// Records and submits commands. Returns the number to give `wait`.
  std::uint64_t submit(const std::function<void(VkCommandBuffer)>& record, Point after = {}, Point signal = {});
  /// Blocks until that submission is done. False if that takes more than a few seconds.
  bool wait(std::uint64_t submission);

  void draw(VkCommandBuffer commands, VkDescriptorSet canvas, VkExtent2D size, std::uint32_t frame) const;

 private:
  void create_device();
  void create_pipeline();
  VkDeviceMemory allocate(const VkMemoryRequirements& needs, VkMemoryPropertyFlags wanted);

  struct Cleanup {
    ~Cleanup();
    std::vector<std::function<void()>> steps;
  } cleanup_;
  indwell::vulkan::Gpu gpu_;
  std::uint32_t family_ = 0;
  VkQueue queue_ = VK_NULL_HANDLE;
  std::vector<VkCommandBuffer> commands_;
  VkSemaphore finished_ = VK_NULL_HANDLE;
  std::uint64_t submissions_ = 0;
  VkDescriptorPool descriptors_ = VK_NULL_HANDLE;
  VkDescriptorSetLayout canvas_layout_ = VK_NULL_HANDLE;
  VkPipelineLayout pipeline_layout_ = VK_NULL_HANDLE;
  VkPipeline pipeline_ = VK_NULL_HANDLE;
};

// Images are kept in the GENERAL layout.

/// Gives up an image's contents, so that it can be written.
void discard(VkCommandBuffer commands, VkImage image);
/// These follow all earlier commands. The host sees a download once its submission is done.
void download(VkCommandBuffer commands, VkImage image, VkExtent2D size, const HostBuffer& target);
void upload(VkCommandBuffer commands, const HostBuffer& source, VkImage image, VkExtent2D size);
/// Makes all earlier writes visible to later commands and the host.
void barrier(VkCommandBuffer commands);

}  // namespace headless
