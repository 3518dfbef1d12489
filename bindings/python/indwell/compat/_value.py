"""OrtValue: a tensor in host or GPU memory, or a sequence, a map or nothing."""

import operator
from collections.abc import Iterable, Sequence
from types import SimpleNamespace
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from indwell import _arrays, _core
from indwell._device import Device
from indwell._errors import Error
from indwell._tensor import DLPACK_CPU, Tensor
from indwell.compat import _absent
from indwell.compat._errors import InvalidArgument, translated
from indwell.compat._model import tensor_type_name
from indwell.compat._places import OrtMemoryInfo, gpu_of

#: ONNX's number for a type, or anything that NumPy takes for one.
ElementType = int | DTypeLike


def _element_number(element_type: ElementType) -> int:
    if not isinstance(element_type, int):
        return _arrays.type_number(np.dtype(element_type))
    if element_type not in _arrays.DTYPES:
        raise InvalidArgument(f"ONNX has no element type {element_type}")
    return element_type


def _checked_shape(shape: Iterable[int]) -> tuple[int, ...]:
    sizes = tuple(map(operator.index, shape))
    if sizes and min(sizes) < 0:
        raise InvalidArgument(f"the shape {list(sizes)} has a negative dimension")
    return sizes


def view_of(gpu: Device | None, address: int, element_type: ElementType, shape: Iterable[int], owner: object) -> Any:
    """The caller's memory as a `Tensor`, or on the host as an array."""
    number, sizes = _element_number(element_type), _checked_shape(shape)
    if number == _arrays.STRING or (number in _arrays.PACKED_BITS and not gpu):
        raise InvalidArgument(f"{tensor_type_name(number)} cannot be given by its address. Bind an array")
    size = _arrays.byte_size(number, sizes)
    if size and address <= 0:
        raise InvalidArgument(f"the pointer is null, but {size} bytes are said to be there")
    if gpu:
        try:
            return Tensor(gpu, _core.borrow(gpu._handle, address, size, number, sizes, owner))
        except Error as error:
            raise translated(error) from None
    if not size:
        return np.empty(sizes, _arrays.DTYPES[number])
    interface = {"version": 3, "data": (address, False), "shape": (size,), "typestr": "|u1"}
    return _arrays.from_bytes(np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner)), number, sizes)


def _type_name(held: Any) -> str:
    if isinstance(held, list):
        return f"seq({_type_name(held[0]) if held else 'undefined'})"
    if isinstance(held, dict):
        keys, values = next(iter(held.items()), (0, 0.0))
        names = {str: "string", int: "int64", float: "float"}
        return f"map({names[type(keys)]},tensor({names[type(values)]}))"
    return tensor_type_name(0 if held is None else _arrays.type_number(held.dtype))


class OrtValue:
    """Make one with the class's methods."""

    __slots__ = ("__weakref__", "_held")

    def __init__(self, ortvalue: Any, numpy_obj: object = None) -> None:
        self._held: Any = ortvalue._held if isinstance(ortvalue, OrtValue) else ortvalue

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: NDArray[Any], /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> Self:
        """On the CPU it shares the array's memory, if that is contiguous."""
        if not isinstance(numpy_obj, np.ndarray):
            raise TypeError(f"an OrtValue is made from a NumPy array, not from {type(numpy_obj).__name__}")
        _arrays.type_number(numpy_obj.dtype)  # refuses what ONNX lacks
        return cls(np.asarray(numpy_obj, order="C"))._on(gpu_of(device_type, device_id))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: NDArray[Any], /, onnx_element_type: int) -> Self:
        """The array's bits, as elements of that type."""
        number = _element_number(onnx_element_type)
        dtype, dense = _arrays.DTYPES[number], np.asarray(data, order="C")
        if number in _arrays.PACKED_BITS and dense.dtype != dtype:
            return cls(_arrays.from_bytes(dense.reshape(-1).view(np.uint8), number, dense.shape))
        if dense.itemsize != dtype.itemsize:
            raise InvalidArgument(f"elements of {dense.dtype} and of {dtype} differ in size")
        return cls(dense.view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: ElementType,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
        memory_info: OrtMemoryInfo | None = None,
    ) -> Self:
        if memory_info:
            device_type, device_id = memory_info._device_type, memory_info.device_id
        dtype, sizes = _arrays.DTYPES[_element_number(element_type)], _checked_shape(shape)
        gpu = gpu_of(device_type, device_id)
        return cls(Tensor.empty(gpu, sizes, dtype) if gpu else np.zeros(sizes, dtype))

    @classmethod
    def from_dlpack(cls, data: Any, is_bool_tensor: bool = False, /) -> Self:
        """Shares the memory of a tensor or a capsule."""
        imported = _core.Imported(data.__dlpack__() if hasattr(data, "__dlpack__") else data)
        if not imported.is_dense():
            raise InvalidArgument("the tensor is not contiguous: call .contiguous() or ascontiguousarray first")
        if imported.element() not in _arrays.FROM_DLPACK:
            raise InvalidArgument("the tensor has an element type that ONNX lacks")
        number = _arrays.FROM_DLPACK[imported.element()]
        if is_bool_tensor and _arrays.DTYPES[number].itemsize == 1:
            number = _element_number(np.bool_)
        address, shape, gpu_index = imported.place()
        gpu = None if gpu_index is None else gpu_of("cuda", gpu_index)
        return cls(view_of(gpu, address, number, shape, imported))

    @classmethod
    def ort_value_from_sparse_tensor(cls, sparse_tensor: object) -> NoReturn:
        _absent.refuse("ort_value_from_sparse_tensor", _absent.DENSE_TENSORS)

    def as_sparse_tensor(self) -> NoReturn:
        _absent.refuse("as_sparse_tensor", "Use numpy()")

    def has_value(self) -> bool:
        return self._held is not None

    def is_tensor(self) -> bool:
        return isinstance(self._held, np.ndarray | Tensor)

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._held, list) and not any(isinstance(item, dict) for item in self._held)

    def is_sparse_tensor(self) -> bool:
        return False

    def device_name(self) -> str:
        return "cuda" if self._gpu else "cpu"

    def data_type(self) -> str:
        return _type_name(self._held)

    def element_type(self) -> int:
        return _arrays.type_number(self._tensor.dtype)

    def shape(self) -> list[int]:
        return list(self._tensor.shape)

    def tensor_size_in_bytes(self) -> int:
        return _arrays.byte_size(self.element_type(), self.shape())

    def data_ptr(self) -> int:
        tensor = self._tensor
        return tensor.data_ptr() if isinstance(tensor, Tensor) else int(tensor.ctypes.data)

    def numpy(self) -> NDArray[Any]:
        """On the CPU the memory itself, and from a GPU a copy."""
        tensor = self._tensor
        return tensor.numpy() if isinstance(tensor, Tensor) else tensor.view()

    def update_inplace(self, data: "NDArray[Any] | OrtValue") -> None:
        """Overwrite the contents, at the same address."""
        source, target = data._tensor if isinstance(data, OrtValue) else data, self._tensor
        if not isinstance(source, np.ndarray | Tensor):
            raise TypeError(f"an OrtValue is filled from a NumPy array or an OrtValue, not {type(source).__name__}")
        if source.dtype != target.dtype or np.prod(source.shape) != np.prod(target.shape):
            raise InvalidArgument(
                f"{source.dtype} {list(source.shape)} cannot fill a value of {target.dtype} {list(target.shape)}"
            )
        if isinstance(target, np.ndarray):
            np.copyto(target, np.reshape(np.asarray(source), target.shape))
        elif isinstance(source, Tensor) and source.device.name == target.device.name:
            _core.copy(target._handle, source._handle)
        else:
            target._handle.write(_arrays.to_bytes(np.asarray(source), self.element_type()))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._tensor, dtype) if copy else np.asarray(self._tensor, dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self._tensor.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._held.__dlpack_device__() if self._gpu else (DLPACK_CPU, 0)

    def to_dlpack(self) -> Any:
        return self.__dlpack__()

    @property
    def _ortvalue(self) -> Self:
        """Programs reach through this for `to_dlpack`."""
        return self

    def _get_c_value(self) -> Self:
        return self

    @property
    def _gpu(self) -> Device | None:
        return self._held.device if isinstance(self._held, Tensor) and self._held.device.is_gpu else None

    @property
    def _tensor(self) -> NDArray[Any] | Tensor:
        if not isinstance(self._held, np.ndarray | Tensor):
            raise InvalidArgument(
                f"the OrtValue holds {self.data_type() if self.has_value() else 'nothing'}, not a tensor"
            )
        return self._held

    def _on(self, gpu: Device | None) -> Self:
        """The value in that GPU's memory, or for None in the host's. Only tensors move."""
        if isinstance(self._held, Tensor) and gpu and self._held.device.name == gpu.name:
            return self
        if not self.is_tensor() or (isinstance(self._held, np.ndarray) and not gpu):
            return self
        return type(self)(Tensor.from_numpy(gpu, self.numpy()) if gpu else self.numpy())


class OrtValueVector(list[OrtValue]):
    def push_back(self, value: Any, is_bool_tensor: bool = False) -> None:
        self.append(value if isinstance(value, OrtValue) else OrtValue.from_dlpack(value, is_bool_tensor))

    def reserve(self, count: int) -> None:
        """A list grows by itself."""

    def element_type_at(self, index: int) -> int:
        return self[index].element_type()

    def dlpack_at(self, index: int) -> Any:
        return self[index].to_dlpack()

    def to_dlpacks(self, to_tensor: Any = None) -> list[Any]:
        return [to_tensor(value.to_dlpack()) if to_tensor else value.to_dlpack() for value in self]


def copy_tensors(src: Sequence[OrtValue], dst: Sequence[OrtValue], stream: object = None) -> None:
    for source, target in zip(src, dst, strict=True):
        target.update_inplace(source)
