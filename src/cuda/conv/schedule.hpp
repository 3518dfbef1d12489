#pragma once

// Turns a layer and its sizes into kernel launches. This is arithmetic alone, so a new shape costs no more than an old.

#include <cstddef>
#include <cstdint>
#include <span>

#include "cuda/conv/kernel_list.hpp"
#include "cuda/conv/layer.hpp"
#include "cuda/launch.hpp"

namespace iw::cuda::conv {

/// Where one run of one layer sends its work.
class Queue {
 public:
  virtual ~Queue() = default;

  [[nodiscard]] virtual const Capabilities& capabilities() const = 0;
  /// Device memory that lasts for this layer's launches.
  virtual void* workspace(std::size_t bytes) = 0;
  virtual void launch(Kernel kernel, const LaunchShape& shape, const void* arguments) = 0;
};

struct Tensors {
  std::span<const void* const> inputs;
  std::span<const Size> sizes;
  const void* constants = nullptr;
  void* output = nullptr;
};

void enqueue(const Layer& layer, const Tensors& tensors, Queue& queue);

/// The widest input of a pooled convolution: it is kept in shared memory.
constexpr int kMostPooledChannels = 8192;

Divisor divisor(std::int64_t value);

inline Kernel variant(Kernel float_kernel, int index) {
  return static_cast<Kernel>(static_cast<int>(float_kernel) + index);
}

}  // namespace iw::cuda::conv
