#include <algorithm>
#include <array>
#include <limits>

#include "core/element_type.hpp"
#include "core/error.hpp"
#include "cuda/image/launches.hpp"
#include "image/operations.hpp"
#include "image/staging.hpp"

namespace iw::image {
namespace {

using Dimensions = std::span<const std::int64_t>;

void check_input(const Tensor& input) {
  if (input.type != INDWELL_TYPE_FLOAT32 && input.type != INDWELL_TYPE_FLOAT16 && input.type != INDWELL_TYPE_BFLOAT16 &&
      input.type != INDWELL_TYPE_UINT8) {
    fail(INDWELL_ERROR_TYPE_MISMATCH, "the input holds {}, and must hold float32, float16, bfloat16 or uint8",
         type_name(input.type));
  }
  if (!input.shape) fail(INDWELL_ERROR_SHAPE_MISMATCH, "the input has no shape: give it one");
  check_aligned(input.memory, type_bits(input.type) / 8, "input");
}

void check_type(const Tensor& result, indwell_type type, const char* name) {
  if (result.type != type) {
    fail(INDWELL_ERROR_TYPE_MISMATCH, "the {} must hold {}, not {}", name, type_name(type), type_name(result.type));
  }
}

void check_index_type(indwell_type type, std::int64_t length) {
  if (type != INDWELL_TYPE_INT64 && type != INDWELL_TYPE_INT32 && type != INDWELL_TYPE_UINT8) {
    fail(INDWELL_ERROR_TYPE_MISMATCH, "the indices must hold int64, int32 or uint8, not {}", type_name(type));
  }
  if (type == INDWELL_TYPE_UINT8 && length > 256) {
    fail(INDWELL_ERROR_TYPE_MISMATCH, "uint8 cannot index an axis of {} elements. Use int32", length);
  }
}

/// The bytes to write, once the result is checked to have one of the two shapes, or room for it.
Buffer result_bytes(const Tensor& result, const Tensor& input, Dimensions shape, Dimensions other_shape,
                    const char* name) {
  const Dimensions given = result.shape ? result.shape->dimensions() : shape;
  if (!std::ranges::equal(given, shape) && !std::ranges::equal(given, other_shape)) {
    fail(INDWELL_ERROR_SHAPE_MISMATCH, "the {} must have shape {}, not {}", name, to_text(other_shape), to_text(given));
  }
  const std::uint64_t size = byte_size(result.type, shape);
  if (size > result.memory.size) {
    throw Error(INDWELL_ERROR_BUFFER_TOO_SMALL,
                format("{} bytes are needed for the {} of shape {}, and there are {}", size, name, to_text(other_shape),
                       result.memory.size),
                size, result.memory.size);
  }
  Buffer bytes = result.memory.slice(0, size);
  check_aligned(bytes, type_bits(result.type) / 8, name);
  if (bytes.overlaps(input.memory)) fail(INDWELL_ERROR_OVERLAP, "the input and the {} overlap in memory", name);
  return bytes;
}

void rank_on_cpu(const cuda::image::Ranking job) {
  for (std::uint64_t line = 0; line < job.lines; ++line) cuda::image::rank_line(job, line, cuda::image::Alone{});
}

}  // namespace

void top_k(Operation& operation, const Tensor& input, const TopK& request) {
  check_input(input);
  const Dimensions shape = input.shape->dimensions();
  const auto rank = static_cast<std::int32_t>(shape.size());
  if (request.axis < -rank || request.axis >= rank) {
    fail(INDWELL_ERROR_INVALID_ARGUMENT, "an input of shape {} has no axis {}", to_text(shape), request.axis);
  }
  const std::size_t axis = request.axis < 0 ? request.axis + rank : request.axis;
  const std::int64_t length = shape[axis];
  if (request.k == 0 || request.k > length) {
    fail(INDWELL_ERROR_INVALID_ARGUMENT, "cannot take the {} greatest along axis {} of shape {}", request.k, axis,
         to_text(shape));
  }
  if (length > std::numeric_limits<std::int32_t>::max()) {
    fail(INDWELL_ERROR_UNSUPPORTED, "axis {} has {} elements, and must have fewer than 2^31", axis, length);
  }
  if (!request.indices && !request.values) fail(INDWELL_ERROR_INVALID_ARGUMENT, "give `indices`, `values` or both");

  std::array<std::int64_t, INDWELL_MAX_RANK> kept{};
  std::ranges::copy(shape, kept.begin());
  kept.at(axis) = request.k;
  auto dropped = kept;
  if (request.k == 1) std::ranges::copy(shape.subspan(axis + 1), dropped.begin() + static_cast<std::ptrdiff_t>(axis));
  const auto bytes_of = [&](const Tensor& result, const char* name) {
    return result_bytes(result, input, {kept.data(), shape.size()},
                        {dropped.data(), shape.size() - (request.k == 1 ? 1 : 0)}, name);
  };
  Buffer indices;
  Buffer values;
  if (request.indices) {
    check_index_type(request.indices->type, length);
    indices = bytes_of(*request.indices, "indices");
  }
  if (request.values) {
    check_type(*request.values, INDWELL_TYPE_FLOAT32, "values");
    values = bytes_of(*request.values, "values");
  }
  if (indices.overlaps(values)) fail(INDWELL_ERROR_OVERLAP, "the indices and the values overlap in memory");
  if (input.memory.size == 0) return;

  const Buffer staged_indices = stage_target(operation, indices);
  const Buffer staged_values = stage_target(operation, values);
  const Buffer numbers = stage_source(operation, input.memory);
  const cuda::image::Ranking job{{numbers.data, input.type},
                                 staged_indices.data,
                                 reinterpret_cast<float*>(staged_values.data),
                                 byte_size(INDWELL_TYPE_UINT8, shape) / length,
                                 byte_size(INDWELL_TYPE_UINT8, shape.subspan(axis + 1)),
                                 static_cast<std::uint32_t>(length),
                                 request.k,
                                 request.indices ? request.indices->type : INDWELL_TYPE_UNDEFINED,
                                 request.softmax};
  if (!operation.device()->is_gpu()) return rank_on_cpu(job);
  operation.note_work();
  cuda::image::launch_ranking(*operation.device()->context(), operation.native(), job);
  deliver(operation, indices, staged_indices);
  deliver(operation, values, staged_values);
}

void threshold(Operation& operation, const Tensor& input, float level, const Tensor& mask) {
  check_input(input);
  check_type(mask, INDWELL_TYPE_UINT8, "mask");
  const Buffer target = result_bytes(mask, input, input.shape->dimensions(), input.shape->dimensions(), "mask");
  if (target.size == 0) return;

  const Buffer staged = stage_target(operation, target);
  const Buffer source = stage_source(operation, input.memory);
  const cuda::image::Numbers numbers{source.data, input.type};
  auto* bytes = reinterpret_cast<std::uint8_t*>(staged.data);
  if (!operation.device()->is_gpu()) {
    for (std::uint64_t i = 0, count = staged.size; i < count; ++i) bytes[i] = cuda::image::mask_at(numbers, i, level);
    return;
  }
  operation.note_work();
  cuda::image::launch_threshold(*operation.device()->context(), operation.native(), numbers, staged.size, level, bytes);
  deliver(operation, target, staged);
}

}  // namespace iw::image
