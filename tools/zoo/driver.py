"""The little that the benchmark needs of NVIDIA's driver."""

import ctypes
import functools
import time
from typing import Any

NON_BLOCKING_STREAM = 1


@functools.cache
def library() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def call(name: str, *arguments: Any) -> None:
    if status := getattr(library(), name)(*arguments):
        raise RuntimeError(f"{name}: CUDA error {status}")


def open_context() -> None:
    context = ctypes.c_void_p()
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    call("cuCtxSetCurrent", context)


def card_name() -> str:
    name = ctypes.create_string_buffer(256)
    call("cuDeviceGetName", name, len(name), 0)
    return name.value.decode()


def free_mib() -> float:
    """Of the whole card."""
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    call("cuMemGetInfo_v2", ctypes.byref(free), ctypes.byref(total))
    return free.value / 2**20


def settled_free_mib() -> float:
    """The driver may go on freeing for a moment after a process is gone."""
    last = 0.0
    while (now := free_mib()) > last:
        last = now
        time.sleep(0.02)
    return now


def create_stream() -> ctypes.c_void_p:
    stream = ctypes.c_void_p()
    call("cuStreamCreate", ctypes.byref(stream), NON_BLOCKING_STREAM)
    return stream


def allocate(size: int) -> int:
    address = ctypes.c_uint64()
    call("cuMemAlloc_v2", ctypes.byref(address), ctypes.c_size_t(size))
    return address.value


def copy(target: int, source: int, size: int) -> None:
    """Between the host and the card, either way. Done when it returns."""
    if size:
        call("cuMemcpy", ctypes.c_uint64(target), ctypes.c_uint64(source), ctypes.c_size_t(size))
        call("cuStreamSynchronize", None)
