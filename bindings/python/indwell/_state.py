"""Outputs that feed inputs of the next run."""

import operator
from collections.abc import Iterable
from typing import Any

from indwell import _core
from indwell._binding import Binding, checked_name
from indwell._device import Device


def _names(inputs: str | Iterable[str] | None) -> list[str]:
    if inputs is None:
        return []
    names = [checked_name(name) for name in ([inputs] if isinstance(inputs, str) else inputs)]
    if not names:
        raise ValueError("no input is named. For all of them, leave `inputs` out")
    return names


class State(_core.State):
    """Made by `Session.create_state`. Given a stream, its methods only queue their work, and otherwise they block."""

    def __init__(self, handle: _core.State, device: Device) -> None:
        super().__init__(handle)
        self._device = device

    def read(self, name: str, *, stream: Any = None) -> Any:
        """A copy of what the next run would give that input: a NumPy array, or with a stream, a `Tensor`."""
        binding = Binding(self._device, stream, [])
        return binding.result(self._read(self._queue(stream), checked_name(name)), binding.finish([]))

    def copy(self, *, stream: Any = None) -> "State":
        """A state that goes on from the same values, on its own."""
        return State(self._copy(self._queue(stream)), self._device)

    def truncate(
        self, axis: int, length: int, inputs: str | Iterable[str] | None = None, *, stream: Any = None
    ) -> None:
        """Keep the first `length` places along an axis of these inputs, or of all."""
        self._truncate(self._queue(stream), axis, operator.index(length), _names(inputs))

    def reorder(
        self, axis: int, indices: Iterable[int], inputs: str | Iterable[str] | None = None, *, stream: Any = None
    ) -> None:
        """Keep the places at `indices`, in that order, as a beam search does. They may repeat."""
        self._reorder(self._queue(stream), axis, [operator.index(each) for each in indices], _names(inputs))

    def _queue(self, stream: Any) -> _core.Stream | None:
        return None if stream is None else self._device.wrap_stream(stream)._handle
