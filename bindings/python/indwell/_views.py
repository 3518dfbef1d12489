"""Arrays of any library, as an address and strides."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from indwell import _arrays, _core


def _dense_strides(shape: Sequence[int], dtype: np.dtype[Any]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) * dtype.itemsize for axis in range(len(shape)))


@dataclass(frozen=True)
class View:
    """Strides are in bytes. `owner` keeps the memory alive."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    address: int
    owner: Any

    @staticmethod
    def of_array(array: NDArray[Any]) -> "View":
        return View(array.dtype, array.shape, array.strides, array.__array_interface__["data"][0], array)

    @staticmethod
    def of_tensor(tensor: _core.Tensor) -> "View":
        dtype, shape = _arrays.DTYPES[tensor.type()], tuple(tensor.shape())
        return View(dtype, shape, _dense_strides(shape, dtype), tensor.address(), tensor)

    @staticmethod
    def of_dlpack(name: str, capsule: object) -> "View":
        imported = _core.Imported(capsule)
        if imported.element() not in _arrays.FROM_DLPACK:
            raise TypeError(f"'{name}' has an element type that ONNX lacks")
        dtype = _arrays.DTYPES[_arrays.FROM_DLPACK[imported.element()]]
        address, shape, _ = imported.place()
        return View(dtype, tuple(shape), tuple(each * dtype.itemsize for each in imported.strides()), address, imported)

    @staticmethod
    def of_cuda_interface(name: str, interface: Mapping[str, Any], owner: object, written: bool) -> "View":
        dtype, shape = np.dtype(interface["typestr"]), tuple(interface["shape"])
        address, read_only = interface["data"]
        if interface.get("mask") is not None or not dtype.isnative:
            raise TypeError(f"'{name}' is masked, or has its bytes in another order than the GPU's")
        if written and read_only:
            raise ValueError(f"output '{name}' is read-only")
        return View(dtype, shape, tuple(interface.get("strides") or _dense_strides(shape, dtype)), address, owner)

    def is_dense(self, first_axis: int = 0) -> bool:
        axes = list(zip(self.shape, self.strides, _dense_strides(self.shape, self.dtype), strict=True))[first_axis:]
        return 0 in self.shape or all(size == 1 or stride == dense for size, stride, dense in axes)

    def item(self, index: int) -> "View":
        return replace(
            self, shape=self.shape[1:], strides=self.strides[1:], address=self.address + index * self.strides[0]
        )

    def as_plane(self, pitch: int) -> _core.Plane:
        if isinstance(self.owner, _core.Tensor):
            return _core.Plane.of_tensor(self.owner, pitch, self.address - self.owner.address())
        return _core.Plane.at(not isinstance(self.owner, np.ndarray), self.address, pitch)
