"""Reductions, which shrink a model's output on the device. Their results are of the kind that a run's would be."""

import operator
from typing import Any, NamedTuple

from indwell import _core
from indwell._binding import Operation
from indwell._device import Device


class Ranking(NamedTuple):
    """int32 indices, and float32 values."""

    indices: Any
    values: Any


def argmax(device: Device, scores: Any, axis: int = -1, *, stream: Any = None) -> Ranking:
    """The greatest along the axis, which the results lack. Of equal values the first wins."""
    call = Operation(device, stream, [scores])
    return Ranking(*call.results(_core.argmax(call.queue, call.source("scores", scores), axis)))


def top_k(device: Device, scores: Any, k: int, axis: int = -1, *, softmax: bool = False, stream: Any = None) -> Ranking:
    """The `k` greatest along the axis, in order. With `softmax` the values are probabilities."""
    if not 1 <= operator.index(k) < 2**32:
        raise ValueError(f"k is {k}, and must be from 1 to the length of the axis")
    call = Operation(device, stream, [scores])
    return Ranking(*call.results(_core.top_k(call.queue, call.source("scores", scores), k, axis, bool(softmax))))


def threshold(device: Device, scores: Any, level: float, *, stream: Any = None) -> Any:
    """A uint8 mask: 255 where the score is greater than `level`, else 0."""
    call = Operation(device, stream, [scores])
    return call.results([_core.threshold(call.queue, call.source("scores", scores), float(level))])[0]
