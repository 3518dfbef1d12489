// External memory and semaphores, arrays, and registered objects.
#include "recording_driver/graphics.hpp"

#ifndef _WIN32
#include <unistd.h>
#endif

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "cuda/graphics_entries.hpp"
#include "emulator/emulator.hpp"
#include "recording_driver/state.hpp"

struct CUextMemory_st {
  unsigned long long size = 0;
};

struct CUextSemaphore_st {
  std::uint64_t value = 0;
  int queued = 0;  // waits and signals
};

struct CUarray_st {
  std::size_t pitch = 0;
  std::vector<char> bytes;
  CUDA_ARRAY3D_DESCRIPTOR description{};
  bool with_renderer = false;  // registered, and not mapped
};

/// A texture or a buffer of OpenGL or Direct3D 11.
struct CUgraphicsResource_st {
  CUarray array = nullptr;
  CUdeviceptr bytes = 0;
  std::size_t size = 0;
  bool mapped = false;
};

using SurfaceObject = emulator::Surface;

struct CUmipmappedArray_st {
  CUarray_st first;
};

using recording::create;
using recording::destroy;
using recording::state;

namespace {

recording::Imports latest;

std::deque<CUextSemaphore_st>& semaphores() {
  static auto* const made = new std::deque<CUextSemaphore_st>;
  return *made;
}

/// A successful import takes a descriptor over.
void take_descriptor([[maybe_unused]] int descriptor) {
#ifndef _WIN32
  if (close(descriptor) != 0) recording::fault("a closed descriptor was imported");
#endif
}

CUresult use(CUexternalSemaphore semaphore, CUstream stream, const std::function<bool()>& work) {
  ++semaphore->queued;
  const auto counted = [=] {
    const bool done = work();
    semaphore->queued -= done ? 1 : 0;
    return done;
  };
  return recording::enqueue(stream, {CU_GRAPH_NODE_TYPE_EXT_SEMAS_WAIT, {}, counted});
}

CUarray_st array_of(const CUDA_ARRAY3D_DESCRIPTOR& array) {
  const std::size_t channel = array.Format == CU_AD_FORMAT_UNSIGNED_INT8                                         ? 1
                              : array.Format == CU_AD_FORMAT_UNSIGNED_INT16 || array.Format == CU_AD_FORMAT_HALF ? 2
                                                                                                                 : 4;
  const std::size_t pitch = array.Width * array.NumChannels * channel;
  return {pitch, std::vector<char>(pitch * array.Height), array};
}

std::map<std::uintptr_t, CUgraphicsResource_st>& renderers_objects() {
  static auto* const objects = new std::map<std::uintptr_t, CUgraphicsResource_st>;
  return *objects;
}

void set_mapped(CUgraphicsResource resource, bool mapped) {
  resource->mapped = mapped;
  if (resource->array != nullptr) resource->array->with_renderer = !mapped;
}

CUresult register_object(CUgraphicsResource* resource, std::uintptr_t name, bool is_texture) {
  const auto found = renderers_objects().find(name);
  if (found == renderers_objects().end() || (found->second.array != nullptr) != is_texture) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  create(resource, new CUgraphicsResource_st(found->second));
  set_mapped(*resource, false);
  return CUDA_SUCCESS;
}

CUresult change_mapping(CUgraphicsResource resource, bool mapped) {
  if (resource->mapped == mapped) return recording::fault("a resource was mapped or unmapped twice");
  set_mapped(resource, mapped);
  return CUDA_SUCCESS;
}

char* row_of(CUarray array, CUdeviceptr address, std::size_t pitch, std::size_t row) {
  return array != nullptr ? &array->bytes.at(row * array->pitch) : reinterpret_cast<char*>(address) + row * pitch;
}

}  // namespace

namespace recording {

Imports latest_imports() {
  const Lock lock(state().mutex);
  return latest;
}

void set_semaphore(std::size_t age, std::uint64_t value) {
  const Lock lock(state().mutex);
  semaphores().at(semaphores().size() - 1 - age).value = value;
}

std::uint64_t semaphore_value(std::size_t age) {
  const Lock lock(state().mutex);
  return semaphores().at(semaphores().size() - 1 - age).value;
}

CUctxCigParam shared_queue(CUcontext context) {
  return context->queue;
}

}  // namespace recording

CUresult cuDeviceGetLuid(char* luid, unsigned*, CUdevice device) {
  RECORDED(kNothing, std::memset(luid, 0x10 + device, 8); return CUDA_SUCCESS;);
}

CUresult cuImportExternalMemory(CUexternalMemory* memory, const CUDA_EXTERNAL_MEMORY_HANDLE_DESC* description) {
  RECORDED(kContext, {
    latest.memory = *description;
    take_descriptor(description->handle.fd);
    return create(memory, new CUextMemory_st{description->size});
  });
}

CUresult cuDestroyExternalMemory(CUexternalMemory memory) {
  RECORDED(kNothing, return destroy(memory, "external memory"););
}

CUresult cuExternalMemoryGetMappedBuffer(CUdeviceptr* address, CUexternalMemory memory,
                                         const CUDA_EXTERNAL_MEMORY_BUFFER_DESC* range) {
  const CUresult result = recording::entry(__func__, recording::Needs::kContext, [&](recording::Lock&) {
    return range->offset + range->size <= memory->size ? CUDA_SUCCESS : recording::fault("a mapping is too long");
  });
  return result != CUDA_SUCCESS ? result : cuMemAlloc(address, range->size);
}

CUresult cuExternalMemoryGetMappedMipmappedArray(CUmipmappedArray* image, CUexternalMemory,
                                                 const CUDA_EXTERNAL_MEMORY_MIPMAPPED_ARRAY_DESC* description) {
  RECORDED(kContext, {
    latest.image = *description;
    return create(image, new CUmipmappedArray_st{array_of(description->arrayDesc)});
  });
}

CUresult cuMipmappedArrayGetLevel(CUarray* level, CUmipmappedArray image, unsigned) {
  RECORDED(kContext, *level = &image->first; return CUDA_SUCCESS;);
}

CUresult cuMipmappedArrayDestroy(CUmipmappedArray image) {
  RECORDED(kNothing, return destroy(image, "an image"););
}

CUresult cuSurfObjectCreate(CUsurfObject* surface, const CUDA_RESOURCE_DESC* resource) {
  RECORDED(kContext, {
    CUarray_st& array = *resource->res.array.hArray;
    const CUDA_ARRAY3D_DESCRIPTOR& shape = array.description;
    if ((shape.Flags & CUDA_ARRAY3D_SURFACE_LDST) == 0) {
      return recording::fault("an array was not mapped for surfaces");
    }
    SurfaceObject* made = nullptr;
    const CUresult result =
        create(&made, new SurfaceObject{array.bytes.data(), array.pitch / shape.Width, shape.Width, shape.Height});
    *surface = reinterpret_cast<CUsurfObject>(made);
    return result;
  });
}

CUresult cuSurfObjectDestroy(CUsurfObject surface) {
  RECORDED(kNothing, return destroy(reinterpret_cast<SurfaceObject*>(surface), "a surface object"););
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D* copy, CUstream stream) {
  const auto work = [rows = *copy] {
    for (std::size_t y = 0; y < rows.Height; ++y) {
      std::memcpy(row_of(rows.dstArray, rows.dstDevice, rows.dstPitch, y),
                  row_of(rows.srcArray, rows.srcDevice, rows.srcPitch, y), rows.WidthInBytes);
    }
    return true;
  };
  RECORDED(kContext, {
    for (const CUarray array : {copy->srcArray, copy->dstArray}) {
      if (array != nullptr && array->with_renderer) return recording::fault("a texture was copied while not mapped");
    }
    return recording::enqueue(stream, {CU_GRAPH_NODE_TYPE_MEMCPY, {}, work});
  });
}

CUresult cuArray3DCreate(CUarray* array, const CUDA_ARRAY3D_DESCRIPTOR* description) {
  RECORDED(kContext, return create(array, new CUarray_st(array_of(*description))););
}

CUresult cuArrayDestroy(CUarray array) {
  RECORDED(kContext, recording::drain_context(lock); return destroy(array, "an array"););
}

CUresult cuArray3DGetDescriptor(CUDA_ARRAY3D_DESCRIPTOR* description, CUarray array) {
  RECORDED(kContext, {
    if (!state().objects.contains(array)) return CUDA_ERROR_INVALID_HANDLE;
    *description = array->description;
    return CUDA_SUCCESS;
  });
}

void recording_add_graphics_object(std::uintptr_t name, CUarray array, CUdeviceptr bytes, std::size_t size) {
  const recording::Lock lock(state().mutex);
  renderers_objects()[name] = {array, bytes, size};
}

CUresult cuGraphicsGLRegisterImage(CUgraphicsResource* resource, unsigned name, unsigned, unsigned) {
  RECORDED(kContext, return register_object(resource, name, true););
}

CUresult cuGraphicsGLRegisterBuffer(CUgraphicsResource* resource, unsigned name, unsigned) {
  RECORDED(kContext, return register_object(resource, name, false););
}

CUresult cuGraphicsD3D11RegisterResource(CUgraphicsResource* resource, void* texture, unsigned) {
  RECORDED(kContext, return register_object(resource, reinterpret_cast<std::uintptr_t>(texture), true););
}

CUresult cuGraphicsUnregisterResource(CUgraphicsResource resource) {
  RECORDED(kNothing, {
    if (resource->mapped) recording::fault("a mapped resource was unregistered");
    set_mapped(resource, true);
    return destroy(resource, "a graphics resource");
  });
}

CUresult cuGraphicsMapResources(unsigned, CUgraphicsResource* resources, CUstream) {
  RECORDED(kContext, return change_mapping(*resources, true););
}

CUresult cuGraphicsUnmapResources(unsigned, CUgraphicsResource* resources, CUstream) {
  RECORDED(kContext, return change_mapping(*resources, false););
}

CUresult cuGraphicsSubResourceGetMappedArray(CUarray* array, CUgraphicsResource resource, unsigned layer, unsigned) {
  RECORDED(kContext, {
    if (!resource->mapped) return recording::fault("a resource is not mapped");
    *array = resource->array;
    return layer == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
  });
}

CUresult cuGraphicsResourceGetMappedPointer(CUdeviceptr* bytes, std::size_t* size, CUgraphicsResource resource) {
  RECORDED(kContext, {
    if (!resource->mapped) return recording::fault("a resource is not mapped");
    *bytes = resource->bytes;
    *size = resource->size;
    return CUDA_SUCCESS;
  });
}

CUresult cuImportExternalSemaphore(CUexternalSemaphore* semaphore,
                                   const CUDA_EXTERNAL_SEMAPHORE_HANDLE_DESC* description) {
  RECORDED(kContext, {
    latest.semaphore = *description;
    take_descriptor(description->handle.fd);
    return create(semaphore, &semaphores().emplace_back());
  });
}

CUresult cuDestroyExternalSemaphore(CUexternalSemaphore semaphore) {
  RECORDED(kNothing, {
    if (semaphore->queued != 0 && !recording::current()->lost) recording::fault("a semaphore in use was destroyed");
    recording::forget(semaphore, "a semaphore");
    return CUDA_SUCCESS;
  });
}

CUresult cuWaitExternalSemaphoresAsync(const CUexternalSemaphore* semaphore,
                                       const CUDA_EXTERNAL_SEMAPHORE_WAIT_PARAMS* wait, unsigned, CUstream stream) {
  const auto reached = [one = *semaphore, value = wait->params.fence.value] { return one->value >= value; };
  RECORDED(kContext, return use(*semaphore, stream, reached););
}

CUresult cuSignalExternalSemaphoresAsync(const CUexternalSemaphore* semaphore,
                                         const CUDA_EXTERNAL_SEMAPHORE_SIGNAL_PARAMS* signal, unsigned,
                                         CUstream stream) {
  const auto set = [one = *semaphore, value = signal->params.fence.value] {
    one->value = value;
    return true;
  };
  RECORDED(kContext, return use(*semaphore, stream, set););
}
