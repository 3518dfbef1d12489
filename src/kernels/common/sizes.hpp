#pragma once

// Sizes and strides as kernels take them. Host and device both compile this folder's .hpp files.

#include <cstdint>

#ifdef __CUDACC__
#define IW_SHARED __host__ __device__ __forceinline__
#else
#define IW_SHARED inline
#endif

// NOLINTBEGIN(*-avoid-c-arrays): std::array's members are not device functions
namespace iw::kernels {

using u8 = std::uint8_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;
using i64 = std::int64_t;

constexpr int kChunkBytes = 16;
constexpr int kBlockThreads = 256;
/// A kernel may leave this many pairs of floats that together have the range of its result, for quantising that.
constexpr int kBoundSlots = 2048;
constexpr int kMostTeams = 4;
constexpr int kMostAxes = 16;
constexpr float kLog2OfE = 1.44269504F;  // NOLINT(modernize-use-std-numbers): for the device too

/// How products are made. Lists of kernels are in this order.
enum class Math : u8 { kFloat, kHalf, kTf32 };

/// Divides numbers below 2^31 with a multiplication and a shift.
struct Divisor {
  u32 value = 1;
  u32 multiplier = 0;
  u32 shift = 0;
};

/// An index space of any rank and size, and where `kTensors` tensors keep each point of it. The first axis is the
/// fastest.
template <int kTensors>
struct Space {
  struct Axis {
    i64 size = 1;
    u32 multiplier = 0;  // with `shift`, the size's `Divisor`, where `small`
    u32 shift = 0;
    i64 strides[kTensors] = {};
  };

  i64 count = 1;
  int rank = 0;
  bool small = true;  // the count is below 2^31
  Axis axes[kMostAxes];
};

/// One axis of a sliding window.
struct Slide {
  int size = 0;  // of the input
  int kernel = 1;
  int stride = 1;
  int dilation = 1;
  int pad = 0;
  int pad_end = 0;
};

/// Where a kernel reports an index out of range: it writes `code` to `word`, which is in host memory.
struct FaultReport {
  u32* word = nullptr;
  u32 code = 0;
};

}  // namespace iw::kernels
// NOLINTEND(*-avoid-c-arrays)
