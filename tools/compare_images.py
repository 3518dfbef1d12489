"""Times the image operations on the CPU beside OpenCV's calls for the same result, both on one thread."""

import functools
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import cv2
import numpy as np

import indwell
from indwell import Crop, Image, ImageOptions

TARGET = 1.5
ROUNDS = 51
FRAME = (1920, 1080)
CPU = indwell.Device("cpu")
RANDOM = np.random.default_rng(1)
BGR = cv2.GaussianBlur(RANDOM.integers(0, 256, (*FRAME[::-1], 3), np.uint8), (3, 3), 0)
NV12 = RANDOM.integers(16, 236, (FRAME[1] * 3 // 2, FRAME[0]), np.uint8)
MATTE = RANDOM.random((256, 256), np.float32)

# A name, our call, the array that it writes, and OpenCV's calls, which return the same.
Case = tuple[str, Callable[[], object], Any, Callable[[], Any]]


@functools.cache
def room(shape: tuple[int, ...]) -> Any:
    return np.empty(shape, np.float32)


def blob(images: list[Any]) -> Any:
    """As blobFromImages gives it, but faster: into memory that is used again."""
    batch = room((len(images), 3, *images[0].shape[:2]))
    for image, item in zip(images, batch, strict=True):
        for plane, target in zip(cv2.split(image), item[::-1], strict=True):
            np.multiply(plane, np.float32(1 / 255), out=target)
    return batch


def letterboxes() -> Iterator[Case]:
    def theirs(bgr: Any) -> Any:
        return blob([cv2.copyMakeBorder(cv2.resize(bgr, (640, 360)), 140, 140, 0, 0, cv2.BORDER_CONSTANT)])

    x, options = np.empty((1, 3, 640, 640), np.float32), ImageOptions(fit="letterbox")
    yield "letterbox", lambda: indwell.image_to_tensor(CPU, Image(BGR, "bgr8"), x, options), x, lambda: theirs(BGR)
    yield (
        "letterbox of NV12",
        lambda: indwell.image_to_tensor(CPU, Image(NV12, "nv12"), x, options),
        x,
        lambda: theirs(cv2.cvtColor(NV12, cv2.COLOR_YUV2BGR_NV12)),
    )


def whole_frames() -> Iterator[Case]:
    x, back = np.empty((1, 3, *FRAME[::-1]), np.float32), np.empty_like(BGR)
    yield "frame to tensor", lambda: indwell.image_to_tensor(CPU, Image(BGR, "bgr8"), x), x, lambda: blob([BGR])
    y = blob([BGR]).copy()

    def as_bgr() -> Any:
        return cv2.merge([cv2.convertScaleAbs(plane, alpha=255) for plane in y[0, ::-1]])

    yield "tensor to frame", lambda: indwell.tensor_to_image(CPU, y, Image(back, "bgr8")), back, as_bgr
    i420 = np.empty_like(NV12)
    yield (
        "tensor to I420",
        lambda: indwell.tensor_to_image(CPU, y, Image(i420, "i420")),
        i420[: FRAME[1]],  # OpenCV does not filter chroma
        lambda: cv2.cvtColor(as_bgr(), cv2.COLOR_BGR2YUV_I420)[: FRAME[1]],
    )


def crops() -> Iterator[Case]:
    corners = RANDOM.integers(0, 600, (16, 2))
    boxes = np.hstack([corners, corners + RANDOM.integers(230, 450, (16, 2))])
    x = np.empty((16, 3, 224, 224), np.float32)
    yield (
        "16 crops",
        lambda: indwell.crops_to_tensor(CPU, Image(BGR, "bgr8"), boxes, x),
        x,
        lambda: blob([cv2.resize(BGR[top:bottom, left:right], (224, 224)) for left, top, right, bottom in boxes]),
    )
    lines = np.empty((16, 3, 48, 320), np.float32)
    tilted = (corners[:, None] + [[0, 10], [400, 0], [402, 60], [3, 72]]).astype(np.float32)
    upright, quadrilaterals = np.array([[0, 0], [320, 0], [320, 48], [0, 48]], np.float32), list(map(Crop, tilted))
    yield (
        "16 tilted crops",
        lambda: indwell.crops_to_tensor(CPU, Image(BGR, "bgr8"), quadrilaterals, lines),
        lines,
        lambda: blob(
            [cv2.warpPerspective(BGR, cv2.getPerspectiveTransform(p - 0.5, upright - 0.5), (320, 48)) for p in tilted]
        ),
    )


def masks() -> Iterator[Case]:
    mask, blended = np.empty(FRAME[::-1], np.uint8), np.empty_like(BGR)
    yield (
        "resized mask",
        lambda: indwell.tensor_to_image(CPU, MATTE, mask),
        mask,
        lambda: cv2.resize(cv2.convertScaleAbs(MATTE, alpha=255), FRAME),
    )
    other = BGR[::-1].copy()

    def theirs() -> Any:
        weights = cv2.resize(MATTE, FRAME)
        return cv2.blendLinear(BGR, other, weights, 1 - weights)

    yield "blend", lambda: indwell.blend(CPU, BGR, MATTE, blended, other=other), blended, theirs


def milliseconds(call: Callable[[], object]) -> float:
    """Of the processor's time, which other programs disturb less than the clock's."""
    start = time.process_time()
    call()
    return (time.process_time() - start) * 1000


def main() -> int:
    cv2.setNumThreads(1)
    print(f"{'':20}{'indwell':>9}{'OpenCV':>9}{'ratio':>7}   median ms of {ROUNDS}, OpenCV {cv2.__version__}")
    failed = False
    for name, ours, result, theirs in (case for part in (letterboxes, whole_frames, crops, masks) for case in part()):
        own, other = np.median([(milliseconds(ours), milliseconds(theirs)) for _ in range(ROUNDS)], axis=0)
        levels = np.abs(result.astype(np.float32) - theirs()).max() * (1 if result.dtype == np.uint8 else 255)
        standing = "WRONG" if not levels <= 2 else "missed" if own > TARGET * other else "met"
        print(f"{name:20}{own:9.2f}{other:9.2f}{own / other:7.2f}   {standing}")
        failed |= standing != "met"
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
