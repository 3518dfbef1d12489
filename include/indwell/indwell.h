/* indwell's C interface: ONNX models on the application's own memory, context and streams.
 *
 * Rules that hold for every call:
 * - A call that can fail returns an error object, or NULL on success. Release it with indwell_error_release.
 * - Handles are counted. Any thread may use or release them, in any order, even with work in flight.
 * - A struct that begins with `struct_size` must have it set to its sizeof. Zero in any other field means the
 *   default, and so does a NULL options pointer. Arrays of structs are passed with their stride.
 * - Text is UTF-8. Sizes and offsets are in bytes.
 * - The thread's current CUDA context is the same after the call as before it. */
#ifndef INDWELL_INDWELL_H
#define INDWELL_INDWELL_H

#include "indwell/c/base.h"
#include "indwell/c/buffer.h"
#include "indwell/c/detect.h"
#include "indwell/c/device.h"
#include "indwell/c/graphics.h"
#include "indwell/c/image.h"
#include "indwell/c/library.h"
#include "indwell/c/memory.h"
#include "indwell/c/reduce.h"
#include "indwell/c/run.h"
#include "indwell/c/session.h"
#include "indwell/c/state.h"
#include "indwell/c/stream.h"
#include "indwell/c/tensor.h"
#include "indwell/c/tiles.h"
#include "indwell/c/value.h"

#endif
