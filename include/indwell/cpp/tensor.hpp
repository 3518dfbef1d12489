// Tensors: typed, shaped views of memory.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <ranges>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "indwell/c/tensor.h"
#include "indwell/cpp/buffer.hpp"

namespace indwell {

enum class Type : std::int32_t {
  kUndefined = INDWELL_TYPE_UNDEFINED,
  kFloat32 = INDWELL_TYPE_FLOAT32,
  kUint8 = INDWELL_TYPE_UINT8,
  kInt8 = INDWELL_TYPE_INT8,
  kUint16 = INDWELL_TYPE_UINT16,
  kInt16 = INDWELL_TYPE_INT16,
  kInt32 = INDWELL_TYPE_INT32,
  kInt64 = INDWELL_TYPE_INT64,
  kString = INDWELL_TYPE_STRING,
  kBool = INDWELL_TYPE_BOOL,
  kFloat16 = INDWELL_TYPE_FLOAT16,
  kFloat64 = INDWELL_TYPE_FLOAT64,
  kUint32 = INDWELL_TYPE_UINT32,
  kUint64 = INDWELL_TYPE_UINT64,
  kComplex64 = INDWELL_TYPE_COMPLEX64,
  kComplex128 = INDWELL_TYPE_COMPLEX128,
  kBfloat16 = INDWELL_TYPE_BFLOAT16,
  kFloat8E4m3fn = INDWELL_TYPE_FLOAT8_E4M3FN,
  kFloat8E4m3fnuz = INDWELL_TYPE_FLOAT8_E4M3FNUZ,
  kFloat8E5m2 = INDWELL_TYPE_FLOAT8_E5M2,
  kFloat8E5m2fnuz = INDWELL_TYPE_FLOAT8_E5M2FNUZ,
  kUint4 = INDWELL_TYPE_UINT4,
  kInt4 = INDWELL_TYPE_INT4,
  kFloat4E2m1 = INDWELL_TYPE_FLOAT4_E2M1,
  kFloat8E8m0 = INDWELL_TYPE_FLOAT8_E8M0,
  kUint2 = INDWELL_TYPE_UINT2,
  kInt2 = INDWELL_TYPE_INT2
};

inline const char* name_of(Type type) noexcept {
  return indwell_type_get_name(static_cast<indwell_type>(type));
}
inline std::uint32_t bits_of(Type type) noexcept {
  return indwell_type_get_bits(static_cast<indwell_type>(type));
}

/// Bit patterns, with no arithmetic.
struct Float16 {
  std::uint16_t bits;
  friend bool operator==(Float16, Float16) = default;
};
struct Bfloat16 {
  std::uint16_t bits;
  friend bool operator==(Bfloat16, Bfloat16) = default;
};

namespace detail {

template <typename T>
constexpr Type built_in_type() {
  if constexpr (std::is_same_v<T, bool>) return Type::kBool;
  if constexpr (std::is_same_v<T, float>) return Type::kFloat32;
  if constexpr (std::is_same_v<T, double>) return Type::kFloat64;
  if constexpr (std::is_same_v<T, Float16>) return Type::kFloat16;
  if constexpr (std::is_same_v<T, Bfloat16>) return Type::kBfloat16;
  // char is left out, so that text is never taken for a tensor.
  if constexpr (std::is_integral_v<T> && !std::is_same_v<T, char>) {
    constexpr bool kSigned = std::is_signed_v<T>;
    if constexpr (sizeof(T) == 1) return kSigned ? Type::kInt8 : Type::kUint8;
    if constexpr (sizeof(T) == 2) return kSigned ? Type::kInt16 : Type::kUint16;
    if constexpr (sizeof(T) == 4) return kSigned ? Type::kInt32 : Type::kUint32;
    if constexpr (sizeof(T) == 8) return kSigned ? Type::kInt64 : Type::kUint64;
  }
  return Type::kUndefined;
}

}  // namespace detail

/// Specialise it for your own element types, such as `__half`.
template <typename T>
inline constexpr Type kTypeOf = detail::built_in_type<T>();

template <typename T>
concept Element = kTypeOf<std::remove_cv_t<T>> != Type::kUndefined;

template <typename Range>
concept ElementRange = std::ranges::contiguous_range<Range> && Element<std::ranges::range_value_t<Range>>;

using Shape = std::vector<std::int64_t>;
using Dimensions = List<std::int64_t>;

/// A view of a buffer, which it keeps alive, or of the caller's memory. Made without a shape, it takes the model's as
/// an input, and is just room to write in as an output.
class Tensor {
 public:
  Tensor() noexcept { native_.rank = INDWELL_RANK_UNKNOWN; }

  template <typename T>
  Tensor(const Buffer<T>& buffer) : Tensor() {
    buffer_ = buffer.template as<std::byte>();
    native_.buffer = buffer_.handle();
    native_.type = static_cast<indwell_type>(kTypeOf<T>);
    if (!buffer_) throw Error(INDWELL_ERROR_INVALID_ARGUMENT, "a tensor was made from an empty Buffer handle");
  }
  template <Element T>
  Tensor(const Buffer<T>& buffer, Dimensions shape) : Tensor(buffer, kTypeOf<T>, shape) {}
  template <typename T>
  Tensor(const Buffer<T>& buffer, Type type, Dimensions shape) : Tensor(buffer) {
    describe(type, shape);
  }

  /// Pageable host memory: a vector, an array or a span.
  template <ElementRange Range>
  Tensor(Range&& values) : Tensor() {  // NOLINT(bugprone-forwarding-reference-overload): a Tensor is no range
    using Value = std::remove_reference_t<std::ranges::range_reference_t<Range>>;
    native_.size = std::ranges::size(values) * sizeof(Value);
    native_.data = native_.size > 0 ? const_cast<std::remove_const_t<Value>*>(std::ranges::data(values)) : nullptr;
    native_.memory = INDWELL_MEMORY_HOST;
    native_.type = static_cast<indwell_type>(kTypeOf<std::remove_const_t<Value>>);
    writable_ = !std::is_const_v<Value> && std::ranges::borrowed_range<Range>;
  }
  template <ElementRange Range>
  Tensor(Range&& values, Dimensions shape) : Tensor(std::forward<Range>(values)) {
    describe(type(), shape);
  }

  /// Memory at a raw pointer, which must stay alive until the work queued on it is done.
  static Tensor at(Memory memory, const void* data, Type type, Dimensions shape) {
    Tensor tensor = blank(type, shape);
    tensor.native_.data = const_cast<void*>(data);
    tensor.native_.memory = static_cast<indwell_memory_kind>(memory);
    return tensor;
  }
  template <Element T>
  static Tensor at(Memory memory, T* data, Dimensions shape) {
    Tensor tensor = at(memory, data, kTypeOf<std::remove_const_t<T>>, shape);
    tensor.writable_ = !std::is_const_v<T>;
    return tensor;
  }
  /// New device memory, ready in the stream's order. See indwell_buffer_allocate_on_stream.
  static Tensor allocate(const Stream& stream, Type type, Dimensions shape) {
    std::uint64_t bits = bits_of(type);
    for (const std::int64_t extent : shape) {
      if (extent < 0 || (bits != 0 && static_cast<std::uint64_t>(extent) > (std::uint64_t{1} << 63U) / bits)) {
        throw Error(INDWELL_ERROR_OUT_OF_BOUNDS, "cannot allocate a dimension of " + std::to_string(extent));
      }
      bits *= static_cast<std::uint64_t>(extent);
    }
    return {Buffer<>(detail::make<indwell_buffer>(indwell_buffer_allocate_on_stream, stream.handle(), (bits + 7) / 8)),
            type, shape};
  }
  /// A type and a shape with no memory, for `Session::warm_up`.
  static Tensor blank(Type type, Dimensions shape) {
    Tensor tensor;
    tensor.describe(type, shape);
    return tensor;
  }
  /// Retains the buffer, if there is one.
  static Tensor from_native(const indwell_tensor& native) noexcept {
    Tensor tensor;
    tensor.native_ = native;
    indwell_buffer_retain(native.buffer);
    tensor.buffer_ = Buffer<>(native.buffer);
    return tensor;
  }

  [[nodiscard]] Type type() const noexcept { return static_cast<Type>(native_.type); }
  [[nodiscard]] bool has_shape() const noexcept { return native_.rank >= 0; }
  [[nodiscard]] Shape shape() const { return {native_.shape, native_.shape + (has_shape() ? native_.rank : 0)}; }
  /// The number of elements.
  [[nodiscard]] std::uint64_t size() const {
    if (!has_shape()) return bits_of(type()) == 0 ? 0 : room() * 8 / bits_of(type());
    std::uint64_t count = 1;
    for (std::int32_t axis = 0; axis < native_.rank; ++axis) count *= static_cast<std::uint64_t>(native_.shape[axis]);
    return count;
  }
  [[nodiscard]] std::uint64_t size_bytes() const { return (size() * bits_of(type()) + 7) / 8; }
  /// False for a view of constant or temporary values.
  [[nodiscard]] bool writable() const noexcept { return writable_; }
  [[nodiscard]] const indwell_tensor& native() const noexcept { return native_; }

  /// Just the tensor's bytes. `T` is its element type, or std::byte.
  template <Plain T = std::byte>
  [[nodiscard]] Buffer<T> buffer() const {
    if (!std::is_same_v<T, std::byte> && kTypeOf<T> != type()) {
      throw Error(INDWELL_ERROR_TYPE_MISMATCH,
                  std::string("the tensor holds ") + name_of(type()) + ", not " + name_of(kTypeOf<T>));
    }
    if (!buffer_)
      throw Error(INDWELL_ERROR_INVALID_ARGUMENT, "the tensor views your own memory, not a Buffer: read it there");
    return buffer_.slice(native_.offset, size_bytes()).template as<T>();
  }
  template <Plain T>
  [[nodiscard]] std::vector<T> read(const Stream& stream = {}) const {
    return buffer<T>().read(stream);
  }

 private:
  void describe(Type type, Dimensions shape) {
    if (shape.size() > INDWELL_MAX_RANK) {
      throw Error(INDWELL_ERROR_UNSUPPORTED, "a tensor has rank " + std::to_string(shape.size()) +
                                                 ", and the limit is " + std::to_string(INDWELL_MAX_RANK));
    }
    native_.type = static_cast<indwell_type>(type);
    native_.rank = static_cast<std::int32_t>(shape.size());
    std::copy(shape.begin(), shape.end(), native_.shape);
  }
  [[nodiscard]] std::uint64_t room() const {
    return native_.size != 0 || !buffer_ ? native_.size : buffer_.size_bytes() - native_.offset;
  }

  Buffer<> buffer_;
  indwell_tensor native_{};
  bool writable_ = true;
};

namespace detail {

/// A tensor or an image that a call is about to write.
template <typename View>
const auto* target(const View& view) {
  if (!view.writable()) throw Error(INDWELL_ERROR_INVALID_ARGUMENT, "the target is constant or temporary memory");
  return &view.native();
}

}  // namespace detail

}  // namespace indwell
