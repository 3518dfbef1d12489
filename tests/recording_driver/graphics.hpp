#pragma once

#include <cuda.h>

#include <cstdint>

// Imports. Both GPUs take every kind of handle, and GPU 1 alone has CUDA in Graphics.
namespace recording {

constexpr std::size_t kSharedQueueMemoryCap = 48 << 10;

/// What the latest call of each kind was given.
struct Imports {
  CUDA_EXTERNAL_MEMORY_HANDLE_DESC memory{};
  CUDA_EXTERNAL_MEMORY_MIPMAPPED_ARRAY_DESC image{};
  CUDA_EXTERNAL_SEMAPHORE_HANDLE_DESC semaphore{};
};
Imports latest_imports();

/// The renderer's side of a semaphore: 0 is the latest imported, 1 the one before.
void set_semaphore(std::size_t age, std::uint64_t value);
std::uint64_t semaphore_value(std::size_t age);

/// Zero for a context that shares no queue.
CUctxCigParam shared_queue(CUcontext context);

}  // namespace recording

/// Lets an array stand for the OpenGL or Direct3D 11 texture with that name or address, or bytes for an OpenGL buffer.
extern "C" void recording_add_graphics_object(std::uintptr_t name, CUarray array, CUdeviceptr bytes, std::size_t size);
