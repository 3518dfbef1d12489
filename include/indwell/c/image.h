/* Pixels to tensors and back, with the same results on every device.
 *
 * Each call queues its work on `stream`, which may not be NULL, and runs on that stream's device. On a GPU, pageable
 * sources are copied before the call returns, and a pageable target makes it block.
 *
 * Coordinates name pixel edges: the first pixel covers 0 to 1, and its centre is at 0.5. Every whole number, in an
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
  INDWELL_PIXELS_NV12 = 8, /* 4:2:0 in two planes: Y, and U with V */
  INDWELL_PIXELS_P010 = 9, /* the same in 16-bit words, of which the upper 10 bits count */
  INDWELL_PIXELS_P016 = 10,
  INDWELL_PIXELS_I420 = 11, /* three planes: Y, U and V */
  INDWELL_PIXELS_I422 = 12,
  INDWELL_PIXELS_I444 = 13,
  INDWELL_PIXELS_I010 =
      14, /* 4:2:0, 4:2:2 and 4:4:4 in three planes of 16-bit words, of which the lower 10 bits count */
  INDWELL_PIXELS_I210 = 15,
  INDWELL_PIXELS_I410 = 16,
  INDWELL_PIXELS_I416 = 17, /* 4:4:4 with all 16 */
  INDWELL_PIXELS_YUYV = 18, /* 4:2:2 in one plane */
  INDWELL_PIXELS_UYVY = 19,
  INDWELL_PIXELS_GRAY16 = 20,
  INDWELL_PIXELS_GRAY16F = 21,
  INDWELL_PIXELS_GRAY32F = 22,
  INDWELL_PIXELS_RGB16 = 23,
  INDWELL_PIXELS_RGB16F = 24,
  INDWELL_PIXELS_RGB32F = 25,
  INDWELL_PIXELS_BGR32F = 26,
  INDWELL_PIXELS_RGBA16 = 27,
  INDWELL_PIXELS_RGB10A2 = 28, /* a 32-bit word, with red in its lowest bits */
  INDWELL_PIXELS_BGR10A2 = 29
};

/* The matrix, and the range: limited unless it says FULL. */
typedef int32_t indwell_yuv;
enum {
  INDWELL_YUV_BT601 = 0,
  INDWELL_YUV_BT709 = 1,
  INDWELL_YUV_BT601_FULL = 2,
  INDWELL_YUV_BT709_FULL = 3,
  INDWELL_YUV_BT2020 = 4,
  INDWELL_YUV_BT2020_FULL = 5
};

/* Where a chroma sample lies among the pixels that share it. With any but BLOCK, reading interpolates. */
typedef int32_t indwell_siting;
enum {
  INDWELL_SITING_BLOCK = 0,   /* it serves them all alike, as in OpenCV, and is written as their mean */
  INDWELL_SITING_LEFT = 1,    /* MPEG-2, H.264, HEVC: most video */
  INDWELL_SITING_CENTER = 2,  /* JPEG */
  INDWELL_SITING_TOP_LEFT = 3 /* BT.2020 and UHD Blu-ray */
};

enum { INDWELL_MAX_IMAGE_SIDE = 262144 };

/* A chroma plane with memory of its own. The fields are as in indwell_image, whose `memory` it shares. */
typedef struct indwell_plane {
  indwell_buffer* buffer;
  void* data;
  indwell_texture* texture;
  uint64_t offset;
  uint64_t size;
  int64_t row_pitch;
} indwell_plane;

/* Rows of pixels in a buffer, at a raw pointer, or in a texture. For YUV these are the Y plane's. Owns nothing. */
typedef struct indwell_image {
  uint64_t struct_size;
  indwell_buffer* buffer;
  /* Where `buffer` is NULL: memory of kind `memory`, which stays alive until the work queued on it is done. */
  void* data;
  /* In place of both. A texture has its own size, pitch and format. `format` is read only to see if it names YUV. */
  indwell_texture* texture;
  uint64_t offset; /* of the top left pixel, from the start of the buffer or from `data` */
  uint64_t size;   /* the bytes that may be used from there. 0: the rest of the buffer, or all that is needed */
  /* 0: rows follow each other directly. It may be a negative number, cast: lower rows then lie before the first. */
  uint64_t row_pitch;
  /* Where `chroma` is empty: from the first pixel to the plane after Y. 0: it follows the last row. Its pitch is Y's,
   * or half of that for half as many bytes a row, and a V plane follows its last row. */
  uint64_t chroma_offset;
  uint32_t width;
  uint32_t height;
  indwell_pixel_format format;
  indwell_memory_kind memory;
  indwell_yuv yuv;
  int32_t reserved; /* must be 0 */
  /* The UV plane, or the U and V planes, where each has its own address and pitch. */
  indwell_plane chroma[2];
  /* For gray and RGB: the bytes from a pixel to the next, and from a channel to the next. 0: they follow directly, so
   * `channel_pitch` alone describes a frame that has its channels first. Either may be negative. */
  int64_t pixel_pitch;
  int64_t channel_pitch;
  indwell_siting siting;
  /* ON: each plane's first row is the picture's lowest, as in OpenGL and in Windows bitmaps. */
  indwell_switch bottom_up;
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
  /* What the target's channels hold wherever no pixel lands: `mean` and `scale` do not apply. Whole numbers count from
   * 0 to 1 here too, so a grey of 114 is 114 / 255. For YUV it is red, green and blue. */
  float pad[4];
  /* Which item of the tensor's batch is written or read. */
  uint64_t batch_index;
  /* ON: a floating-point image is clamped to 0..1 too, as other targets always are. */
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
/* Frames of any sizes and formats, each into one item of the batch, from `batch_index` on. The items after them are
 * padding. `mappings` is NULL, or has one for each image, and the first one's `struct_size` is their stride. */
INDWELL_API indwell_error* indwell_images_to_tensor(indwell_stream* stream, const indwell_image* images,
                                                    uint64_t image_count, uint64_t image_stride,
                                                    const indwell_tensor* tensor, const indwell_image_options* options,
                                                    indwell_mapping* mappings);
/* Alpha is 1 unless the tensor has four channels. The bytes between the image's rows are left alone. YUV needs a tensor
 * with colours: write luma alone to the Y plane, as gray. */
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

/* Crops whose boxes are read on the device, in stream order, so nothing waits for a detector.
 *
 * `boxes` is float32 of [images, rows, 4 or more], or [rows, 4 or more] for one image. A row begins with left, top,
 * right and bottom, in its image's pixels. `counts` is NULL, or int32 or int64 with the rows in use for each image.
 *
 * The items from `batch_index` on are shared equally among the images: with S for each, row j of image i goes to item
 * i * S + j. Rows past S are left out. An item is padding if its row is not in use, or is not a finite box. */
INDWELL_API indwell_error* indwell_boxes_to_tensor(indwell_stream* stream, const indwell_image* images,
                                                   uint64_t image_count, uint64_t image_stride,
                                                   const indwell_tensor* boxes, const indwell_tensor* counts,
                                                   const indwell_tensor* tensor, const indwell_image_options* options);

/* What the matte, from 0 to 1, does to the frame. */
typedef int32_t indwell_blend_mode;
enum {
  INDWELL_BLEND_BACKGROUND = 0, /* keeps it where the matte is 1, and shows the other picture where it is 0 */
  INDWELL_BLEND_OVERLAY = 1,    /* lays the other picture over it where the matte is 1 */
  INDWELL_BLEND_CUT_OUT = 2     /* becomes its alpha, in a target that has one */
};

typedef struct indwell_blend_options {
  uint64_t struct_size;
  indwell_blend_mode mode;
  indwell_filter filter; /* that takes the matte to the frame's size */
  indwell_rect crop;     /* the part of the matte that shows the frame, such as a mapping's `content`. All zero: all */
  uint64_t batch_index;  /* the matte's item */
  float color[3];        /* the other picture, where no image is given: red, green and blue from 0 to 1 */
  float transparency;    /* of the other picture, from 0 to 1, where the frame is unchanged */
} indwell_blend_options;

/* Mixes a frame with another picture, through a mask or matte of any size, into `target`. The matte is float32,
 * float16 or uint8, of [H, W], [N, H, W], [N, 1, H, W] or [N, H, W, 1], and is clamped to 0..1. `other` may be NULL.
 * The images have one size, and any formats. `target` may be the frame or the other picture, and overlaps neither
 * otherwise. */
INDWELL_API indwell_error* indwell_blend(indwell_stream* stream, const indwell_image* frame,
                                         const indwell_tensor* matte, const indwell_image* other,
                                         const indwell_image* target, const indwell_blend_options* options);

#ifdef __cplusplus
}
#endif

#endif
