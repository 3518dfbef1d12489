/* Pixels to tensors and back, with the same results on every device.
 *
 * Each call queues its work on `stream`, which may not be NULL, and runs on that stream's device. On a GPU, pageable
 * sources are copied before the call returns, and a pageable target makes it block.
 *
 * Coordinates name pixel edges: the first pixel covers 0 to 1, and its centre is at 0.5. Every 8-bit number, in an
 * image or a tensor, counts from 0 to 1. */
#ifndef INDWELL_C_IMAGE_H
#define INDWELL_C_IMAGE_H

#include "indwell/c/base.h"
#include "indwell/c/graphics.h"
#include "indwell/c/tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t indwell_pixel_format;
enum {
  INDWELL_PIXELS_UNDEFINED = 0,
  INDWELL_PIXELS_GRAY8 = 1,
  INDWELL_PIXELS_RGB8 = 2,
  INDWELL_PIXELS_BGR8 = 3,
  INDWELL_PIXELS_RGBA8 = 4,
  INDWELL_PIXELS_BGRA8 = 5,
  INDWELL_PIXELS_RGBA16F = 6,
  INDWELL_PIXELS_RGBA32F = 7,
  INDWELL_PIXELS_NV12 = 8 /* as a source only */
};

typedef int32_t indwell_yuv;
enum { INDWELL_YUV_BT601 = 0, INDWELL_YUV_BT709 = 1, INDWELL_YUV_BT601_FULL = 2, INDWELL_YUV_BT709_FULL = 3 };

enum { INDWELL_MAX_IMAGE_SIDE = 262144 };

/* Rows of pixels, top first, in a buffer, at a raw pointer, or in a texture. Owns nothing. */
typedef struct indwell_image {
  uint64_t struct_size;
  indwell_buffer* buffer;
  /* Where `buffer` is NULL: memory of kind `memory`, which stays alive until the work queued on it is done. */
  void* data;
  /* In place of both. The texture has its own size and format, so the fields below are not read. */
  indwell_texture* texture;
  uint64_t offset;    /* of the first pixel, from the start of the buffer or from `data` */
  uint64_t size;      /* the bytes that may be used from there. 0: the rest of the buffer, or all that is needed */
  uint64_t row_pitch; /* 0: rows follow each other directly */
  /* NV12: from the first pixel to the UV plane, whose rows have the same pitch. 0: it follows the last row. */
  uint64_t chroma_offset;
  uint32_t width;
  uint32_t height;
  indwell_pixel_format format;
  indwell_memory_kind memory;
  indwell_yuv yuv;
  int32_t reserved; /* must be 0 */
} indwell_image;

typedef int32_t indwell_filter;
enum {
  INDWELL_FILTER_BILINEAR = 0,    /* four pixels, as OpenCV's INTER_LINEAR */
  INDWELL_FILTER_NEAREST = 1,     /* the pixel under the centre */
  INDWELL_FILTER_ANTIALIASED = 2, /* bilinear, widened when shrinking, as Pillow's BILINEAR */
  INDWELL_FILTER_BICUBIC = 3      /* widened too, as Pillow's BICUBIC */
};

typedef int32_t indwell_fit;
enum {
  INDWELL_FIT_STRETCH = 0,
  INDWELL_FIT_LETTERBOX = 1,          /* keeps the proportions, and pads on both sides */
  INDWELL_FIT_LETTERBOX_TOP_LEFT = 2, /* pads on the right or below */
  INDWELL_FIT_COVER = 3               /* keeps the proportions, and cuts both sides off */
};

typedef int32_t indwell_layout;
enum { INDWELL_LAYOUT_NCHW = 0, INDWELL_LAYOUT_NHWC = 1 };

typedef int32_t indwell_channel_order;
enum { INDWELL_ORDER_RGB = 0, INDWELL_ORDER_BGR = 1 };

typedef struct indwell_point {
  float x;
  float y;
} indwell_point;

typedef struct indwell_rect {
  float x;
  float y;
  float width;
  float height;
} indwell_rect;

/* The tensor is float32, float16 or uint8, of rank 4, 3 (one image) or 2 (one channel). It has 1 channel (gray), 3, or
 * 4 (alpha last). Colours are never multiplied by alpha. */
typedef struct indwell_image_options {
  uint64_t struct_size;
  indwell_layout layout;       /* the tensor's */
  indwell_channel_order order; /* the tensor's */
  /* tensor = (pixel - mean) * scale, for each of the tensor's channels; indwell_tensor_to_image undoes it. A scale of
   * 0 means 1. */
  float mean[4];
  float scale[4];
  indwell_filter filter;
  indwell_fit fit;
  /* The part of the source to take. All zero: the whole. Outside the source, its edge repeats. */
  indwell_rect crop;
  /* Written as it is to the target's channels wherever no pixel lands. */
  float pad[4];
  /* Which item of the tensor's batch is written or read. */
  uint64_t batch_index;
  /* ON: a floating-point image is clamped to 0..1 too, as 8-bit targets always are. */
  indwell_switch clamp;
  int32_t reserved; /* must be 0 */
} indwell_image_options;

/* From the target back to the source: source x = target x * scale.x + offset.x, and so for y. */
typedef struct indwell_mapping {
  uint64_t struct_size;
  indwell_point scale;
  indwell_point offset;
  indwell_rect content; /* the part of the target that is not padding */
} indwell_mapping;

/* Crops, resizes to the target's size, converts and normalises, in one kernel. `mapping` may be NULL. */
INDWELL_API indwell_error* indwell_image_to_tensor(indwell_stream* stream, const indwell_image* image,
                                                   const indwell_tensor* tensor, const indwell_image_options* options,
                                                   indwell_mapping* mapping);
/* Alpha is 1 unless the tensor has four channels. The bytes between the image's rows are left alone. */
INDWELL_API indwell_error* indwell_tensor_to_image(indwell_stream* stream, const indwell_tensor* tensor,
                                                   const indwell_image* image, const indwell_image_options* options,
                                                   indwell_mapping* mapping);

/* A convex quadrilateral of the image. */
typedef struct indwell_crop {
  /* The points that become the top left, top right, bottom right and bottom left. */
  indwell_point corners[4];
  /* It is stretched to this size, in the top left of its item. Both 0: the options' `fit` decides. */
  uint32_t width;
  uint32_t height;
} indwell_crop;

/* Warps each crop into one item of the batch, from `batch_index` on, and fills the items after them with padding.
 * The array is read before the call returns. The options' own `crop` must be zero. */
INDWELL_API indwell_error* indwell_crops_to_tensor(indwell_stream* stream, const indwell_image* image,
                                                   const indwell_crop* crops, uint64_t crop_count, uint64_t crop_stride,
                                                   const indwell_tensor* tensor, const indwell_image_options* options);

#ifdef __cplusplus
}
#endif

#endif
