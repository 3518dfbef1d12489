// External memory and semaphores.
#include "recording_driver/graphics.hpp"

#ifndef _WIN32
#include <unistd.h>
#endif

#include <algorithm>
#include <cstdlib>
#include <cstring>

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
  unsigned flags = 0;
};

struct SurfaceObject {};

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
  const CUDA_ARRAY3D_DESCRIPTOR& array = description->arrayDesc;
  const std::size_t channel = array.Format == CU_AD_FORMAT_FLOAT ? 4 : array.Format == CU_AD_FORMAT_HALF ? 2 : 1;
  const std::size_t pitch = array.Width * array.NumChannels * channel;
  RECORDED(kContext, {
    latest.image = *description;
    return create(image, new CUmipmappedArray_st{{pitch, std::vector<char>(pitch * array.Height), array.Flags}});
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
    if ((resource->res.array.hArray->flags & CUDA_ARRAY3D_SURFACE_LDST) == 0) {
      return recording::fault("an array was not mapped for surfaces");
    }
    SurfaceObject* made = nullptr;
    const CUresult result = create(&made, new SurfaceObject);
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
  RECORDED(kContext, return recording::enqueue(stream, {CU_GRAPH_NODE_TYPE_MEMCPY, {}, work}););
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
