"""Between NumPy's arrays and the library's bytes and values."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from indwell import _core

TENSOR, SEQUENCE, MAP, OPTIONAL = range(4)
OWN_TYPE, FLOAT32, STRING = 0, 1, 8

# ONNX's number: the NumPy type, and DLPack's code for it.
_TYPES: dict[int, tuple[Any, int | None]] = {
    FLOAT32: (np.float32, 2),
    2: (np.uint8, 1),
    3: (np.int8, 0),
    4: (np.uint16, 1),
    5: (np.int16, 0),
    6: (np.int32, 0),
    7: (np.int64, 0),
    STRING: (object, None),
    9: (np.bool_, 6),
    10: (np.float16, 2),
    11: (np.float64, 2),
    12: (np.uint32, 1),
    13: (np.uint64, 1),
    14: (np.complex64, 5),
    15: (np.complex128, 5),
    16: (ml_dtypes.bfloat16, 4),
    17: (ml_dtypes.float8_e4m3fn, 10),
    18: (ml_dtypes.float8_e4m3fnuz, 11),
    19: (ml_dtypes.float8_e5m2, 12),
    20: (ml_dtypes.float8_e5m2fnuz, 13),
    21: (ml_dtypes.uint4, None),
    22: (ml_dtypes.int4, None),
    23: (ml_dtypes.float4_e2m1fn, None),
    24: (ml_dtypes.float8_e8m0fnu, 14),
    25: (ml_dtypes.uint2, None),
    26: (ml_dtypes.int2, None),
}
DTYPES = {number: np.dtype(dtype) for number, (dtype, _) in _TYPES.items()}
DLPACK_CODES = {number: code for number, (_, code) in _TYPES.items() if code is not None}
FROM_DLPACK = {(code, DTYPES[number].itemsize * 8): number for number, code in DLPACK_CODES.items()}
# NumPy gives each of these elements a byte. ONNX packs them, lowest bits first.
PACKED_BITS = {21: 4, 22: 4, 23: 4, 25: 2, 26: 2}
_NUMBERS = {dtype: number for number, dtype in DTYPES.items()}


def type_number(dtype: np.dtype[Any]) -> int:
    if dtype in _NUMBERS:
        return _NUMBERS[dtype]
    if dtype.kind in "SUT":
        return STRING
    if dtype.newbyteorder("=") not in _NUMBERS:
        raise TypeError(f"ONNX has no element type {dtype}")
    return _NUMBERS[dtype.newbyteorder("=")]


def byte_size(number: int, shape: Sequence[int]) -> int:
    return (math.prod(shape) * PACKED_BITS.get(number, DTYPES[number].itemsize * 8) + 7) // 8


def to_bytes(array: NDArray[Any], number: int) -> NDArray[np.uint8]:
    """A view if the array is laid out as ONNX's tensors are, else a copy."""
    data: NDArray[np.uint8] = np.ascontiguousarray(array, DTYPES[number]).reshape(-1).view(np.uint8)
    if bits := PACKED_BITS.get(number):
        data = np.packbits(np.unpackbits(data[:, None], axis=1, count=bits, bitorder="little"), bitorder="little")
    return data


def from_bytes(data: NDArray[np.uint8], number: int, shape: Sequence[int]) -> NDArray[Any]:
    if bits := PACKED_BITS.get(number):
        each = np.unpackbits(data, count=math.prod(shape) * bits, bitorder="little").reshape(-1, bits)
        data = np.packbits(each, axis=1, bitorder="little")
    return np.reshape(data.view(DTYPES[number]), shape)


def _encode(item: object) -> bytes:
    if isinstance(item, bytes):
        return bytes(item)
    if not isinstance(item, str):
        raise TypeError(f"an array of objects must hold strings, not {type(item).__name__}")
    return item.encode(errors="surrogateescape")


def as_array(given: Any, number: int) -> NDArray[Any]:
    """Python's own numbers and lists take the model's type, unless that would drop a fraction. Arrays keep theirs."""
    if isinstance(given, np.ndarray | np.generic):
        return np.asarray(given)
    if hasattr(given, "__dlpack__"):
        return np.from_dlpack(given)
    if number == STRING:
        return np.array(given, object)
    array = np.asarray(given)
    keeps_own = array.size > 0 and (
        array.dtype.kind not in "biuf" or (array.dtype.kind == "f" and DTYPES.get(number, array.dtype).kind in "biu")
    )
    return array if keeps_own else np.array(given, DTYPES.get(number))


def to_value(given: Any, kind: int, number: int) -> _core.Value:
    if given is None:
        return _core.Value.none()
    if isinstance(given, Mapping):
        return _core.Value.map(
            to_value(list(given), TENSOR, _key_type(given)), to_value(list(given.values()), TENSOR, number)
        )
    if isinstance(given, list | tuple) and kind in (SEQUENCE, OPTIONAL):
        return _core.Value.sequence([to_value(item, TENSOR, number) for item in given])
    array = as_array(given, number)
    number = type_number(array.dtype)
    if number == STRING:
        return _core.Value.strings([_encode(item) for item in array.flat], array.shape)
    return _core.Value.tensor(to_bytes(array, number), number, array.shape)


def _key_type(mapping: Mapping[Any, Any]) -> int:
    return STRING if any(isinstance(key, str | bytes) for key in mapping) else type_number(np.dtype(np.int64))


def from_value(value: _core.Value) -> Any:
    kind = value.kind()
    if kind == OPTIONAL:
        return None
    if kind == SEQUENCE:
        return [from_value(item) for item in value.items()]
    if kind == MAP:
        keys, values = (from_value(item).tolist() for item in value.items())
        return dict(zip(keys, values, strict=True))
    if value.type() == STRING:
        return np.array([text.decode(errors="surrogateescape") for text in value.texts()], object).reshape(
            value.shape()
        )
    return from_bytes(np.frombuffer(value.data(), np.uint8), value.type(), value.shape())
