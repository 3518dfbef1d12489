"""An image-to-image model over a frame of any size."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from indwell import _arrays, _core
from indwell._binding import Operation, checked_name, choice
from indwell._frames import Layout, arrays_of, native_image
from indwell._images import ImageOptions, _count, _native_options
from indwell._session import Session


@dataclass(frozen=True)
class TilerInfo:
    """What a tiler chose. Lengths are in the source's pixels, but for the output's."""

    output_width: int
    output_height: int
    output_channels: int
    output_dtype: np.dtype[Any]
    tile_width: int
    tile_height: int
    columns: int
    rows: int
    overlap: int
    blend: int
    multiple: int
    #: The bytes that a run takes, beside the weights and the frames.
    memory: int


class Tiler:
    """Runs a model with one input over frames of one size, in tiles that fit in the device's budget, or in `memory`.

    The result equals that of a whole run, within rounding, when `overlap` covers how far the model sees. `tile` is the
    largest width and height, in place of `memory`. Zero means the default. Making one tries the model, and blocks.
    """

    def __init__(
        self,
        session: Session,
        width: int,
        height: int,
        *,
        memory: int = 0,
        tile: int | Sequence[int] = 0,
        overlap: int = 0,
        blend: int = 0,
        multiple: int = 0,
        layout: Layout = "nchw",
        output: str | None = None,
        stream: Any = None,
    ) -> None:
        if not 0 <= operator.index(memory) < 2**64:
            raise ValueError(f"memory cannot be {memory}")
        if np.shape(tile) not in ((), (2,)):
            raise ValueError("tile must be one number, or (width, height)")
        options = _core.TilerOptions()
        options.memory, options.layout = operator.index(memory), choice("layout", layout, Layout)
        options.tile_width, options.tile_height = (_count("tile", side) for side in np.resize(tile, 2))
        options.overlap, options.blend = _count("overlap", overlap), _count("blend", blend)
        options.multiple, options.output = _count("multiple", multiple), "" if output is None else checked_name(output)
        self.session = session
        queue = Operation(session.device, stream, []).queue
        self._handle = _core.Tiler.create(
            session._handle, queue, _count("width", width), _count("height", height), options
        )

    @property
    def info(self) -> TilerInfo:
        width, height, channels, number, *rest = self._handle.info()
        return TilerInfo(width, height, channels, _arrays.DTYPES[number], *rest)

    def run(self, pixels: Any, output: Any = None, *, stream: Any = None) -> Any:
        """A batch as the model would take it whole. Returns `output`, or else an array or `Tensor` as a run does."""
        call = Operation(self.session.device, stream, [pixels, output])
        source = call.source("pixels", pixels)
        if output is None:
            return call.results([self._handle.run(call.queue, source)])[0]
        self._handle.run_into(call.queue, source, call.target("output", output))
        call.finish([output])
        return output

    def run_image(
        self,
        source: Any,
        target: Any,
        options: ImageOptions | None = None,
        target_options: ImageOptions | None = None,
        *,
        stream: Any = None,
    ) -> None:
        """From pixels to pixels. Unless it has options of its own, the target undoes the source's."""
        call = Operation(self.session.device, stream, arrays_of(source, target))
        given, made = native_image(call, "source", source), native_image(call, "target", target, written=True)
        reading, writing = _native_options(options), _native_options(target_options or options)
        self._handle.run_image(call.queue, given, made, reading, writing)
        call.finish(arrays_of(target))
