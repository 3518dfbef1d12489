"""ONNX Runtime's own kernels, through its C interface, since an installed wheel may have no CUDA provider."""

import ctypes
import os
import time
from ctypes import byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zoo import driver
from zoo.sides.base import Buffers, Figures, OnnxSide, Run, Trial

API_VERSION = 24
# Places in the table OrtApi, which only ever grows.
FUNCTIONS = {
    "GetErrorMessage": 2,
    "CreateEnv": 3,
    "CreateSession": 7,
    "Run": 9,
    "CreateSessionOptions": 10,
    "CreateRunOptions": 39,
    "CreateTensorWithDataAsOrtValue": 49,
    "CreateMemoryInfo": 68,
    "RunWithBinding": 133,
    "CreateIoBinding": 134,
    "BindInput": 136,
    "BindOutput": 137,
    "AddRunConfigEntry": 165,
    "SessionOptionsAppendExecutionProvider_CUDA_V2": 204,
    "CreateCUDAProviderOptions": 205,
    "UpdateCUDAProviderOptions": 206,
    "UpdateCUDAProviderOptionsWithValue": 263,
}
ELEMENT_TYPES = {"float32": 1, "int64": 7, "float16": 10}
LOG_ERRORS, DEVICE_ALLOCATOR, DEFAULT_MEMORY = 3, 0, 0


class Api:
    def __init__(self, path: Path) -> None:
        library = ctypes.CDLL(str(path / "libonnxruntime.so" if path.is_dir() else path))
        library.OrtGetApiBase.restype = ctypes.POINTER(c_void_p)
        table = ctypes.CFUNCTYPE(ctypes.POINTER(c_void_p), c_int)(library.OrtGetApiBase()[0])(API_VERSION)
        self.functions = {name: ctypes.CFUNCTYPE(c_void_p)(table[place]) for name, place in FUNCTIONS.items()}

    def call(self, name: str, *arguments: Any) -> None:
        if status := self.functions[name](*arguments):
            message = ctypes.string_at(self.functions["GetErrorMessage"](c_void_p(status)))
            raise RuntimeError(message.decode(errors="replace"))

    def create(self, name: str, *arguments: Any) -> c_void_p:
        """Nothing is ever released: the process is short-lived."""
        made = c_void_p()
        self.call(name, *arguments, byref(made))
        return made


@dataclass(frozen=True)
class Buffer:
    address: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    capacity: int


class Stock(OnnxSide):
    def __init__(self, trial: Trial) -> None:
        super().__init__(trial)
        self.api = Api(Path(os.environ["INDWELL_ONNXRUNTIME"]))
        self.environment = self.api.create("CreateEnv", LOG_ERRORS, b"zoo")
        place = b"Cuda" if self.on_gpu else b"Cpu"
        self.memory = self.api.create("CreateMemoryInfo", place, DEVICE_ALLOCATOR, 0, DEFAULT_MEMORY)
        self.stream = driver.create_stream() if self.on_gpu else None
        self.graphed = "graphed" in trial.variant
        self.refusal_ms = 0.0
        self.host_memory: list[NDArray[np.uint8]] = []
        self.session_options()  # loads the provider's libraries, which is no part of loading a model

    def session_options(self) -> c_void_p:
        options = self.api.create("CreateSessionOptions")
        if self.on_gpu:
            settings = {
                b"cudnn_conv_algo_search": b"EXHAUSTIVE" if "exhaustive" in self.trial.variant else b"HEURISTIC",
                b"use_tf32": b"1",
                b"prefer_nhwc": b"%d" % ("NHWC" in self.trial.variant),
                b"enable_cuda_graph": b"%d" % self.graphed,
            }
            keys, values = ((c_char_p * len(settings))(*each) for each in (settings, settings.values()))
            cuda = self.api.create("CreateCUDAProviderOptions")
            self.api.call("UpdateCUDAProviderOptions", cuda, keys, values, c_size_t(len(settings)))
            self.api.call("UpdateCUDAProviderOptionsWithValue", cuda, b"user_compute_stream", self.stream)
            self.api.call("SessionOptionsAppendExecutionProvider_CUDA_V2", options, cuda)
        return options

    def open_model(self) -> None:
        path, begun = os.fsencode(self.trial.model_file), time.perf_counter()
        try:
            self.session = self.api.create("CreateSession", self.environment, path, self.session_options())
        except RuntimeError as error:
            if not self.graphed or "graph capture" not in str(error).lower():
                raise
            self.graphed = False  # it refuses a model that leaves work to the CPU
            self.refusal_ms = (time.perf_counter() - begun) * 1000
            self.open_model()

    def load(self) -> Figures:
        figures = super().load()
        return {**figures, "load_ms": figures["load_ms"] - self.refusal_ms, "graphed": self.graphed}

    def allocate(self, like: NDArray[Any]) -> Buffer:
        size = max(like.nbytes, 1)
        if self.on_gpu:
            return Buffer(driver.allocate(size), like.shape, like.dtype, size)
        self.host_memory.append(np.empty(size, np.uint8))
        return Buffer(self.host_memory[-1].ctypes.data, like.shape, like.dtype, size)

    def write(self, buffer: Buffer, values: NDArray[Any]) -> None:
        (driver.copy if self.on_gpu else ctypes.memmove)(buffer.address, values.ctypes.data, values.nbytes)

    def read(self, buffer: Buffer) -> NDArray[Any]:
        values = np.empty(buffer.shape, buffer.dtype)
        (driver.copy if self.on_gpu else ctypes.memmove)(values.ctypes.data, buffer.address, values.nbytes)
        return values

    def value(self, buffer: Buffer) -> c_void_p:
        rank = len(buffer.shape)
        memory = self.memory, c_void_p(buffer.address), c_size_t(buffer.capacity)
        shape = (c_int64 * rank)(*buffer.shape), c_size_t(rank)
        return self.api.create("CreateTensorWithDataAsOrtValue", *memory, *shape, ELEMENT_TYPES[buffer.dtype.name])

    def bind(self, inputs: Buffers, outputs: Buffers, *, usual: bool = False) -> Run:
        """Only the usual shape gets a graph, so that no first run pays for a capture."""
        binding, options = self.api.create("CreateIoBinding", self.session), self.api.create("CreateRunOptions")
        for function, buffers in (("BindInput", inputs), ("BindOutput", outputs)):
            for name, buffer in buffers.items():
                self.api.call(function, binding, name.encode(), self.value(buffer))
        self.api.call("AddRunConfigEntry", options, b"disable_synchronize_execution_providers", b"1")
        if self.graphed:
            self.api.call("AddRunConfigEntry", options, b"gpu_graph_id", b"1" if usual else b"-1")

        def run() -> None:
            self.api.call("RunWithBinding", self.session, options, binding)
            if self.on_gpu:
                driver.call("cuStreamSynchronize", self.stream)

        return run

    def bind_decoding(self, steps: list[Buffers], logits: Buffers) -> Run:
        """Two caches take turns as the past and the present."""
        feedback = self.subject.form.feedback
        empty = self.subject.whole_text(self.trial.precision)[next(iter(feedback.values()))]
        batch, heads, _, head_size = empty.shape
        longest = np.empty((batch, heads, len(steps), head_size), empty.dtype)
        caches = [[self.allocate(longest) for _ in feedback] for _ in range(2)]

        def cache(length: int) -> list[Buffer]:
            return [replace(each, shape=(batch, heads, length, head_size)) for each in caches[length % 2]]

        runs = [
            self.bind(
                inputs | dict(zip(feedback.values(), cache(step), strict=True)),
                logits | dict(zip(feedback, cache(step + 1), strict=True)),
            )
            for step, inputs in enumerate(steps)
        ]

        def decode() -> None:
            for run in runs:
                run()

        return decode
