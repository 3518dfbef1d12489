"""The baseline of the `cameras` case of indwell-benchmarks, which starts it: stock ONNX Runtime, with OpenCV.

cameras.py FOLDER TRIAL RUNTIME DETECTOR CLASSIFIER [--cpu] [PROVIDER_OPTION=VALUE...]
"""

import os
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_char_p, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from zoo.sides.stock import DEFAULT_MEMORY, DEVICE_ALLOCATOR, ELEMENT_TYPES, LOG_ERRORS, Api

# As in bench/cameras_case.cpp.
CAMERAS, WIDTH, HEIGHT, SIDE, CROPS, CROP_SIDE, LIMIT, OVERLAP = 16, 1920, 1080, 640, 4, 224, 100, 0.45
ZOOM = WIDTH // SIDE
TOP = (SIDE - HEIGHT // ZOOM) // 2
Array = NDArray[Any]


class Model:
    """`Run` on host tensors that are made once."""

    def __init__(self, api: Api, path: str, settings: list[str], given: Array, made: Array) -> None:
        self.api, self.given, self.made = api, given, made
        options = api.create("CreateSessionOptions")
        environment = api.create("CreateEnv", LOG_ERRORS, b"cameras")
        if "--cpu" not in settings:
            cuda = api.create("CreateCUDAProviderOptions")
            for key, value in (setting.encode().split(b"=") for setting in settings):
                api.call("UpdateCUDAProviderOptions", cuda, byref(c_char_p(key)), byref(c_char_p(value)), c_size_t(1))
            api.call("SessionOptionsAppendExecutionProvider_CUDA_V2", options, cuda)
        self.session = api.create("CreateSession", environment, os.fsencode(path), options)
        self.input, self.output = self.value(given), self.value(made)
        self.seconds = 0.0
        self.run()

    def value(self, array: Array) -> c_void_p:
        memory = self.api.create("CreateMemoryInfo", b"Cpu", DEVICE_ALLOCATOR, 0, DEFAULT_MEMORY)
        data = c_void_p(array.ctypes.data), c_size_t(array.nbytes)
        shape = (c_int64 * array.ndim)(*array.shape), c_size_t(array.ndim)
        return self.api.create("CreateTensorWithDataAsOrtValue", memory, *data, *shape, ELEMENT_TYPES["float32"])

    def run(self) -> None:
        begun, one = time.perf_counter(), c_size_t(1)
        feeds = byref(c_char_p(b"input")), byref(self.input), one
        self.api.call("Run", self.session, None, *feeds, byref(c_char_p(b"output")), one, byref(self.output))
        self.seconds = time.perf_counter() - begun


def to_planes(pixels: Array, planes: Array) -> None:
    for channel, plane in zip(cv2.split(pixels), planes, strict=True):
        np.multiply(channel, np.float32(1 / 255), out=plane)


class Pipeline:
    """A thread for each camera. No buffer of a frame's size is allocated twice, and the padding is written once."""

    def __init__(self, runtime: str, detector: str, classifier: str, settings: list[str]) -> None:
        api, count = Api(Path(runtime)), CAMERAS * CROPS
        letterboxed, head = np.full((CAMERAS, 3, SIDE, SIDE), 114 / 255, "f"), np.empty((CAMERAS, 84, 8400), "f")
        self.detector = Model(api, detector, settings, letterboxed, head)
        crops, logits = np.zeros((count, 3, CROP_SIDE, CROP_SIDE), "f"), np.empty((count, 1000), "f")
        self.classifier = Model(api, classifier, settings, crops, logits)
        self.colours = np.empty((CAMERAS, HEIGHT, WIDTH, 3), np.uint8)
        self.threads = ThreadPoolExecutor(CAMERAS)
        cv2.setNumThreads(1)

    def letterbox(self, camera: int, frame: Array) -> None:
        cv2.cvtColor(frame, cv2.COLOR_YUV2RGB_NV12, self.colours[camera])
        small = cv2.resize(self.colours[camera], (SIDE, HEIGHT // ZOOM))
        to_planes(small, self.detector.given[camera, :, TOP:-TOP])

    def crop(self, camera: int, threshold: float) -> Array:
        """Returns the boxes that it cropped."""
        head = self.detector.made[camera]
        best = head[4:].max(axis=0)
        (passing,) = np.nonzero(best > threshold)
        boxes = head[:4, passing].T.astype(np.float64)
        boxes[:, :2] -= boxes[:, 2:] / 2
        classes = head[4:, passing].argmax(axis=0).astype(np.int32)
        suppress: Any = cv2.dnn.NMSBoxesBatched
        kept = boxes[list(suppress(boxes, best[passing], classes, threshold, OVERLAP))[:LIMIT]]
        kept[:, 2:] += kept[:, :2]
        corners: Array = np.clip((kept - [0, TOP] * 2) * ZOOM, 0, [WIDTH, HEIGHT] * 2)[:CROPS]
        for item, (left, top, right, bottom) in enumerate(corners.round().astype(int), camera * CROPS):
            if left < right and top < bottom:
                part = cv2.resize(self.colours[camera, top:bottom, left:right], (CROP_SIDE, CROP_SIDE))
                to_planes(part, self.classifier.given[item])
        return corners

    def run(self, frames: Array, threshold: float) -> tuple[list[Array], Array]:
        list(self.threads.map(self.letterbox, range(CAMERAS), frames))
        self.detector.run()
        boxes = list(self.threads.map(self.crop, range(CAMERAS), [threshold] * CAMERAS))
        self.classifier.run()
        return boxes, self.classifier.made.argmax(axis=1)


def tell_and_wait(line: str) -> None:
    """The harness is on standard input, which is a socket."""
    os.write(0, f"{line}\n".encode())
    if not os.read(0, 1):
        sys.exit(1)


def main() -> None:
    folder, trial, runtime, detector, classifier, *settings = sys.argv[1:]
    pipeline = Pipeline(runtime, detector, classifier, settings)
    tell_and_wait("")
    frames = np.fromfile(Path(folder, "cameras-frames"), np.uint8).reshape(CAMERAS, -1, WIDTH)
    threshold = float(np.fromfile(Path(folder, "cameras-threshold"), np.float32)[0])
    times: list[float] = []
    in_runs = []
    while len(times) < 3 or (len(times) < 40 and sum(times) < 3):
        begun = time.perf_counter()
        boxes, labels = pipeline.run(frames, threshold)
        times.append(time.perf_counter() - begun)
        in_runs.append(pipeline.detector.seconds + pipeline.classifier.seconds)

    rows = np.full((CAMERAS, CROPS, 6), np.nan, np.float32)
    for camera, found in enumerate(boxes):
        rows[camera, : len(found), :4] = found
    rows[..., 4] = labels.reshape(CAMERAS, CROPS)
    rows[..., 5] = pipeline.classifier.given.reshape(CAMERAS, CROPS, -1).mean(axis=2)
    rows.tofile(Path(folder, trial))
    cores = len(os.sched_getaffinity(0))
    tell_and_wait(f"ms {statistics.median(times) * 1e3} in_run_ms {statistics.median(in_runs) * 1e3} cores {cores}")


if __name__ == "__main__":
    main()
