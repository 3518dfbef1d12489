// The application's side of CUDA, loaded at run time so that the CPU cases need no driver.
#pragma once

#include <cuda.h>

#include <cstddef>
#include <string>

namespace bench::gpu {

/// Makes GPU 0's primary context current. False where there is no GPU.
bool open();
std::string name();
std::size_t free_memory();

void* symbol(const char* name);
void check(CUresult result, const char* call);

CUstream create_stream();
void* allocate(std::size_t size);
/// These three return once the work is done.
void upload(void* target, const void* source, std::size_t size);
void download(void* target, const void* source, std::size_t size);
void fill(void* target, unsigned char value, std::size_t size);

}  // namespace bench::gpu

#define BENCH_QUOTE(name) #name
/// Calls a driver function, and throws if it fails: BENCH_CUDA(cuStreamSynchronize, stream).
#define BENCH_CUDA(function, ...)                                                                                   \
  [&] {                                                                                                             \
    static const auto pointer = reinterpret_cast<decltype(&(function))>(bench::gpu::symbol(BENCH_QUOTE(function))); \
    bench::gpu::check(pointer(__VA_ARGS__), #function);                                                             \
  }()
