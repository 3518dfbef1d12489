#pragma once

#include <array>
#include <cstdint>

#include "cuda/context.hpp"

namespace iw::cuda {

struct Extent {
  std::uint32_t x = 1;
  std::uint32_t y = 1;
  std::uint32_t z = 1;
};

struct LaunchShape {
  Extent grid;
  Extent block;
  std::uint32_t dynamic_shared_bytes = 0;
};

/// A kernel whose one parameter is the struct at `arguments`.
struct KernelCall {
  Function function;
  LaunchShape shape;
  const void* arguments;
  /// It may start before the kernel before it ends. Only for one that `awaits_its_inputs`.
  bool overlaps;
};

void launch(const KernelCall& call, NativeStream stream);
/// Only code that was compiled for sm_90 or later does.
bool awaits_its_inputs(Function function);

void launch_with(Function function, const LaunchShape& shape, NativeStream stream, void** arguments);

/// The arguments' types must be exactly the kernel's. The context must be current.
template <typename... Args>
void launch(Function function, const LaunchShape& shape, NativeStream stream, Args... arguments) {
  std::array<void*, sizeof...(Args)> pointers{static_cast<void*>(&arguments)...};
  launch_with(function, shape, stream, pointers.data());
}

}  // namespace iw::cuda
