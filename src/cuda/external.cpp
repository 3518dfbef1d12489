#include "cuda/external.hpp"

#include <array>
#include <cstring>
#include <span>
#include <utility>

#include "core/error.hpp"
#include "cuda/driver.hpp"
#include "cuda/pending_waits.hpp"
#include "platform/handles.hpp"
#include "platform/system.hpp"

namespace iw::cuda {
namespace {

struct HandleKind {
  indwell_handle_kind kind;
  const char* name;
  bool is_memory;
  bool is_fd;
  int driver_type;
};

constexpr std::array<HandleKind, 9> kHandleKinds{{
    {INDWELL_HANDLE_VULKAN_MEMORY_FD, "Vulkan memory", true, true, CU_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD},
    {INDWELL_HANDLE_VULKAN_MEMORY_WIN32, "Vulkan memory", true, false, CU_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_WIN32},
    {INDWELL_HANDLE_D3D12_RESOURCE, "a D3D12 resource", true, false, CU_EXTERNAL_MEMORY_HANDLE_TYPE_D3D12_RESOURCE},
    {INDWELL_HANDLE_D3D12_HEAP, "a D3D12 heap", true, false, CU_EXTERNAL_MEMORY_HANDLE_TYPE_D3D12_HEAP},
    {INDWELL_HANDLE_VULKAN_BINARY_SEMAPHORE_FD, "a Vulkan binary semaphore", false, true,
     CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_OPAQUE_FD},
    {INDWELL_HANDLE_VULKAN_BINARY_SEMAPHORE_WIN32, "a Vulkan binary semaphore", false, false,
     CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_OPAQUE_WIN32},
    {INDWELL_HANDLE_VULKAN_TIMELINE_SEMAPHORE_FD, "a Vulkan timeline semaphore", false, true,
     CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_TIMELINE_SEMAPHORE_FD},
    {INDWELL_HANDLE_VULKAN_TIMELINE_SEMAPHORE_WIN32, "a Vulkan timeline semaphore", false, false,
     CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_TIMELINE_SEMAPHORE_WIN32},
    {INDWELL_HANDLE_D3D12_FENCE, "a D3D12 fence", false, false, CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_D3D12_FENCE},
}};

bool has_attribute(const Context& context, CUdevice_attribute which) {
  int value = 0;
  return driver().cuDeviceGetAttribute(&value, which, context.index()) == CUDA_SUCCESS && value != 0;
}

bool can_import(const Context& context, const HandleKind& kind) {
  if (kind.is_fd == platform::kWindows) return false;
  const bool timeline = kind.kind == INDWELL_HANDLE_VULKAN_TIMELINE_SEMAPHORE_FD ||
                        kind.kind == INDWELL_HANDLE_VULKAN_TIMELINE_SEMAPHORE_WIN32;
  return !timeline || has_attribute(context, CU_DEVICE_ATTRIBUTE_TIMELINE_SEMAPHORE_INTEROP_SUPPORTED);
}

const HandleKind& checked_kind(const Context& context, const indwell_handle& handle, bool memory_wanted) {
  if (handle.kind < 1 || handle.kind > static_cast<int>(kHandleKinds.size())) {
    fail(INDWELL_ERROR_INVALID_HANDLE, "{} is no kind of handle: set `kind` to one of INDWELL_HANDLE_*", handle.kind);
  }
  const HandleKind& kind = kHandleKinds.at(static_cast<std::size_t>(handle.kind) - 1);
  if (kind.is_memory != memory_wanted) {
    fail(INDWELL_ERROR_INVALID_HANDLE, "the handle is said to be {}, and this call imports {}", kind.name,
         memory_wanted ? "memory" : "a semaphore or fence");
  }
  if (!can_import(context, kind)) {
    fail(INDWELL_ERROR_UNSUPPORTED,
         "GPU {} cannot import {} by {} on this system. indwell_device_get_graphics_support lists what it can",
         context.index(), kind.name, kind.is_fd ? "file descriptor" : "Win32 handle");
  }
  return kind;
}

/// The driver takes over a descriptor, but only on success, and never an NT handle. Giving it a duplicate makes one
/// rule of these three.
template <typename Description, typename Import>
void import_handle(const Context& context, const indwell_handle& handle, const HandleKind& kind,
                   Description& description, const Import& import, const std::string& also_check) {
  const std::string name =
      kind.is_fd ? format("file descriptor {}", handle.fd) : format("Win32 handle {}", handle.win32);
  const BlockingSection section(&context, "import a handle");
  std::string why_not = "it is not open";
  if (kind.is_fd) {
    description.handle.fd = platform::duplicate_descriptor(handle.fd, &why_not);
  } else {
    description.handle.win32.handle = handle.win32;
  }
  if (kind.is_fd ? description.handle.fd < 0 : !platform::is_open_win32_handle(handle.win32)) {
    fail(INDWELL_ERROR_INVALID_HANDLE, "cannot import {} as {}: {}", name, kind.name, why_not);
  }

  const CUresult result = import();
  if (result == CUDA_SUCCESS) return;
  if (kind.is_fd) platform::close_descriptor(description.handle.fd);
  if (is_context_lost(result)) fail_with(result, "import a handle");
  if (const char* file = kind.is_fd ? platform::ordinary_file_kind(handle.fd) : nullptr) {
    fail(INDWELL_ERROR_INVALID_HANDLE, "cannot import {} as {}: it is {}", name, kind.name, file);
  }
  const char* error = "an unknown error";
  driver().cuGetErrorName(result, &error);
  fail(INDWELL_ERROR_INVALID_HANDLE,
       "the driver refused {} as {} ({}). Check that it is one, that it was exported from GPU {}{}", name, kind.name,
       error, context.index(), also_check);
}

void check_mapped(CUresult result, const std::string& what) {
  if (result == CUDA_ERROR_INVALID_VALUE) {
    fail(INDWELL_ERROR_INVALID_ARGUMENT,
         "the driver could not map {}. Check the size, the offset and `dedicated` against the allocation", what);
  }
  check(result, "map imported memory");
}

std::string to_hex(std::span<const std::uint8_t> bytes) {
  std::string text;
  for (const std::uint8_t byte : bytes) text += format("{:02x}", byte);
  return text;
}

template <std::size_t kSize, typename Read>
int device_with(const char* kind, const std::uint8_t* wanted, const Read& read) {
  std::string seen;
  for (int index = 0, count = device_count(); index < count; ++index) {
    std::array<std::uint8_t, kSize> bytes{};
    if (read(bytes.data(), index) != CUDA_SUCCESS) continue;
    if (std::memcmp(bytes.data(), wanted, kSize) == 0) return index;
    seen += (seen.empty() ? "" : ", ") + to_hex(bytes);
  }
  fail(
      INDWELL_ERROR_NO_DEVICE,
      "no CUDA GPU has the {} {}; the driver knows {}. Render on an NVIDIA GPU that CUDA_VISIBLE_DEVICES does not hide",
      kind, to_hex({wanted, kSize}), seen.empty() ? "none" : seen);
}

constexpr std::array<TextureFormat, INDWELL_TEXTURE_RG16> kTextureFormats{{
    {"RGBA8", INDWELL_PIXELS_RGBA8, 4, 1, CU_AD_FORMAT_UNSIGNED_INT8, CU_AD_FORMAT_UNORM_INT8X4},
    {"BGRA8", INDWELL_PIXELS_BGRA8, 4, 1, CU_AD_FORMAT_UNSIGNED_INT8, CU_AD_FORMAT_UNORM_INT8X4},
    {"R8", INDWELL_PIXELS_GRAY8, 1, 1, CU_AD_FORMAT_UNSIGNED_INT8, CU_AD_FORMAT_UNORM_INT8X1},
    {"RGBA16F", INDWELL_PIXELS_RGBA16F, 4, 2, CU_AD_FORMAT_HALF, CU_AD_FORMAT_HALF},
    {"RGBA32F", INDWELL_PIXELS_RGBA32F, 4, 4, CU_AD_FORMAT_FLOAT, CU_AD_FORMAT_FLOAT},
    {"RGBA16", INDWELL_PIXELS_RGBA16, 4, 2, CU_AD_FORMAT_UNSIGNED_INT16, CU_AD_FORMAT_UNORM_INT16X4},
    {"RGB10A2", INDWELL_PIXELS_RGB10A2, 1, 4, CU_AD_FORMAT_UNSIGNED_INT32, CU_AD_FORMAT_UNORM_INT_101010_2},
    {"R16", INDWELL_PIXELS_GRAY16, 1, 2, CU_AD_FORMAT_UNSIGNED_INT16, CU_AD_FORMAT_UNORM_INT16X1},
    {"R16F", INDWELL_PIXELS_GRAY16F, 1, 2, CU_AD_FORMAT_HALF, CU_AD_FORMAT_HALF},
    {"R32F", INDWELL_PIXELS_GRAY32F, 1, 4, CU_AD_FORMAT_FLOAT, CU_AD_FORMAT_FLOAT},
    {"RG8", INDWELL_PIXELS_UNDEFINED, 2, 1, CU_AD_FORMAT_UNSIGNED_INT8, CU_AD_FORMAT_UNORM_INT8X2},
    {"RG16", INDWELL_PIXELS_UNDEFINED, 2, 2, CU_AD_FORMAT_UNSIGNED_INT16, CU_AD_FORMAT_UNORM_INT16X2},
}};

}  // namespace

std::span<const TextureFormat> texture_formats() noexcept {
  return kTextureFormats;
}

const TextureFormat& texture_format(indwell_texture_format format) {
  if (format < 1 || format > std::ssize(kTextureFormats)) {
    fail(INDWELL_ERROR_INVALID_ARGUMENT, "{} is no texture format: use one of INDWELL_TEXTURE_*", format);
  }
  return kTextureFormats.at(format - 1);
}

indwell_graphics_support graphics_support(const Context& context) {
  indwell_graphics_support support{};
  for (const HandleKind& kind : kHandleKinds) {
    if (can_import(context, kind)) support.handle_kinds |= std::uint64_t{1} << kind.kind;
  }
  support.d3d12_queue = has_attribute(context, CU_DEVICE_ATTRIBUTE_D3D12_CIG_SUPPORTED) ? 1 : 0;
  support.vulkan_queue = has_attribute(context, CU_DEVICE_ATTRIBUTE_VULKAN_CIG_SUPPORTED) ? 1 : 0;
  support.shares_queue = context.capabilities().shares_queue ? 1 : 0;
  support.shared_memory_cap = context.capabilities().shared_memory_cap;
  return support;
}

int device_with_uuid(const std::uint8_t* uuid) {
  return device_with<sizeof(CUuuid)>("UUID", uuid, [](std::uint8_t* bytes, int index) {
    return driver().cuDeviceGetUuid(reinterpret_cast<CUuuid*>(bytes), index);
  });
}

int device_with_luid(const std::uint8_t* luid) {
  return device_with<8>("LUID", luid, [](std::uint8_t* bytes, int index) {
    unsigned node_mask = 0;
    return driver().cuDeviceGetLuid(reinterpret_cast<char*>(bytes), &node_mask, index);
  });
}

ExternalMemory::ExternalMemory(ContextPtr context, const indwell_external_memory& memory)
    : context_(std::move(context)) {
  const HandleKind& kind = checked_kind(*context_, memory.handle, true);
  CUDA_EXTERNAL_MEMORY_HANDLE_DESC description{};
  description.type = static_cast<CUexternalMemoryHandleType>(kind.driver_type);
  description.size = memory.allocation_size;
  if (memory.dedicated == INDWELL_ON || kind.kind == INDWELL_HANDLE_D3D12_RESOURCE) {
    description.flags = CUDA_EXTERNAL_MEMORY_DEDICATED;
  }
  import_handle(
      *context_, memory.handle, kind, description,
      [&] { return driver().cuImportExternalMemory(&memory_, &description); },
      format(", and that the allocation has {} bytes", memory.allocation_size));
}

ExternalMemory::~ExternalMemory() {
  free_in_background(context_, [memory = memory_, bytes = bytes_, image = image_, surface = surface_] {
    if (surface != 0) driver().cuSurfObjectDestroy(surface);
    if (bytes != 0) driver().cuMemFree(bytes);
    if (image != nullptr) driver().cuMipmappedArrayDestroy(image);
    driver().cuDestroyExternalMemory(memory);
  });
}

std::byte* ExternalMemory::map_bytes(std::uint64_t offset, std::uint64_t size) {
  // From the start, since the driver maps only at aligned offsets.
  CUDA_EXTERNAL_MEMORY_BUFFER_DESC description{};
  description.size = offset + size;
  CUdeviceptr bytes = 0;
  check_mapped(driver().cuExternalMemoryGetMappedBuffer(&bytes, memory_, &description),
               format("{} bytes at offset {}", size, offset));
  bytes_ = bytes;
  return reinterpret_cast<std::byte*>(bytes_ + offset);  // NOLINT(performance-no-int-to-ptr)
}

CUarray_st* ExternalMemory::map_image(std::uint64_t offset, const indwell_texture_info& info) {
  CUDA_EXTERNAL_MEMORY_MIPMAPPED_ARRAY_DESC description{};
  description.offset = offset;
  description.numLevels = info.mip_levels;
  description.arrayDesc.Width = info.width;
  description.arrayDesc.Height = info.height;
  description.arrayDesc.NumChannels = texture_format(info.format).channels;
  description.arrayDesc.Format = static_cast<CUarray_format>(texture_format(info.format).array_format);
  description.arrayDesc.Flags = CUDA_ARRAY3D_SURFACE_LDST;
  if (info.render_target == INDWELL_ON) description.arrayDesc.Flags |= CUDA_ARRAY3D_COLOR_ATTACHMENT;
  CUmipmappedArray image = nullptr;
  check_mapped(driver().cuExternalMemoryGetMappedMipmappedArray(&image, memory_, &description),
               format("a {}x{} image at offset {}", info.width, info.height, offset));
  image_ = image;
  CUarray level = nullptr;
  check(driver().cuMipmappedArrayGetLevel(&level, image_, 0), "find an image's first level");
  surface_ = create_surface(level);
  return level;
}

std::uint64_t create_surface(CUarray_st* array) {
  CUDA_RESOURCE_DESC resource{};
  resource.resType = CU_RESOURCE_TYPE_ARRAY;
  resource.res.array.hArray = array;
  CUsurfObject surface = 0;
  check(driver().cuSurfObjectCreate(&surface, &resource), "open an image to kernels");
  return surface;
}

ExternalSemaphore::ExternalSemaphore(ContextPtr context, const indwell_handle& handle) : context_(std::move(context)) {
  const HandleKind& kind = checked_kind(*context_, handle, false);
  CUDA_EXTERNAL_SEMAPHORE_HANDLE_DESC description{};
  description.type = static_cast<CUexternalSemaphoreHandleType>(kind.driver_type);
  import_handle(
      *context_, handle, kind, description,
      [&] { return driver().cuImportExternalSemaphore(&semaphore_, &description); },
      ", and that it was made exportable");
}

ExternalSemaphore::~ExternalSemaphore() {
  free_in_background(context_, [semaphore = semaphore_] { driver().cuDestroyExternalSemaphore(semaphore); });
}

void ExternalSemaphore::wait(std::uint64_t value, NativeStream stream) const {
  CUDA_EXTERNAL_SEMAPHORE_WAIT_PARAMS parameters{};
  parameters.params.fence.value = value;
  check(driver().cuWaitExternalSemaphoresAsync(&semaphore_, &parameters, 1, stream), "wait for a semaphore");
}

void ExternalSemaphore::signal(std::uint64_t value, NativeStream stream) const {
  CUDA_EXTERNAL_SEMAPHORE_SIGNAL_PARAMS parameters{};
  parameters.params.fence.value = value;
  check(driver().cuSignalExternalSemaphoresAsync(&semaphore_, &parameters, 1, stream), "signal a semaphore");
}

void copy_rows(const Rows& target, const Rows& source, std::uint64_t row_bytes, std::uint64_t count,
               NativeStream stream) {
  CUDA_MEMCPY2D copy{};
  copy.srcMemoryType = source.array != nullptr ? CU_MEMORYTYPE_ARRAY : CU_MEMORYTYPE_UNIFIED;
  copy.srcArray = source.array;
  copy.srcDevice = reinterpret_cast<CUdeviceptr>(source.data);
  copy.srcPitch = source.pitch;
  copy.dstMemoryType = target.array != nullptr ? CU_MEMORYTYPE_ARRAY : CU_MEMORYTYPE_UNIFIED;
  copy.dstArray = target.array;
  copy.dstDevice = reinterpret_cast<CUdeviceptr>(target.data);
  copy.dstPitch = target.pitch;
  copy.WidthInBytes = row_bytes;
  copy.Height = count;
  check(driver().cuMemcpy2DAsync(&copy, stream), "copy a texture's pixels");
}

}  // namespace iw::cuda
