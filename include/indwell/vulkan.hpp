// Optional: Vulkan objects that indwell shares. Needs Vulkan 1.2, and a VkDevice made with `kDeviceExtensions` and the
// timelineSemaphore feature. With a function loader such as volk, include that first.
#pragma once

#include <vulkan/vulkan_core.h>
#ifdef _WIN32
#include <windows.h>
// After windows.h, which it needs.
#include <vulkan/vulkan_win32.h>
#else
#include <unistd.h>
#endif

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "indwell/indwell.hpp"

#ifdef INDWELL_CPP_USABLE  // else that header has said why not
#pragma push_macro("check")
#undef check

namespace indwell::vulkan {

#ifdef _WIN32
inline constexpr std::array<const char*, 2> kDeviceExtensions{VK_KHR_EXTERNAL_MEMORY_WIN32_EXTENSION_NAME,
                                                              VK_KHR_EXTERNAL_SEMAPHORE_WIN32_EXTENSION_NAME};
inline constexpr auto kMemoryHandleType = VK_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_WIN32_BIT;
inline constexpr auto kSemaphoreHandleType = VK_EXTERNAL_SEMAPHORE_HANDLE_TYPE_OPAQUE_WIN32_BIT;
#else
inline constexpr std::array<const char*, 2> kDeviceExtensions{VK_KHR_EXTERNAL_MEMORY_FD_EXTENSION_NAME,
                                                              VK_KHR_EXTERNAL_SEMAPHORE_FD_EXTENSION_NAME};
inline constexpr auto kMemoryHandleType = VK_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD_BIT;
inline constexpr auto kSemaphoreHandleType = VK_EXTERNAL_SEMAPHORE_HANDLE_TYPE_OPAQUE_FD_BIT;
#endif

struct Gpu {
  VkPhysicalDevice physical = VK_NULL_HANDLE;
  VkDevice device = VK_NULL_HANDLE;
};

/// Memory allocated as exportable with `kMemoryHandleType`, and where a buffer or image is bound in it.
struct Allocation {
  VkDeviceMemory memory = VK_NULL_HANDLE;
  VkDeviceSize size = 0;  // of the whole allocation
  VkDeviceSize offset = 0;
  bool dedicated = false;
};

/// Throws a failed VkResult. `action` completes "could not ...".
inline void check(VkResult result, const char* action) {
  if (result >= VK_SUCCESS) return;
  const bool memory = result == VK_ERROR_OUT_OF_DEVICE_MEMORY || result == VK_ERROR_OUT_OF_HOST_MEMORY;
  throw Error(memory ? INDWELL_ERROR_OUT_OF_MEMORY : INDWELL_ERROR_DRIVER,
              std::string("Vulkan could not ") + action + ": VkResult " + std::to_string(result));
}

/// A Vulkan struct, zeroed but for its type and its chain.
template <typename T>
T typed(VkStructureType type, void* next = nullptr) noexcept {
  T value{};
  value.sType = type;
  value.pNext = next;
  return value;
}

namespace detail {

template <typename Function>
Function function(VkDevice device, const char* name, const char* extension) {
  if (const PFN_vkVoidFunction found = vkGetDeviceProcAddr(device, name)) return reinterpret_cast<Function>(found);
  throw Error(INDWELL_ERROR_UNSUPPORTED, std::string("the VkDevice was made without the extension ") + extension);
}

/// Runs its steps last in, first out.
class Cleanup {
 public:
  Cleanup() = default;
  Cleanup(const Cleanup&) = delete;
  Cleanup& operator=(const Cleanup&) = delete;
  ~Cleanup() {
    for (; !steps_.empty(); steps_.pop_back()) steps_.back()();
  }
  void add(std::function<void()> step) { steps_.push_back(std::move(step)); }

 private:
  std::vector<std::function<void()>> steps_;
};

}  // namespace detail

/// An operating system's handle for a Vulkan object, closed with this.
class Exported {
 public:
  Exported(VkDevice device, VkDeviceMemory memory) {
#ifdef _WIN32
    const VkMemoryGetWin32HandleInfoKHR info{VK_STRUCTURE_TYPE_MEMORY_GET_WIN32_HANDLE_INFO_KHR, nullptr, memory,
                                             kMemoryHandleType};
    const auto get =
        detail::function<PFN_vkGetMemoryWin32HandleKHR>(device, "vkGetMemoryWin32HandleKHR", kDeviceExtensions[0]);
    check(get(device, &info, &handle_.win32), "export memory");
    handle_.kind = INDWELL_HANDLE_VULKAN_MEMORY_WIN32;
#else
    const VkMemoryGetFdInfoKHR info{VK_STRUCTURE_TYPE_MEMORY_GET_FD_INFO_KHR, nullptr, memory, kMemoryHandleType};
    const auto get = detail::function<PFN_vkGetMemoryFdKHR>(device, "vkGetMemoryFdKHR", kDeviceExtensions[0]);
    check(get(device, &info, &handle_.fd), "export memory");
    handle_.kind = INDWELL_HANDLE_VULKAN_MEMORY_FD;
#endif
  }

  Exported(VkDevice device, VkSemaphore semaphore, VkSemaphoreType type) {
    const bool binary = type == VK_SEMAPHORE_TYPE_BINARY;
#ifdef _WIN32
    const VkSemaphoreGetWin32HandleInfoKHR info{VK_STRUCTURE_TYPE_SEMAPHORE_GET_WIN32_HANDLE_INFO_KHR, nullptr,
                                                semaphore, kSemaphoreHandleType};
    const auto get = detail::function<PFN_vkGetSemaphoreWin32HandleKHR>(device, "vkGetSemaphoreWin32HandleKHR",
                                                                        kDeviceExtensions[1]);
    check(get(device, &info, &handle_.win32), "export a semaphore");
    handle_.kind =
        binary ? INDWELL_HANDLE_VULKAN_BINARY_SEMAPHORE_WIN32 : INDWELL_HANDLE_VULKAN_TIMELINE_SEMAPHORE_WIN32;
#else
    const VkSemaphoreGetFdInfoKHR info{VK_STRUCTURE_TYPE_SEMAPHORE_GET_FD_INFO_KHR, nullptr, semaphore,
                                       kSemaphoreHandleType};
    const auto get = detail::function<PFN_vkGetSemaphoreFdKHR>(device, "vkGetSemaphoreFdKHR", kDeviceExtensions[1]);
    check(get(device, &info, &handle_.fd), "export a semaphore");
    handle_.kind = binary ? INDWELL_HANDLE_VULKAN_BINARY_SEMAPHORE_FD : INDWELL_HANDLE_VULKAN_TIMELINE_SEMAPHORE_FD;
#endif
  }

  Exported(const Exported&) = delete;
  Exported& operator=(const Exported&) = delete;
  ~Exported() {
#ifdef _WIN32
    CloseHandle(handle_.win32);
#else
    close(handle_.fd);
#endif
  }

  [[nodiscard]] const indwell_handle& handle() const noexcept { return handle_; }

 private:
  indwell_handle handle_{};
};

/// The index of the same GPU, to give `Device::cuda`.
inline int find_device(VkPhysicalDevice physical) {
  auto identity = typed<VkPhysicalDeviceIDProperties>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ID_PROPERTIES);
  auto properties = typed<VkPhysicalDeviceProperties2>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &identity);
  vkGetPhysicalDeviceProperties2(physical, &properties);
  return find_device_by_uuid(identity.deviceUUID);
}

inline TextureFormat to_texture_format(VkFormat format) {
  if (format == VK_FORMAT_R8G8B8A8_UNORM || format == VK_FORMAT_R8G8B8A8_SRGB) return TextureFormat::kRgba8;
  if (format == VK_FORMAT_B8G8R8A8_UNORM || format == VK_FORMAT_B8G8R8A8_SRGB) return TextureFormat::kBgra8;
  if (format == VK_FORMAT_R8_UNORM) return TextureFormat::kR8;
  if (format == VK_FORMAT_R16G16B16A16_SFLOAT) return TextureFormat::kRgba16f;
  if (format == VK_FORMAT_R16G16B16A16_UNORM) return TextureFormat::kRgba16;
  if (format == VK_FORMAT_A2B10G10R10_UNORM_PACK32) return TextureFormat::kRgb10a2;
  if (format == VK_FORMAT_R16_UNORM) return TextureFormat::kR16;
  if (format == VK_FORMAT_R16_SFLOAT) return TextureFormat::kR16f;
  if (format == VK_FORMAT_R32_SFLOAT) return TextureFormat::kR32f;
  if (format == VK_FORMAT_R8G8_UNORM) return TextureFormat::kRg8;
  if (format == VK_FORMAT_R16G16_UNORM) return TextureFormat::kRg16;
  if (format == VK_FORMAT_R32G32B32A32_SFLOAT) return TextureFormat::kRgba32f;
  throw Error(INDWELL_ERROR_UNSUPPORTED,
              "VkFormat " + std::to_string(format) + " cannot be imported: use one that TextureFormat lists");
}

// Objects that you made yourself.

template <Plain T = std::byte>
Buffer<T> import_buffer(const Device& device, const Gpu& gpu, const Allocation& where, std::uint64_t count = 0) {
  const Exported exported(gpu.device, where.memory);
  return indwell::import_buffer<T>(device, {exported.handle(), where.size, where.offset, where.dedicated}, count);
}

inline Texture import_texture(const Device& device, const Gpu& gpu, const Allocation& where, VkImage image,
                              const VkImageCreateInfo& made_with) {
  const bool linear = made_with.tiling == VK_IMAGE_TILING_LINEAR;
  if (made_with.imageType != VK_IMAGE_TYPE_2D || made_with.arrayLayers != 1 ||
      made_with.samples != VK_SAMPLE_COUNT_1_BIT || (!linear && made_with.tiling != VK_IMAGE_TILING_OPTIMAL)) {
    throw Error(INDWELL_ERROR_UNSUPPORTED,
                "only a 2D image of one layer, one sample, and optimal or linear tiling can be imported");
  }
  VkSubresourceLayout layout{};
  const VkImageSubresource first{VK_IMAGE_ASPECT_COLOR_BIT, 0, 0};
  if (linear) vkGetImageSubresourceLayout(gpu.device, image, &first, &layout);
  const Exported exported(gpu.device, where.memory);
  return indwell::import_texture(device, {exported.handle(), where.size, where.offset + layout.offset, where.dedicated},
                                 {made_with.extent.width, made_with.extent.height, to_texture_format(made_with.format),
                                  linear ? Tiling::kLinear : Tiling::kOptimal, layout.rowPitch, made_with.mipLevels,
                                  (made_with.usage & VK_IMAGE_USAGE_COLOR_ATTACHMENT_BIT) != 0});
}

inline Semaphore import_semaphore(const Device& device, const Gpu& gpu, VkSemaphore semaphore, VkSemaphoreType type) {
  return indwell::import_semaphore(device, Exported(gpu.device, semaphore, type).handle());
}

// Objects made here, on both sides at once. Destroy them, as any Vulkan object, only once their work is done.

namespace detail {

inline Allocation allocate(const Gpu& gpu, const VkMemoryRequirements& needs, VkBuffer buffer, VkImage image,
                           Cleanup& cleanup) {
  VkPhysicalDeviceMemoryProperties memory{};
  vkGetPhysicalDeviceMemoryProperties(gpu.physical, &memory);
  for (std::uint32_t type = 0; type < memory.memoryTypeCount; ++type) {
    if (((needs.memoryTypeBits >> type) & 1U) == 0) continue;
    if ((memory.memoryTypes[type].propertyFlags & VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT) == 0) continue;
    const VkMemoryDedicatedAllocateInfo dedicated{VK_STRUCTURE_TYPE_MEMORY_DEDICATED_ALLOCATE_INFO, nullptr, image,
                                                  buffer};
    const VkExportMemoryAllocateInfo exportable{VK_STRUCTURE_TYPE_EXPORT_MEMORY_ALLOCATE_INFO, &dedicated,
                                                kMemoryHandleType};
    const VkMemoryAllocateInfo info{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &exportable, needs.size, type};
    VkDeviceMemory made = VK_NULL_HANDLE;
    check(vkAllocateMemory(gpu.device, &info, nullptr, &made), "allocate exportable memory");
    cleanup.add([gpu, made] { vkFreeMemory(gpu.device, made, nullptr); });
    return {made, needs.size, 0, true};
  }
  throw Error(INDWELL_ERROR_UNSUPPORTED, "Vulkan offers no device-local memory for this buffer or image");
}

}  // namespace detail

template <Plain T = std::byte>
class SharedBuffer {
 public:
  SharedBuffer(const Device& device, const Gpu& gpu, std::uint64_t count, VkBufferUsageFlags usage) {
    VkExternalMemoryBufferCreateInfo external{VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_BUFFER_CREATE_INFO, nullptr,
                                              kMemoryHandleType};
    auto info = typed<VkBufferCreateInfo>(VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, &external);
    info.size = indwell::detail::bytes_of<T>(count);
    info.usage = usage;
    check(vkCreateBuffer(gpu.device, &info, nullptr, &native_), "create a buffer");
    cleanup_.add([gpu, made = native_] { vkDestroyBuffer(gpu.device, made, nullptr); });
    VkMemoryRequirements needs{};
    vkGetBufferMemoryRequirements(gpu.device, native_, &needs);
    allocation_ = detail::allocate(gpu, needs, native_, VK_NULL_HANDLE, cleanup_);
    check(vkBindBufferMemory(gpu.device, native_, allocation_.memory, 0), "bind a buffer");
    buffer_ = import_buffer<T>(device, gpu, allocation_, count);
  }

  [[nodiscard]] VkBuffer native() const noexcept { return native_; }
  [[nodiscard]] const Allocation& allocation() const noexcept { return allocation_; }
  [[nodiscard]] const Buffer<T>& buffer() const noexcept { return buffer_; }

 private:
  detail::Cleanup cleanup_;
  VkBuffer native_ = VK_NULL_HANDLE;
  Allocation allocation_;
  Buffer<T> buffer_;
};

class SharedImage {
 public:
  SharedImage(const Device& device, const Gpu& gpu, VkExtent2D size, VkFormat format, VkImageUsageFlags usage,
              VkImageTiling tiling = VK_IMAGE_TILING_OPTIMAL) {
    VkExternalMemoryImageCreateInfo external{VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_IMAGE_CREATE_INFO, nullptr,
                                             kMemoryHandleType};
    auto info = typed<VkImageCreateInfo>(VK_STRUCTURE_TYPE_IMAGE_CREATE_INFO, &external);
    info.imageType = VK_IMAGE_TYPE_2D;
    info.format = format;
    info.extent = {size.width, size.height, 1};
    info.mipLevels = 1;
    info.arrayLayers = 1;
    info.samples = VK_SAMPLE_COUNT_1_BIT;
    info.tiling = tiling;
    info.usage = usage;
    check(vkCreateImage(gpu.device, &info, nullptr, &native_), "create an image");
    cleanup_.add([gpu, made = native_] { vkDestroyImage(gpu.device, made, nullptr); });
    VkMemoryRequirements needs{};
    vkGetImageMemoryRequirements(gpu.device, native_, &needs);
    const Allocation allocation = detail::allocate(gpu, needs, VK_NULL_HANDLE, native_, cleanup_);
    check(vkBindImageMemory(gpu.device, native_, allocation.memory, 0), "bind an image");
    texture_ = import_texture(device, gpu, allocation, native_, info);
  }

  [[nodiscard]] VkImage native() const noexcept { return native_; }
  [[nodiscard]] const Texture& texture() const noexcept { return texture_; }

 private:
  detail::Cleanup cleanup_;
  VkImage native_ = VK_NULL_HANDLE;
  Texture texture_;
};

class SharedSemaphore {
 public:
  SharedSemaphore(const Device& device, const Gpu& gpu, VkSemaphoreType type = VK_SEMAPHORE_TYPE_TIMELINE) {
    const VkSemaphoreTypeCreateInfo kind{VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO, nullptr, type, 0};
    const VkExportSemaphoreCreateInfo exportable{VK_STRUCTURE_TYPE_EXPORT_SEMAPHORE_CREATE_INFO, &kind,
                                                 kSemaphoreHandleType};
    const VkSemaphoreCreateInfo info{VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, &exportable, 0};
    check(vkCreateSemaphore(gpu.device, &info, nullptr, &native_), "create a semaphore");
    cleanup_.add([gpu, made = native_] { vkDestroySemaphore(gpu.device, made, nullptr); });
    semaphore_ = import_semaphore(device, gpu, native_, type);
  }

  [[nodiscard]] VkSemaphore native() const noexcept { return native_; }
  [[nodiscard]] const Semaphore& semaphore() const noexcept { return semaphore_; }

 private:
  detail::Cleanup cleanup_;
  VkSemaphore native_ = VK_NULL_HANDLE;
  Semaphore semaphore_;
};

/// Both are timelines, and must outlive the result. Nothing else may signal `done`.
inline Handover make_handover(const Stream& stream, const Gpu& gpu, const SharedSemaphore& ready,
                              const SharedSemaphore& done) {
  const auto signal_on_host = [gpu, timeline = done.native()](std::uint64_t value) {
    std::uint64_t reached = 0;
    if (vkGetSemaphoreCounterValue(gpu.device, timeline, &reached) != VK_SUCCESS || reached >= value) return;
    const VkSemaphoreSignalInfo info{VK_STRUCTURE_TYPE_SEMAPHORE_SIGNAL_INFO, nullptr, timeline, value};
    static_cast<void>(vkSignalSemaphore(gpu.device, &info));
  };
  return {stream, ready.semaphore(), done.semaphore(), signal_on_host};
}

// An image passes between its queue family and indwell in the GENERAL layout. Record `release` before the submission
// that signals, and `acquire` in the one that waits.

namespace detail {

inline void pass(VkCommandBuffer commands, VkImage image, VkImageLayout from, VkImageLayout to, std::uint32_t giver,
                 std::uint32_t taker) {
  const VkImageMemoryBarrier barrier{VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER,
                                     nullptr,
                                     VK_ACCESS_MEMORY_WRITE_BIT,
                                     VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT,
                                     from,
                                     to,
                                     giver,
                                     taker,
                                     image,
                                     {VK_IMAGE_ASPECT_COLOR_BIT, 0, VK_REMAINING_MIP_LEVELS, 0, 1}};
  vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, 0, 0, nullptr,
                       0, nullptr, 1, &barrier);
}

}  // namespace detail

inline void release(VkCommandBuffer commands, VkImage image, std::uint32_t family,
                    VkImageLayout from = VK_IMAGE_LAYOUT_GENERAL) {
  detail::pass(commands, image, from, VK_IMAGE_LAYOUT_GENERAL, family, VK_QUEUE_FAMILY_EXTERNAL);
}

inline void acquire(VkCommandBuffer commands, VkImage image, std::uint32_t family,
                    VkImageLayout to = VK_IMAGE_LAYOUT_GENERAL) {
  detail::pass(commands, image, VK_IMAGE_LAYOUT_GENERAL, to, VK_QUEUE_FAMILY_EXTERNAL, family);
}

#ifdef VK_NV_external_compute_queue

/// A device whose work runs beside `queue`'s (CUDA in Graphics). The VkDevice needs VK_NV_external_compute_queue, with
/// a queue reserved by VkExternalComputeQueueDeviceCreateInfoNV. Release all that was made from `device()` first.
class SharedQueue {
 public:
  SharedQueue(const Gpu& gpu, VkQueue queue, const DeviceOptions& options = {}) {
    constexpr const char* kName = VK_NV_EXTERNAL_COMPUTE_QUEUE_EXTENSION_NAME;
    const auto create =
        detail::function<PFN_vkCreateExternalComputeQueueNV>(gpu.device, "vkCreateExternalComputeQueueNV", kName);
    const auto destroy =
        detail::function<PFN_vkDestroyExternalComputeQueueNV>(gpu.device, "vkDestroyExternalComputeQueueNV", kName);
    const auto get_data =
        detail::function<PFN_vkGetExternalComputeQueueDataNV>(gpu.device, "vkGetExternalComputeQueueDataNV", kName);

    const VkExternalComputeQueueCreateInfoNV info{VK_STRUCTURE_TYPE_EXTERNAL_COMPUTE_QUEUE_CREATE_INFO_NV, nullptr,
                                                  queue};
    VkExternalComputeQueueNV external = VK_NULL_HANDLE;
    check(create(gpu.device, &info, nullptr, &external), "create an external compute queue");
    cleanup_.add([gpu, destroy, external] { destroy(gpu.device, external, nullptr); });

    auto limits = typed<VkPhysicalDeviceExternalComputeQueuePropertiesNV>(
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_EXTERNAL_COMPUTE_QUEUE_PROPERTIES_NV);
    auto properties = typed<VkPhysicalDeviceProperties2>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &limits);
    vkGetPhysicalDeviceProperties2(gpu.physical, &properties);
    data_.resize(limits.externalDataSize);
    auto first_gpu = typed<VkExternalComputeQueueDataParamsNV>(VK_STRUCTURE_TYPE_EXTERNAL_COMPUTE_QUEUE_DATA_PARAMS_NV);
    get_data(external, &first_gpu, data_.data());
    device_ = share_queue(INDWELL_CONTEXT_VULKAN_QUEUE, data_.data(), find_device(gpu.physical), options);
  }

  [[nodiscard]] const Device& device() const noexcept { return device_; }

 private:
  detail::Cleanup cleanup_;
  std::vector<std::byte> data_;
  Device device_;
};

#endif

}  // namespace indwell::vulkan

#pragma pop_macro("check")
#endif
