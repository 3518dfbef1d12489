"""Tensors in a device's own memory."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from indwell import _arrays, _core
from indwell._device import Device, Stream, current_stream, native_stream

DLPACK_CPU, DLPACK_CUDA = 1, 2
NO_SYNCHRONIZATION, LEGACY_STREAM = -1, 1


class _Loan:
    """Lives as long as another library's view of a tensor. The memory is reused only after that library's work."""

    def __init__(self, handle: _core.Tensor, stream: Stream | None) -> None:
        self.handle = handle
        self.stream = stream

    def __del__(self) -> None:
        if self.stream:
            self.handle.record_use(self.stream._handle)


class Tensor:
    """Memory of a device. `torch.from_dlpack` and `cupy.from_dlpack` take it with no copy, in stream order."""

    def __init__(self, device: Device, handle: _core.Tensor, ready: _core.Event | None = None) -> None:
        self.device = device
        self.shape = tuple(handle.shape())
        self.dtype = _arrays.DTYPES[handle.type()]
        self._handle = handle
        self._ready = ready

    @staticmethod
    def empty(device: Device, shape: Sequence[int], dtype: DTypeLike = np.float32) -> "Tensor":
        number = _arrays.type_number(np.dtype(dtype))
        if number == _arrays.STRING:
            raise TypeError("strings cannot be kept in a device's memory")
        if any(size < 0 for size in shape):
            raise ValueError(f"the shape {tuple(shape)} has a negative dimension")
        return Tensor(device, _core.Tensor.allocate(device._handle, _arrays.byte_size(number, shape), number, shape))

    @staticmethod
    def from_numpy(device: Device, array: NDArray[Any]) -> "Tensor":
        tensor = Tensor.empty(device, array.shape, array.dtype)
        tensor._handle.write(_arrays.to_bytes(array, tensor._handle.type()))
        return tensor

    def __repr__(self) -> str:
        return f"Tensor({self.device.name}, {self.dtype}, {self.shape})"

    def data_ptr(self) -> int:
        return self._handle.address()

    def numpy(self) -> NDArray[Any]:
        """A copy. Blocks until the tensor is written."""
        data = np.empty(self._handle.size_bytes(), np.uint8)
        self._handle.read(data)
        return _arrays.from_bytes(data, self._handle.type(), self.shape)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("reading a Tensor makes a copy")
        return np.asarray(self.numpy(), dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return (DLPACK_CUDA, self.device.index) if self.device.is_gpu else (DLPACK_CPU, 0)

    def __dlpack__(self, *, stream: int | None = None, **options: Any) -> object:
        if self._handle.type() not in _arrays.DLPACK_CODES:
            raise BufferError(f"{self.dtype} cannot pass through DLPack")
        consumer = None
        if self.device.is_gpu and stream != NO_SYNCHRONIZATION:
            consumer = self._order_before(stream or LEGACY_STREAM)
        code = _arrays.DLPACK_CODES[self._handle.type()]
        return self._handle.export(code, *self.__dlpack_device__(), _Loan(self._handle, consumer)).__dlpack__(**options)

    def _order_before(self, native: int) -> Stream | None:
        """Make that stream wait for the tensor. Returns the stream if it can be kept alive."""
        candidates = [LEGACY_STREAM, *(current_stream(library, self.device.index) for library in ("torch", "cupy"))]
        owner = next((each for each in candidates if each is not None and native_stream(each) == native), None)
        stream = self.device.wrap_stream(native if owner is None else owner)
        if self._ready:
            stream.wait(self._ready)
        return None if owner is None else stream
