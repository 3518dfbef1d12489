"""From arrays and textures to the library's description of a frame."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from indwell import _core
from indwell._binding import Operation, choice
from indwell._graphics import Texture
from indwell._views import View

# In the order of the C interface's numbers. Those of the formats begin at 1.
Pixels = Literal[
    "gray8", "rgb8", "bgr8", "rgba8", "bgra8", "rgba16f", "rgba32f",
    "nv12", "p010", "p016", "i420", "i422", "i444", "i010", "i210", "i410", "i416", "yuyv", "uyvy",
    "gray16", "gray16f", "gray32f", "rgb16", "rgb16f", "rgb32f", "bgr32f", "rgba16", "rgb10a2", "bgr10a2",
]  # fmt: skip
Yuv = Literal["bt601", "bt709", "bt601_full", "bt709_full", "bt2020", "bt2020_full"]
Siting = Literal["block", "left", "center", "top_left"]
Layout = Literal["nchw", "nhwc"]

# An array's element type and channels. Where several formats have the same, the first is assumed.
_ARRAYS: dict[Pixels, tuple[str, int]] = {
    "gray8": ("uint8", 1),
    "gray16": ("uint16", 1),
    "gray16f": ("float16", 1),
    "gray32f": ("float32", 1),
    "rgb8": ("uint8", 3),
    "bgr8": ("uint8", 3),
    "rgb16": ("uint16", 3),
    "rgb16f": ("float16", 3),
    "rgb32f": ("float32", 3),
    "bgr32f": ("float32", 3),
    "rgba8": ("uint8", 4),
    "bgra8": ("uint8", 4),
    "rgba16": ("uint16", 4),
    "rgba16f": ("float16", 4),
    "rgba32f": ("float32", 4),
    "rgb10a2": ("uint32", 1),
    "bgr10a2": ("uint32", 1),
}


class _Sampling(NamedTuple):
    dtype: str
    planes: int
    #: The pixels that share a chroma sample.
    across: int
    down: int


_YUV: dict[Pixels, _Sampling] = {
    "nv12": _Sampling("uint8", 2, 2, 2),
    "p010": _Sampling("uint16", 2, 2, 2),
    "p016": _Sampling("uint16", 2, 2, 2),
    "i420": _Sampling("uint8", 3, 2, 2),
    "i422": _Sampling("uint8", 3, 2, 1),
    "i444": _Sampling("uint8", 3, 1, 1),
    "i010": _Sampling("uint16", 3, 2, 2),
    "i210": _Sampling("uint16", 3, 2, 1),
    "i410": _Sampling("uint16", 3, 1, 1),
    "i416": _Sampling("uint16", 3, 1, 1),
    "yuyv": _Sampling("uint8", 1, 2, 1),
    "uyvy": _Sampling("uint8", 1, 2, 1),
}


@dataclass(frozen=True)
class Image:
    """Says what `pixels` holds: a `Texture`, or an array of height x width (x channels) with any strides.

    YUV is a tuple of planes, each an array or a texture; or one array, in which the chroma's rows follow the luma's.
    """

    pixels: Any
    format: Pixels | None = None
    _: KW_ONLY
    yuv: Yuv = "bt601"
    siting: Siting = "block"
    #: "nchw" for an array of channels x height x width. For bytes, the shape mostly tells.
    layout: Layout | None = None
    #: The first row is the picture's lowest, as in OpenGL.
    bottom_up: bool = False


class _Described(NamedTuple):
    planes: Sequence[_core.Plane]
    format: Pixels | None
    width: int = 0
    height: int = 0
    pixel_pitch: int = 0
    channel_pitch: int = 0


def _planes_of(image: Image) -> Sequence[Any]:
    return image.pixels if isinstance(image.pixels, tuple | list) and image.format in _YUV else [image.pixels]


def arrays_of(*images: Any) -> list[Any]:
    """What decides a call's stream."""
    return [each for image in images for each in (_planes_of(image) if isinstance(image, Image) else [image])]


@dataclass(frozen=True)
class _Reader:
    call: Operation
    name: str
    image: Image
    written: bool

    def view(self, given: Any) -> View:
        return self.call.view(self.name, given, self.written)

    def suited(self, view: View, suits: Callable[[View], bool], needs: str) -> View:
        """An array on the host that is only read can be copied into any form."""
        if suits(view):
            return view
        if self.written or not isinstance(view.owner, np.ndarray):
            raise ValueError(f"'{self.name}' has strides of {view.strides} bytes, and {needs}. Make it contiguous")
        return self.view(np.ascontiguousarray(view.owner))

    def with_plain_rows(self, view: View) -> View:
        return self.suited(view, lambda each: each.is_dense(1) and _has_room(each), "YUV has no gaps inside its rows")

    def colors(self) -> _Described:
        view = self.view(self.image.pixels)
        shape, layout = view.shape, self.image.layout
        if layout is None:
            # Floats with their channels first are more likely a model's tensor, given in the wrong place.
            first = (
                view.dtype == np.uint8 and len(shape) == 3 and shape[0] in (1, 3, 4) and shape[2] not in (1, 2, 3, 4)
            )
            layout = "nchw" if first else "nhwc"
        axes = (1, 2, 0) if choice("layout", layout, Layout) == 0 and len(shape) == 3 else (0, 1, 2)
        held = (view.dtype.name, shape[axes[2]] if len(shape) == 3 else 1)
        name = self.image.format or next((name for name, wanted in _ARRAYS.items() if wanted == held), "rgb8")
        if len(shape) not in (2, 3) or _ARRAYS[name] != held:
            wanted = "{} of height x width x {}".format(*_ARRAYS[name])
            hint = '. If its channels come first, give Image(pixels, layout="nchw")' if len(shape) == 3 else ""
            raise ValueError(f"the image is {view.dtype} of shape {shape}, and {name} pixels are {wanted}{hint}")
        view = self.suited(view, _has_room, "pixels cannot share their bytes")
        rows, pixels, channels = ([*view.strides, 0][axis] for axis in axes)
        return _Described([view.as_plane(rows)], name, shape[axes[1]], shape[axes[0]], pixels, channels)

    def yuv_in_one_array(self, name: Pixels) -> _Described:
        _, planes, across, down = _YUV[name]
        view = self.with_plain_rows(self.typed(self.image.pixels, name))
        shape = view.shape
        if planes == 1:
            if shape[2:] != (2,) or shape[1] % 2 != 0:
                raise ValueError(f"{name} is an array of height x width x 2, with an even width, not {shape}")
            return _Described([view.as_plane(_pitch(view))], name, shape[1], shape[0])
        if across == 1 and len(shape) == 3 and shape[0] == 3 and shape[2] != 1:
            return _Described([view.item(i).as_plane(0) for i in range(3)], name, shape[2], shape[1])
        rows = down + 2 // across  # for each `down` of the picture's
        if shape[2:] not in ((), (1,)) or shape[0] % rows != 0 or shape[1] % across != 0:
            raise ValueError(
                f"an {name.upper()} array has {'3/2' if down == 2 else f'{rows} times'} as many rows as its image, and "
                f"an even width, not {shape}. For any other size, give a tuple of planes"
            )
        suits = View.is_dense if planes == 3 else lambda each: each.strides[0] > 0
        view = self.suited(view, suits, "its planes must follow each other")
        return _Described([view.as_plane(_pitch(view))], name, shape[1], shape[0] // rows * down)

    def yuv_in_planes(self, name: Pixels) -> _Described:
        _, count, across, down = _YUV[name]
        given = _planes_of(self.image)
        if len(given) != count:
            raise ValueError(f"{name} has {count} planes, and {len(given)} were given")
        planes, width, height = [], 0, 0
        for each, label in zip(given, ("Y", "UV") if count == 2 else "YUV", strict=False):
            if isinstance(each, Texture):
                width, height = (each.width, each.height) if label == "Y" else (width, height)
                planes.append(each._plane())
                continue
            view = self.with_plain_rows(self.typed(each, name))
            height, width = view.shape[:2] if label == "Y" else (height, width)
            rows, columns = (height, width) if label == "Y" else (-(-height // down), -(-width // across))
            numbers = 2 if label == "UV" or count == 1 else 1
            if view.shape not in ((rows, columns, numbers), (rows, columns * numbers)) or (count == 1 and width % 2):
                wanted = (rows, columns, 2) if numbers == 2 else (rows, columns)
                raise ValueError(
                    f"the {label} plane of {width}x{height} {name} has the shape {wanted}, not {view.shape}"
                )
            planes.append(view.as_plane(_pitch(view)))
        return _Described(planes, name, width, height)

    def typed(self, given: Any, name: Pixels) -> View:
        view = self.view(given)
        if view.dtype.name != _YUV[name].dtype or len(view.shape) not in (2, 3):
            raise ValueError(
                f"the image is {view.dtype} of shape {view.shape}, and {name} is rows of {_YUV[name].dtype}"
            )
        return view


def _pitch(view: View) -> int:
    return view.strides[0] if view.shape[0] > 1 else 0


def _has_room(view: View) -> bool:
    """Whether each element has bytes of its own, as it does not after broadcasting."""
    taken = view.dtype.itemsize
    for stride, size in sorted(zip(map(abs, view.strides), view.shape, strict=True)):
        if size > 1 and stride < taken:
            return False
        taken += stride * max(size - 1, 0)
    return True


def native_image(call: Operation, name: str, given: Any, *, written: bool = False) -> _core.Image:
    image = given if isinstance(given, Image) else Image(given)
    if written and image is not given and isinstance(given, np.ndarray) and not given.flags.c_contiguous:
        raise ValueError(f"output '{name}' must be a writable, contiguous array. To write to a view, give Image(view)")
    if image.format is not None:
        choice("format", image.format, Pixels)
    reader = _Reader(call, name, image, written)
    if image.format in _YUV:
        in_planes = isinstance(image.pixels, tuple | list | Texture)
        described = reader.yuv_in_planes(image.format) if in_planes else reader.yuv_in_one_array(image.format)
    elif isinstance(image.pixels, Texture):
        if image.format is not None:
            raise ValueError(f"a texture has its own format, and cannot be read as {image.format}")
        described = _Described([image.pixels._plane()], None)
    else:
        described = reader.colors()
    if max(described.width, described.height) >= 2**32:
        raise ValueError(f"an image cannot be {described.width}x{described.height}")
    return _core.Image.of(
        described.planes,
        0 if described.format is None else 1 + choice("format", described.format, Pixels),
        described.width,
        described.height,
        choice("yuv", image.yuv, Yuv),
        choice("siting", image.siting, Siting),
        bool(image.bottom_up),
        described.pixel_pitch,
        described.channel_pitch,
    )
