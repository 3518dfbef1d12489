#pragma once

// Runs the kernels' own source on the CPU, one thread at a time. That checks their indexing, their barriers and their
// launches. Only a GPU checks asynchronous copies, overlapped launches, and the tiled products' tensor cores.

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace emulator {

struct Extent {
  std::uint32_t x = 1;
  std::uint32_t y = 1;
  std::uint32_t z = 1;
};

struct Kernel {
  std::size_t argument_bytes;
  std::uint32_t most_threads;
  void (*run)(const void* arguments);
};

bool add_kernel(std::string_view name, const Kernel& kernel);
/// Null for one that is not emulated.
const Kernel* find_kernel(std::string_view name);
/// One launch at a time. Shared memory starts as NaNs.
void run(const Kernel& kernel, Extent grid, std::uint32_t threads, std::size_t shared_bytes, const void* arguments);

// For the running thread.
inline Extent threadIdx, blockIdx, blockDim, gridDim;
char* shared_bytes();
/// Returns whether any thread gave a vote.
bool synchronise_block(bool vote);
void synchronise_team(std::uint32_t team, std::uint32_t threads);

/// What a surface object's number points at.
struct Surface {
  char* bytes;
  std::size_t texel_size;
  std::size_t width;
  std::size_t height;
};

/// What one lane gives to an exchange.
struct Offer {
  std::uint32_t words[6];  // NOLINT(*-avoid-c-arrays)
  const char* address;
};
/// Waits for the warp, and returns each lane's offer. They last until the next exchange.
const Offer* exchange_in_warp(const Offer& own);

}  // namespace emulator
