/* Detections: from a detector's raw output to boxes in the frame's own pixels, which stay on the device.
 *
 * The call queues its work on `stream`, which may not be NULL, and runs on that stream's device. On a GPU, a pageable
 * input is copied before the call returns, and a pageable result makes it block. */
#ifndef INDWELL_C_DETECT_H
#define INDWELL_C_DETECT_H

#include "indwell/c/base.h"
#include "indwell/c/image.h"
#include "indwell/c/tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

/* How a model lays out its N candidates. All but CORNERS give a box as its centre's x and y, its width and height. */
typedef int32_t indwell_head;
enum {
  /* YOLOv8 and YOLO11: [batch, 4 + classes, N], the box and then each class's score. */
  INDWELL_HEAD_YOLO = 0,
  /* YOLOv5 and v7: [batch, N, 5 + classes], with an objectness after the box, which multiplies the scores. */
  INDWELL_HEAD_YOLO_OBJECTNESS = 1,
  /* DETR and YOLOS: logits [batch, N, classes + 1] under a softmax, the last for no object; boxes [batch, N, 4]. */
  INDWELL_HEAD_DETR = 2,
  /* Deformable DETR and RT-DETR: logits [batch, N, classes], each under a sigmoid; boxes [batch, N, 4]. */
  INDWELL_HEAD_DETR_SIGMOID = 3,
  /* Scores [batch, N, classes], and boxes [batch, N, 4] as left, top, right and bottom. */
  INDWELL_HEAD_CORNERS = 4
};

enum { INDWELL_MAX_CHOSEN_CLASS = 4095 };

typedef struct indwell_detect_options {
  uint64_t struct_size;
  /* For both thresholds 0 means the default, so give DBL_MIN for zero itself. */
  double score_threshold; /* keeps scores above it. Default: 0.25 */
  /* A box is dropped if its intersection over union with a better one that was kept is above this. Default: 0.45, but
   * for the DETR heads 1, which drops nothing. */
  double overlap_threshold;
  indwell_head head;
  /* ON: the last two axes of `scores` are the other way round. */
  indwell_switch transposed;
  /* ON: boxes of different classes suppress each other too. */
  indwell_switch across_classes;
  /* ON: a candidate gives a box for each class above the threshold, and not only for its best. */
  indwell_switch every_class;
  /* For a head with more numbers after the scores, such as a mask's coefficients or keypoints. 0: there are none. */
  uint32_t class_count;
  int32_t reserved; /* must be 0 */
  /* Multiplies the boxes. Where they are fractions, as DETR's are, give the size of the model's input. 0 means 1. */
  indwell_point box_scale;
  /* If there are any, boxes of other classes are dropped before suppression. */
  const int32_t* chosen_classes;
  uint64_t chosen_class_count;
} indwell_detect_options;

/* Where the results go, best first, with room for K boxes in each image. Of equal scores the earlier candidate comes
 * first. Past an image's count, boxes and scores are 0, and classes and candidates are -1. */
typedef struct indwell_detections {
  uint64_t struct_size;
  const indwell_tensor* boxes;      /* float32 [batch, K, 4]: left, top, right and bottom */
  const indwell_tensor* counts;     /* int32 [batch] */
  const indwell_tensor* scores;     /* float32 [batch, K]. This and the next two may be NULL */
  const indwell_tensor* classes;    /* int32 [batch, K] */
  const indwell_tensor* candidates; /* int32 [batch, K]: which of the N each box was */
} indwell_detections;

/* Decodes, filters and suppresses. `scores` and `boxes` are float32, float16 or bfloat16. The YOLO heads have all in
 * `scores`, and their `boxes` is NULL.
 *
 * `mappings` are what indwell_image_to_tensor gave: one for each image, or one for all. Boxes that are kept go back
 * through them, and are cut to the part of the source that the model saw. With none, boxes stay as the model has them.
 */
INDWELL_API indwell_error* indwell_detect(indwell_stream* stream, const indwell_tensor* scores,
                                          const indwell_tensor* boxes, const indwell_mapping* mappings,
                                          uint64_t mapping_count, uint64_t mapping_stride,
                                          const indwell_detect_options* options, const indwell_detections* detections);

#ifdef __cplusplus
}
#endif

#endif
