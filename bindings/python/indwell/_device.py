"""Devices and streams."""

import functools
import json
import sys
from collections import deque
from threading import Lock
from typing import Any

from indwell import _core
from indwell._libraries import use_installed_packages


class Stream:
    """An ordered queue of work. Get one from `Device.create_stream` or `Device.wrap_stream`."""

    def __init__(self, handle: _core.Stream, device_name: str, owner: object = None) -> None:
        self._handle = handle
        self._device_name = device_name
        self._owner = owner  # another library's stream object, which must outlive our use of it
        self.cuda_stream = handle.native()

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.cuda_stream

    def synchronize(self) -> None:
        self._handle.synchronize()

    def record(self) -> _core.Event:
        """An event that is done once the work queued so far is."""
        return self._handle.record()

    def wait(self, event: _core.Event) -> None:
        """Later work on this stream follows the event. Does not block."""
        self._handle.wait(event)


def native_stream(stream: Any) -> int:
    if isinstance(stream, int):
        return stream
    for attribute in ("cuda_stream", "ptr"):  # PyTorch, CuPy
        if hasattr(stream, attribute):
            return int(getattr(stream, attribute))
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    raise TypeError(f"{type(stream).__name__} is no CUDA stream")


def current_stream(library: str, index: int) -> Any:
    """The stream that PyTorch or CuPy queues its work on, or None for any other library."""
    module = sys.modules.get(library)
    if module and library == "torch" and module.cuda.is_initialized():
        return module.cuda.current_stream(index)
    if module and library == "cupy":
        return module.cuda.get_current_stream(index)
    return None


class Device:
    """The CPU or a GPU: "auto", "cpu", "cuda" or "cuda:N". Its sessions share scratch memory, and a budget in bytes."""

    def __init__(self, name: str = "auto", *, budget: int = 0) -> None:
        use_installed_packages()
        self._handle = _core.Device.open(name, budget)
        self.is_gpu = self._handle.is_gpu()
        self.index = self._handle.index()
        self.name = f"cuda:{self.index}" if self.is_gpu else "cpu"
        #: Why "auto" chose the CPU, else "".
        self.fallback_reason = self._handle.fallback_reason()
        self._held: deque[tuple[_core.Event, object]] = deque()
        self._held_lock = Lock()

    def __repr__(self) -> str:
        return f"Device({self.name!r})"

    def __del__(self) -> None:
        for event, _ in getattr(self, "_held", ()):
            event.wait()

    def create_stream(self) -> Stream:
        return Stream(self._handle.create_stream(), self.name)

    def wrap_stream(self, stream: Any) -> Stream:
        """A stream of PyTorch, CuPy or cuda.core, or a cudaStream_t as an int."""
        if isinstance(stream, Stream):
            return stream
        return Stream(self._handle.wrap_stream(native_stream(stream)), self.name, stream)

    def set_budget(self, budget: int) -> None:
        """0 lifts the limit."""
        self._handle.set_budget(budget)

    def trim(self) -> None:
        """Give back idle memory, scratch and graphs."""
        self._let_go()
        self._handle.trim()

    def stats(self) -> dict[str, Any]:
        return dict(json.loads(self._handle.stats()))

    @functools.cached_property
    def _own_stream(self) -> Stream:
        return self.create_stream()

    def _hold(self, until: _core.Event, things: object) -> None:
        """Keep another library's memory alive while queued work uses it."""
        self._held.append((until, things))

    def _let_go(self) -> None:
        with self._held_lock:
            while self._held and self._held[0][0].done():
                self._held.popleft()


@functools.cache
def shared_device(name: str) -> Device:
    """The one device for all sessions that name it, so that they share memory."""
    if name == "cuda":
        return shared_device("cuda:0")
    return Device(name)
