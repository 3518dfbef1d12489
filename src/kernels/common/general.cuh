#pragma once

// What the general kernels share: they take any rank, stride and element type.

#include "kernels/common/device.cuh"
#include "kernels/common/scalar.hpp"

namespace iw::kernels {

/// Returns the coordinate of `index` on that axis, and leaves the rest in `index`.
template <int kTensors>
IW_DEVICE i64 peel_axis(const Space<kTensors>& space, int axis, i64& index) {
  const auto& a = space.axes[axis];
  const auto low = static_cast<u32>(index);
  const i64 whole = space.small ? i64{(__umulhi(low, a.multiplier) + low) >> a.shift} : index / a.size;
  const i64 rest = index - whole * a.size;
  index = whole;
  return rest;
}

template <int kTensors>
struct Offsets {
  i64 of[kTensors];
};

template <int kTensors>
IW_DEVICE Offsets<kTensors> offsets_at(const Space<kTensors>& space, i64 index) {
  Offsets<kTensors> offsets{};
#pragma unroll 1
  for (int axis = 0; axis < space.rank; ++axis) {
    const i64 at = axis + 1 < space.rank ? peel_axis(space, axis, index) : index;
    IW_EACH(i, kTensors) offsets.of[i] += at * space.axes[axis].strides[i];
  }
  return offsets;
}

/// Calls `work` with this thread's indices below `count`.
template <typename Work>
IW_DEVICE void for_each_index(i64 count, Work work) {
  const i64 step = i64{gridDim.x} * blockDim.x;
#pragma unroll 1
  for (i64 index = i64{blockIdx.x} * blockDim.x + threadIdx.x; index < count; index += step) work(index);
}

IW_DEVICE u64 load_bits(const void* data, i64 offset, int bytes) {
  if (bytes == 4) return static_cast<const u32*>(data)[offset];
  if (bytes == 2) return static_cast<const std::uint16_t*>(data)[offset];
  return bytes == 8 ? static_cast<const u64*>(data)[offset] : static_cast<const u8*>(data)[offset];
}

IW_DEVICE void store_bits(void* data, i64 offset, int bytes, u64 bits) {
  if (bytes == 4) static_cast<u32*>(data)[offset] = static_cast<u32>(bits);
  if (bytes == 2) static_cast<std::uint16_t*>(data)[offset] = static_cast<std::uint16_t>(bits);
  if (bytes == 8) static_cast<u64*>(data)[offset] = bits;
  if (bytes == 1) static_cast<u8*>(data)[offset] = static_cast<u8>(bits);
}

/// `bytes` may be a whole chunk.
IW_DEVICE void move_element(void* to, i64 target, const void* from, i64 source, int bytes) {
  if (bytes == kChunkBytes) {
    static_cast<float4*>(to)[target] = static_cast<const float4*>(from)[source];
  } else {
    store_bits(to, target, bytes, load_bits(from, source, bytes));
  }
}

IW_DEVICE Scalar load_scalar(const void* data, i64 offset, Type type) {
  return unpacked(load_bits(data, offset, bytes_of(type)), type);
}

IW_DEVICE void store_scalar(void* data, i64 offset, Type type, Scalar value) {
  store_bits(data, offset, bytes_of(type), packed(value, type));
}

/// For floats and halves.
IW_DEVICE float load_real(const void* data, i64 offset, Type type) {
  return type == Type::kHalf ? load1(static_cast<const __half*>(data) + offset)
                             : static_cast<const float*>(data)[offset];
}

IW_DEVICE void store_real(void* data, i64 offset, Type type, float value) {
  if (type == Type::kHalf) return store1(static_cast<__half*>(data) + offset, value);
  static_cast<float*>(data)[offset] = value;
}

IW_DEVICE void report(const FaultReport& fault) {
  *static_cast<volatile u32*>(fault.word) = fault.code;
}

}  // namespace iw::kernels
