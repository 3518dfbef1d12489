"""Protobuf's wire format: enough to read and edit a model without the `onnx` package."""

from collections.abc import Callable, Iterator

Bytes = bytes | memoryview
_VARINT, _FIXED64, _SIZED, _FIXED32 = 0, 1, 2, 5


def _read_varint(data: memoryview, at: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        if at >= len(data):
            break
        value |= (data[at] & 0x7F) << shift
        at += 1
        if data[at - 1] < 0x80:
            return value, at
    raise ValueError("the protobuf is damaged")


def _fields(data: memoryview) -> Iterator[tuple[int, int, int, int]]:
    """Each field's number, and where it starts, where its contents start, and where it ends."""
    end = 0
    while (start := end) < len(data):
        tag, inside = _read_varint(data, start)
        if tag & 7 == _SIZED:
            size, inside = _read_varint(data, inside)
            end = inside + size
        elif tag & 7 == _VARINT:
            end = _read_varint(data, inside)[1]
        else:
            end = inside + {_FIXED64: 8, _FIXED32: 4}.get(tag & 7, len(data) + 1)
        if end > len(data):
            raise ValueError("the protobuf is damaged")
        yield tag >> 3, start, inside, end


class Message:
    """A view of one message's fields, by number. It copies nothing."""

    def __init__(self, data: Bytes = b"") -> None:
        self.data = memoryview(data)
        self._spans: dict[int, list[tuple[int, int]]] = {}
        for number, _, inside, end in _fields(self.data):
            self._spans.setdefault(number, []).append((inside, end))

    def __contains__(self, number: int) -> bool:
        return number in self._spans

    def each(self, number: int) -> Iterator["Message"]:
        return (Message(self.data[inside:end]) for inside, end in self._spans.get(number, ()))

    def child(self, number: int) -> "Message":
        return Message(self._last(number))

    def text(self, number: int) -> str:
        return str(self._last(number), errors="replace")

    def integers(self, number: int) -> list[int]:
        """Whether they are packed or not."""
        values = []
        for at, end in self._spans.get(number, ()):
            while at < end:
                value, at = _read_varint(self.data, at)
                values.append(value - (value >> 63 << 64))
        return values

    def integer(self, number: int) -> int:
        return ([0, *self.integers(number)])[-1]

    def without(self, *numbers: int) -> bytes:
        return b"".join(self.data[start:end] for number, start, _, end in _fields(self.data) if number not in numbers)

    def edited(self, number: int, edit: Callable[["Message"], Bytes | None]) -> bytes:
        """The message, with each child of that number replaced, or left out where `edit` gives None."""
        parts: list[Bytes] = []
        for found, start, inside, end in _fields(self.data):
            if found != number:
                parts.append(self.data[start:end])
            elif (child := edit(Message(self.data[inside:end]))) is not None:
                parts += [_varint(number << 3 | _SIZED), _varint(len(child)), child]
        return b"".join(parts)

    def _last(self, number: int) -> memoryview:
        inside, end = self._spans.get(number, [(0, 0)])[-1]
        return self.data[inside:end]


def _varint(value: int) -> bytes:
    value &= 2**64 - 1
    groups = [value >> shift & 0x7F for shift in range(0, max(value.bit_length(), 1), 7)]
    return bytes([*(group | 0x80 for group in groups[:-1]), groups[-1]])


def integer_field(number: int, value: int) -> bytes:
    return _varint(number << 3 | _VARINT) + _varint(value)


def bytes_field(number: int, data: Bytes) -> bytes:
    return _varint(number << 3 | _SIZED) + _varint(len(data)) + data


def fixed32_field(number: int, data: bytes) -> bytes:
    return _varint(number << 3 | _FIXED32) + data
