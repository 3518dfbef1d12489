#include "headless_vulkan.hpp"

#include <algorithm>
#include <string_view>

#include "draw_spirv.h"

namespace headless {
namespace {

using indwell::vulkan::check;
using indwell::vulkan::typed;

constexpr std::uint32_t kCommandBuffers = 16;
constexpr std::uint32_t kCanvases = 16;
constexpr std::uint32_t kNvidia = 0x10de;
constexpr VkImageSubresourceRange kWholeImage{VK_IMAGE_ASPECT_COLOR_BIT, 0, 1, 0, 1};

template <typename T, typename List>
std::vector<T> listed(const List& list) {
  std::uint32_t count = 0;
  list(&count, nullptr);
  std::vector<T> items(count);
  list(&count, items.data());
  return items;
}

bool is_nvidia(VkPhysicalDevice physical) {
  VkPhysicalDeviceProperties properties{};
  vkGetPhysicalDeviceProperties(physical, &properties);
  return properties.vendorID == kNvidia;
}

VkBufferImageCopy all_pixels(VkExtent2D size) {
  return {0, 0, 0, {VK_IMAGE_ASPECT_COLOR_BIT, 0, 0, 1}, {}, {size.width, size.height, 1}};
}

}  // namespace

Renderer::Cleanup::~Cleanup() {
  for (; !steps.empty(); steps.pop_back()) steps.back()();
}

Renderer::Renderer() {
  auto application = typed<VkApplicationInfo>(VK_STRUCTURE_TYPE_APPLICATION_INFO);
  application.apiVersion = VK_API_VERSION_1_2;
  auto info = typed<VkInstanceCreateInfo>(VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO);
  info.pApplicationInfo = &application;
  VkInstance instance = VK_NULL_HANDLE;
  if (vkCreateInstance(&info, nullptr, &instance) != VK_SUCCESS) throw NoGpu("there is no Vulkan driver");
  cleanup_.steps.emplace_back([instance] { vkDestroyInstance(instance, nullptr); });

  const auto gpus = listed<VkPhysicalDevice>([&](auto... list) { vkEnumeratePhysicalDevices(instance, list...); });
  const auto chosen = std::ranges::find_if(gpus, is_nvidia);
  if (chosen == gpus.end()) throw NoGpu("Vulkan sees no NVIDIA GPU");
  gpu_.physical = *chosen;
  create_device();
  create_pipeline();
}

void Renderer::create_device() {
  const auto families = listed<VkQueueFamilyProperties>(
      [&](auto... list) { vkGetPhysicalDeviceQueueFamilyProperties(gpu_.physical, list...); });
  while ((families.at(family_).queueFlags & VK_QUEUE_COMPUTE_BIT) == 0) ++family_;

  const float priority = 1;
  const VkDeviceQueueCreateInfo queue{VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, nullptr, 0, family_, 1, &priority};
  auto features = typed<VkPhysicalDeviceVulkan12Features>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES);
  features.timelineSemaphore = VK_TRUE;
  auto info = typed<VkDeviceCreateInfo>(VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, &features);
  info.queueCreateInfoCount = 1;
  info.pQueueCreateInfos = &queue;
  info.enabledExtensionCount = indwell::vulkan::kDeviceExtensions.size();
  info.ppEnabledExtensionNames = indwell::vulkan::kDeviceExtensions.data();
  check(vkCreateDevice(gpu_.physical, &info, nullptr, &gpu_.device), "create a device");
  cleanup_.steps.emplace_back([device = gpu_.device] { vkDestroyDevice(device, nullptr); });
  vkGetDeviceQueue(gpu_.device, family_, 0, &queue_);

  const VkCommandPoolCreateInfo pool_info{VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, nullptr,
                                          VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT, family_};
  VkCommandPool pool = VK_NULL_HANDLE;
  check(vkCreateCommandPool(gpu_.device, &pool_info, nullptr, &pool), "create a command pool");
  cleanup_.steps.emplace_back([device = gpu_.device, pool] { vkDestroyCommandPool(device, pool, nullptr); });
  const VkCommandBufferAllocateInfo buffers{VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, nullptr, pool,
                                            VK_COMMAND_BUFFER_LEVEL_PRIMARY, kCommandBuffers};
  commands_.resize(kCommandBuffers);
  check(vkAllocateCommandBuffers(gpu_.device, &buffers, commands_.data()), "allocate command buffers");

  VkSemaphoreTypeCreateInfo timeline{VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO, nullptr, VK_SEMAPHORE_TYPE_TIMELINE,
                                     0};
  const auto semaphore = typed<VkSemaphoreCreateInfo>(VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, &timeline);
  check(vkCreateSemaphore(gpu_.device, &semaphore, nullptr, &finished_), "create a semaphore");
  cleanup_.steps.emplace_back([device = gpu_.device, made = finished_] { vkDestroySemaphore(device, made, nullptr); });
}

void Renderer::create_pipeline() {
  VkDevice device = gpu_.device;
  const auto destroy_later = [&](auto destroy, auto object) {
    cleanup_.steps.emplace_back([=] { destroy(device, object, nullptr); });
  };
  const VkDescriptorPoolSize images{VK_DESCRIPTOR_TYPE_STORAGE_IMAGE, kCanvases};
  const VkDescriptorPoolCreateInfo pool{
      VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO, nullptr, 0, kCanvases, 1, &images};
  check(vkCreateDescriptorPool(device, &pool, nullptr, &descriptors_), "create a descriptor pool");
  destroy_later(vkDestroyDescriptorPool, descriptors_);

  const VkDescriptorSetLayoutBinding binding{0, VK_DESCRIPTOR_TYPE_STORAGE_IMAGE, 1, VK_SHADER_STAGE_COMPUTE_BIT,
                                             nullptr};
  const VkDescriptorSetLayoutCreateInfo set{VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO, nullptr, 0, 1,
                                            &binding};
  check(vkCreateDescriptorSetLayout(device, &set, nullptr, &canvas_layout_), "create a descriptor layout");
  destroy_later(vkDestroyDescriptorSetLayout, canvas_layout_);

  const VkPushConstantRange frame{VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(std::uint32_t)};
  const VkPipelineLayoutCreateInfo layout{
      VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO, nullptr, 0, 1, &canvas_layout_, 1, &frame};
  check(vkCreatePipelineLayout(device, &layout, nullptr, &pipeline_layout_), "create a pipeline layout");
  destroy_later(vkDestroyPipelineLayout, pipeline_layout_);

  const VkShaderModuleCreateInfo code{VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, nullptr, 0, sizeof kDrawSpirv,
                                      kDrawSpirv};
  auto pipeline = typed<VkComputePipelineCreateInfo>(VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO);
  pipeline.stage.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO;
  pipeline.stage.stage = VK_SHADER_STAGE_COMPUTE_BIT;
  pipeline.stage.pName = "main";
  pipeline.layout = pipeline_layout_;
  check(vkCreateShaderModule(device, &code, nullptr, &pipeline.stage.module), "load the shader");
  destroy_later(vkDestroyShaderModule, pipeline.stage.module);
  check(vkCreateComputePipelines(device, VK_NULL_HANDLE, 1, &pipeline, nullptr, &pipeline_), "create a pipeline");
  destroy_later(vkDestroyPipeline, pipeline_);
}

VkDeviceMemory Renderer::allocate(const VkMemoryRequirements& needs, VkMemoryPropertyFlags wanted) {
  VkPhysicalDeviceMemoryProperties memory{};
  vkGetPhysicalDeviceMemoryProperties(gpu_.physical, &memory);
  for (std::uint32_t type = 0; type < memory.memoryTypeCount; ++type) {
    if ((needs.memoryTypeBits >> type & 1U) == 0 || (memory.memoryTypes[type].propertyFlags & wanted) != wanted)
      continue;
    const VkMemoryAllocateInfo info{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, nullptr, needs.size, type};
    VkDeviceMemory made = VK_NULL_HANDLE;
    check(vkAllocateMemory(gpu_.device, &info, nullptr, &made), "allocate memory");
    cleanup_.steps.emplace_back([device = gpu_.device, made] { vkFreeMemory(device, made, nullptr); });
    return made;
  }
  throw std::runtime_error("Vulkan has no memory of the kind needed");
}

HostBuffer Renderer::create_host_buffer(std::uint64_t size) {
  auto info = typed<VkBufferCreateInfo>(VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO);
  info.size = size;
  info.usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT;
  VkBuffer buffer = VK_NULL_HANDLE;
  check(vkCreateBuffer(gpu_.device, &info, nullptr, &buffer), "create a buffer");
  cleanup_.steps.emplace_back([device = gpu_.device, buffer] { vkDestroyBuffer(device, buffer, nullptr); });
  VkMemoryRequirements needs{};
  vkGetBufferMemoryRequirements(gpu_.device, buffer, &needs);
  VkDeviceMemory memory = allocate(needs, VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT |
                                              VK_MEMORY_PROPERTY_HOST_CACHED_BIT);
  check(vkBindBufferMemory(gpu_.device, buffer, memory, 0), "bind a buffer");
  void* data = nullptr;
  check(vkMapMemory(gpu_.device, memory, 0, VK_WHOLE_SIZE, 0, &data), "map a buffer");
  return {buffer, {static_cast<std::byte*>(data), size}};
}

VkImage Renderer::create_image(VkExtent2D size) {
  auto info = typed<VkImageCreateInfo>(VK_STRUCTURE_TYPE_IMAGE_CREATE_INFO);
  info.imageType = VK_IMAGE_TYPE_2D;
  info.format = VK_FORMAT_R8G8B8A8_UNORM;
  info.extent = {size.width, size.height, 1};
  info.mipLevels = info.arrayLayers = 1;
  info.samples = VK_SAMPLE_COUNT_1_BIT;
  info.usage = VK_IMAGE_USAGE_STORAGE_BIT | VK_IMAGE_USAGE_TRANSFER_SRC_BIT | VK_IMAGE_USAGE_TRANSFER_DST_BIT;
  VkImage image = VK_NULL_HANDLE;
  check(vkCreateImage(gpu_.device, &info, nullptr, &image), "create an image");
  cleanup_.steps.emplace_back([device = gpu_.device, image] { vkDestroyImage(device, image, nullptr); });
  VkMemoryRequirements needs{};
  vkGetImageMemoryRequirements(gpu_.device, image, &needs);
  check(vkBindImageMemory(gpu_.device, image, allocate(needs, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT), 0),
        "bind an image");
  return image;
}

VkDescriptorSet Renderer::create_canvas(VkImage image) {
  const VkImageViewCreateInfo info{VK_STRUCTURE_TYPE_IMAGE_VIEW_CREATE_INFO,
                                   nullptr,
                                   0,
                                   image,
                                   VK_IMAGE_VIEW_TYPE_2D,
                                   VK_FORMAT_R8G8B8A8_UNORM,
                                   {},
                                   kWholeImage};
  VkDescriptorImageInfo view{VK_NULL_HANDLE, VK_NULL_HANDLE, VK_IMAGE_LAYOUT_GENERAL};
  check(vkCreateImageView(gpu_.device, &info, nullptr, &view.imageView), "create an image view");
  cleanup_.steps.emplace_back([device = gpu_.device, view] { vkDestroyImageView(device, view.imageView, nullptr); });

  const VkDescriptorSetAllocateInfo set{VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, nullptr, descriptors_, 1,
                                        &canvas_layout_};
  auto write = typed<VkWriteDescriptorSet>(VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET);
  check(vkAllocateDescriptorSets(gpu_.device, &set, &write.dstSet), "allocate a descriptor set");
  write.descriptorCount = 1;
  write.descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_IMAGE;
  write.pImageInfo = &view;
  vkUpdateDescriptorSets(gpu_.device, 1, &write, 0, nullptr);
  return write.dstSet;
}

std::uint64_t Renderer::submit(const std::function<void(VkCommandBuffer)>& record, Point after, Point signal) {
  const std::uint64_t number = ++submissions_;
  if (number > kCommandBuffers && !wait(number - kCommandBuffers)) throw std::runtime_error("the queue is stuck");
  VkCommandBuffer commands = commands_[number % kCommandBuffers];
  auto begin = typed<VkCommandBufferBeginInfo>(VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO);
  begin.flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT;
  check(vkBeginCommandBuffer(commands, &begin), "begin a command buffer");
  record(commands);
  check(vkEndCommandBuffer(commands), "end a command buffer");

  const std::uint32_t waits = after.semaphore != VK_NULL_HANDLE ? 1 : 0;
  const std::uint32_t signals = signal.semaphore != VK_NULL_HANDLE ? 2 : 1;
  const std::array semaphores{finished_, signal.semaphore};
  const std::array values{number, signal.value};
  const VkPipelineStageFlags stage = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
  const VkTimelineSemaphoreSubmitInfo timelines{
      VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO, nullptr, waits, &after.value, signals, values.data()};
  const VkSubmitInfo info{VK_STRUCTURE_TYPE_SUBMIT_INFO,
                          &timelines,
                          waits,
                          &after.semaphore,
                          &stage,
                          1,
                          &commands,
                          signals,
                          semaphores.data()};
  check(vkQueueSubmit(queue_, 1, &info, VK_NULL_HANDLE), "submit commands");
  return number;
}

bool Renderer::wait(std::uint64_t submission) {
  const VkSemaphoreWaitInfo info{VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO, nullptr, 0, 1, &finished_, &submission};
  const VkResult result = vkWaitSemaphores(gpu_.device, &info, 10'000'000'000);
  check(result, "wait for the queue");
  return result == VK_SUCCESS;
}

void Renderer::draw(VkCommandBuffer commands, VkDescriptorSet canvas, VkExtent2D size, std::uint32_t frame) const {
  vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline_);
  vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline_layout_, 0, 1, &canvas, 0, nullptr);
  vkCmdPushConstants(commands, pipeline_layout_, VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof frame, &frame);
  vkCmdDispatch(commands, (size.width + 15) / 16, (size.height + 15) / 16, 1);
}

void discard(VkCommandBuffer commands, VkImage image) {
  const VkImageMemoryBarrier change{VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER,
                                    nullptr,
                                    VK_ACCESS_MEMORY_WRITE_BIT,
                                    VK_ACCESS_MEMORY_WRITE_BIT,
                                    VK_IMAGE_LAYOUT_UNDEFINED,
                                    VK_IMAGE_LAYOUT_GENERAL,
                                    VK_QUEUE_FAMILY_IGNORED,
                                    VK_QUEUE_FAMILY_IGNORED,
                                    image,
                                    kWholeImage};
  vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, 0, 0, nullptr,
                       0, nullptr, 1, &change);
}

void barrier(VkCommandBuffer commands) {
  const VkMemoryBarrier all{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, VK_ACCESS_MEMORY_WRITE_BIT,
                            VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT | VK_ACCESS_HOST_READ_BIT};
  vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT,
                       VK_PIPELINE_STAGE_ALL_COMMANDS_BIT | VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &all, 0, nullptr, 0,
                       nullptr);
}

void download(VkCommandBuffer commands, VkImage image, VkExtent2D size, const HostBuffer& target) {
  const VkBufferImageCopy region = all_pixels(size);
  barrier(commands);
  vkCmdCopyImageToBuffer(commands, image, VK_IMAGE_LAYOUT_GENERAL, target.buffer, 1, &region);
  barrier(commands);
}

void upload(VkCommandBuffer commands, const HostBuffer& source, VkImage image, VkExtent2D size) {
  const VkBufferImageCopy region = all_pixels(size);
  discard(commands, image);
  vkCmdCopyBufferToImage(commands, source.buffer, image, VK_IMAGE_LAYOUT_GENERAL, 1, &region);
}

}  // namespace headless
