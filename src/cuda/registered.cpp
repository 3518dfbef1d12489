#include "cuda/registered.hpp"

#include <algorithm>
#include <string>
#include <utility>

#include "core/error.hpp"
#include "core/shape.hpp"
#include "cuda/driver.hpp"
#include "cuda/pending_waits.hpp"

namespace iw::cuda {
namespace {

constexpr std::uint32_t kGlTexture2d = 0x0DE1;
constexpr std::uint32_t kGlTextureRectangle = 0x84F5;
constexpr std::uint32_t kGlRenderbuffer = 0x8D41;

template <typename Function>
Function offered(Function function, const char* feature) {
  if (function == nullptr) {
    fail(INDWELL_ERROR_UNSUPPORTED, "the NVIDIA driver {} has no {} on this system", driver().path, feature);
  }
  return function;
}

/// For the calls that every kind of registration needs.
void check_mapping_offered(const char* feature) {
  const Driver& table = driver();
  offered(table.cuGraphicsMapResources, feature);
  offered(table.cuGraphicsUnmapResources, feature);
  offered(table.cuGraphicsSubResourceGetMappedArray, feature);
  offered(table.cuGraphicsResourceGetMappedPointer, feature);
  offered(table.cuGraphicsUnregisterResource, feature);
}

template <typename Function, typename... Arguments>
CUgraphicsResource register_with(const Context& context, Function function, const char* feature,
                                 const std::string& name, const char* also_check, Arguments... arguments) {
  check_mapping_offered(feature);
  const BlockingSection section(&context, "register a graphics object");
  CUgraphicsResource resource = nullptr;
  const CUresult result = offered(function, feature)(&resource, arguments..., CU_GRAPHICS_REGISTER_FLAGS_NONE);
  if (result == CUDA_SUCCESS) return resource;
  if (is_context_lost(result) || result == CUDA_ERROR_OUT_OF_MEMORY) fail_with(result, "register a graphics object");
  const char* error = "an unknown error";
  driver().cuGetErrorName(result, &error);
  fail(INDWELL_ERROR_INVALID_HANDLE, "the driver refused {} ({}). Check that it was made on GPU {}, {}", name, error,
       context.index(), also_check);
}

CUDA_ARRAY3D_DESCRIPTOR descriptor_of(CUarray array) {
  CUDA_ARRAY3D_DESCRIPTOR descriptor{};
  const CUresult result = offered(driver().cuArray3DGetDescriptor, "arrays")(&descriptor, array);
  if (result == CUDA_ERROR_INVALID_HANDLE || result == CUDA_ERROR_INVALID_VALUE) {
    fail(INDWELL_ERROR_INVALID_HANDLE, "the driver knows no CUDA array at {}", static_cast<void*>(array));
  }
  check(result, "describe an array");
  return descriptor;
}

}  // namespace

indwell_texture_info describe_array(CUarray_st* array, indwell_texture_format format) {
  const CUDA_ARRAY3D_DESCRIPTOR shape = descriptor_of(array);
  if (shape.Depth != 0 || shape.Height == 0) {
    fail(INDWELL_ERROR_UNSUPPORTED, "the array is {}x{}x{}, and a texture has two dimensions and one layer",
         shape.Width, shape.Height, shape.Depth);
  }
  const auto suits = [&](const TextureFormat& each) {
    // The channels of a packed format are counted in more than one way.
    return (shape.NumChannels == each.channels || shape.Format == CU_AD_FORMAT_UNORM_INT_101010_2) &&
           (shape.Format == each.array_format || shape.Format == each.other_array_format);
  };
  const auto formats = texture_formats();
  const auto own = std::ranges::find_if(formats, suits);
  if (own == formats.end()) {
    fail(INDWELL_ERROR_UNSUPPORTED,
         "texels of {} channels in CUDA's format {:#x} are none of INDWELL_TEXTURE_*. Give YUV as a texture for each "
         "plane",
         shape.NumChannels, static_cast<unsigned>(shape.Format));
  }
  if (format != 0 && !suits(texture_format(format))) {
    fail(INDWELL_ERROR_TYPE_MISMATCH, "the texture is said to be {}, and holds {}", texture_format(format).name,
         own->name);
  }
  return {.width = static_cast<std::uint32_t>(shape.Width),
          .height = static_cast<std::uint32_t>(shape.Height),
          .format = format != 0 ? format : static_cast<indwell_texture_format>(own - formats.begin() + 1),
          .mip_levels = 1};
}

BorrowedArray::BorrowedArray(ContextPtr context, CUarray_st* array) : context_(std::move(context)) {
  if ((descriptor_of(array).Flags & CUDA_ARRAY3D_SURFACE_LDST) != 0) surface_ = create_surface(array);
}

BorrowedArray::~BorrowedArray() {
  free_in_background(context_, [surface = surface_, release = std::move(release_)] {
    if (surface != 0) driver().cuSurfObjectDestroy(surface);
    if (release) release();
  });
}

Registration::Registration(ContextPtr context, const GlTexture& texture) : context_(std::move(context)) {
  const std::uint32_t target = texture.target != 0 ? texture.target : kGlTexture2d;
  if (target != kGlTexture2d && target != kGlTextureRectangle && target != kGlRenderbuffer) {
    fail(INDWELL_ERROR_INVALID_ARGUMENT,
         "`target` is {:#x}, and must be GL_TEXTURE_2D, GL_TEXTURE_RECTANGLE or GL_RENDERBUFFER", target);
  }
  resource_ = register_with(
      *context_, driver().cuGraphicsGLRegisterImage, "sharing with OpenGL", format("OpenGL texture {}", texture.name),
      "that its context is current, and that it is complete, with one sample and 1, 2 or 4 channels", texture.name,
      target);
}

Registration::Registration(ContextPtr context, const GlBuffer& buffer) : context_(std::move(context)), buffer_(buffer) {
  resource_ = register_with(*context_, driver().cuGraphicsGLRegisterBuffer, "sharing with OpenGL",
                            format("OpenGL buffer {}", buffer.name),
                            "that its context is current, and that it has its storage", buffer.name);
}

Registration::Registration(ContextPtr context, const D3d11Texture& texture)
    : context_(std::move(context)), layer_(texture.layer) {
  resource_ = register_with(*context_, driver().cuGraphicsD3D11RegisterResource, "sharing with Direct3D 11",
                            format("Direct3D 11 texture {}", texture.texture),
                            "and that it is no swap chain's buffer, staging, depth or NV12 texture", texture.texture);
}

// Here and now if it can be, since OpenGL's context may be current on this thread alone.
Registration::~Registration() {
  free_when_safe(context_, [resource = resource_] { driver().cuGraphicsUnregisterResource(resource); });
}

Rows Registration::mapped_rows() const {
  Rows rows;
  if (buffer_.size == 0) {
    const CUresult result = driver().cuGraphicsSubResourceGetMappedArray(&rows.array, resource_, layer_, 0);
    if (result == CUDA_ERROR_INVALID_VALUE) fail(INDWELL_ERROR_OUT_OF_BOUNDS, "the texture has no layer {}", layer_);
    check(result, "find a mapped texture");
    return rows;
  }
  CUdeviceptr start = 0;
  std::size_t size = 0;
  check(driver().cuGraphicsResourceGetMappedPointer(&start, &size, resource_), "find a mapped buffer");
  if (!fits(buffer_.offset, buffer_.size, size)) {
    fail(INDWELL_ERROR_OUT_OF_BOUNDS, "{} bytes at offset {} reach past the end of OpenGL buffer {}, which has {}",
         buffer_.size, buffer_.offset, buffer_.name, size);
  }
  rows.data = reinterpret_cast<std::byte*>(start + buffer_.offset);  // NOLINT(performance-no-int-to-ptr)
  rows.pitch = buffer_.pitch;
  return rows;
}

void Registration::while_mapped(NativeStream stream, const std::function<void(const Rows&)>& use) const {
  const BlockingSection section(context_.get(), "map an object of OpenGL or Direct3D 11");
  const std::lock_guard lock(mutex_);
  CUgraphicsResource resource = resource_;
  check(driver().cuGraphicsMapResources(1, &resource, stream),
        "map a graphics object (one of OpenGL needs its context current on this thread)");
  try {
    use(mapped_rows());
  } catch (...) {
    driver().cuGraphicsUnmapResources(1, &resource, stream);
    throw;
  }
  check(driver().cuGraphicsUnmapResources(1, &resource, stream), "unmap a graphics object");
}

}  // namespace iw::cuda
