/* Tiling: an image-to-image model over a frame of any size, in pieces that fit in memory.
 *
 * The result equals that of one run on the whole frame, within rounding, when `overlap` covers how far the model
 * sees. Streams may not be NULL. On a GPU, a pageable source is copied before the call returns, and a pageable target
 * makes it block. */
#ifndef INDWELL_C_TILES_H
#define INDWELL_C_TILES_H

#include "indwell/c/base.h"
#include "indwell/c/image.h"
#include "indwell/c/tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct indwell_tiler indwell_tiler;

/* Lengths are in the source's pixels. */
typedef struct indwell_tiler_options {
  uint64_t struct_size;
  /* The bytes that the tiles and the model's scratch may take. Default: three quarters of what the device's budget has
   * left, or with no budget 1 GiB; but no more than half of the device's free memory. */
  uint64_t memory;
  /* The largest tile, in place of `memory`. A side that the model fixes is always the model's. */
  uint32_t tile_width;
  uint32_t tile_height;
  /* What is computed and thrown away on each inner side of a tile. Default: 32, or an eighth of a smaller given tile.
   */
  uint32_t overlap;
  /* The width of the band, inside that, where one tile fades into the next. Default: a quarter of it, from 1 to 16. */
  uint32_t blend;
  /* Tiles' sides and places are multiples of it, and the frame's last column and row repeat to make one. Default: the
   * least power of two that the model is found to take. */
  uint32_t multiple;
  indwell_layout layout; /* of the model's input and output */
  const char* output;    /* the name of the output to take. Default: the first */
} indwell_tiler_options;

typedef struct indwell_tiler_info {
  uint64_t struct_size;
  uint64_t memory; /* what a run takes, beside the weights and the frames */
  uint32_t output_width;
  uint32_t output_height;
  uint32_t output_channels;
  indwell_type output_type;
  uint32_t tile_width;
  uint32_t tile_height;
  uint32_t columns;
  uint32_t rows;
  uint32_t overlap;
  uint32_t blend;
  uint32_t multiple;
  indwell_layout layout;
} indwell_tiler_info;

/* For frames of one size. The model has one input; that and the output are of rank 4, and hold float32, float16 or
 * uint8. The output is a whole number of times larger or smaller. Runs the model on zeros at a few sizes, and blocks.
 * The tiler keeps the session alive, and holds no memory between runs. */
INDWELL_API indwell_error* indwell_tiler_create(indwell_session* session, indwell_stream* stream, uint32_t width,
                                                uint32_t height, const indwell_tiler_options* options,
                                                indwell_tiler** tiler);
INDWELL_API void indwell_tiler_retain(indwell_tiler* tiler);
INDWELL_API void indwell_tiler_release(indwell_tiler* tiler);
INDWELL_API indwell_error* indwell_tiler_get_info(const indwell_tiler* tiler, indwell_tiler_info* info);

/* Queues the work for each item of a batch. If the memory has since gone elsewhere, it first chooses smaller tiles,
 * which blocks. */
INDWELL_API indwell_error* indwell_tiler_run(indwell_tiler* tiler, indwell_stream* stream, const indwell_tensor* input,
                                             const indwell_tensor* output);
/* The same from pixels to pixels, a tile at a time, so that neither frame ever exists as a tensor. Of the options,
 * which may be NULL, only `order`, `mean`, `scale` and `clamp` are read. */
INDWELL_API indwell_error* indwell_tiler_run_image(indwell_tiler* tiler, indwell_stream* stream,
                                                   const indwell_image* source, const indwell_image* target,
                                                   const indwell_image_options* source_options,
                                                   const indwell_image_options* target_options);

#ifdef __cplusplus
}
#endif

#endif
