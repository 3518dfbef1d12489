"""Pixels to tensors and back."""

import operator
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from indwell import _arrays, _core
from indwell._binding import Operation, choice
from indwell._device import Device

# In the order of the C interface's numbers. Those of the formats begin at 1.
Pixels = Literal["gray8", "rgb8", "bgr8", "rgba8", "bgra8", "rgba16f", "rgba32f", "nv12"]
Yuv = Literal["bt601", "bt709", "bt601_full", "bt709_full"]
Layout = Literal["nchw", "nhwc"]
Order = Literal["rgb", "bgr"]
Filter = Literal["bilinear", "nearest", "antialiased", "bicubic"]
Fit = Literal["stretch", "letterbox", "letterbox_top_left", "cover"]
Rect = tuple[float, float, float, float]

# An array's element type and channels. Where several formats have the same, the first is assumed.
_ARRAYS: dict[Pixels, tuple[str, int]] = {
    "gray8": ("uint8", 1),
    "rgb8": ("uint8", 3),
    "bgr8": ("uint8", 3),
    "rgba8": ("uint8", 4),
    "bgra8": ("uint8", 4),
    "rgba16f": ("float16", 4),
    "rgba32f": ("float32", 4),
    "nv12": ("uint8", 1),
}


@dataclass(frozen=True)
class Image:
    """Names the format of an array of height x width (x channels). NV12's UV rows follow its Y rows in the array."""

    pixels: Any
    format: Pixels | None = None
    _: KW_ONLY
    yuv: Yuv = "bt601"


@dataclass(frozen=True, kw_only=True)
class ImageOptions:
    """tensor = (pixel - mean) * scale, where bytes count from 0 to 1. One number serves every channel."""

    layout: Layout = "nchw"
    order: Order = "rgb"
    mean: float | Sequence[float] = 0
    scale: float | Sequence[float] = 1
    filter: Filter = "bilinear"
    fit: Fit = "stretch"
    #: The x, y, width and height of the part of the source to take.
    crop: Rect | None = None
    pad: float | Sequence[float] = 0
    batch_index: int = 0
    clamp: bool = False


@dataclass(frozen=True)
class Mapping:
    """From the target back to the source. `content` is the part of the target that is not padding."""

    scale: tuple[float, float]
    offset: tuple[float, float]
    content: Rect

    def to_source(self, points: ArrayLike) -> NDArray[np.float64]:
        """For an (x, y), or an array of them."""
        return np.add(np.multiply(np.asarray(points, np.float64), self.scale), self.offset)


@dataclass(frozen=True)
class Crop:
    """The corners that become the top left, top right, bottom right and bottom left, and a size to stretch them to."""

    corners: ArrayLike
    width: int = 0
    height: int = 0

    @staticmethod
    def of(x: float, y: float, width: float, height: float) -> "Crop":
        return Crop([(x, y), (x + width, y), (x + width, y + height), (x, y + height)])


def _channels(name: str, given: float | Sequence[float]) -> list[float]:
    numbers = np.asarray(given, np.float64)
    if numbers.ndim > 1 or numbers.size not in (1, 3, 4):
        raise ValueError(f"{name} must be one number, or one for each of 3 or 4 channels")
    return [float(each) for each in (np.resize(numbers, 4) if numbers.size == 1 else [*numbers, 0][:4])]


def _native_options(options: ImageOptions | None) -> _core.ImageOptions:
    native = _core.ImageOptions()
    if options is None:
        return native
    native.layout, native.order = choice("layout", options.layout, Layout), choice("order", options.order, Order)
    native.filter, native.fit = choice("filter", options.filter, Filter), choice("fit", options.fit, Fit)
    native.mean, native.scale = _channels("mean", options.mean), _channels("scale", options.scale)
    native.pad, native.clamp = _channels("pad", options.pad), bool(options.clamp)
    native.batch_index = _count("batch_index", options.batch_index)
    if options.crop is not None:
        if len(options.crop) != 4:
            raise ValueError("crop must be (x, y, width, height)")
        native.set_crop([float(each) for each in options.crop])
    return native


def _count(name: str, given: int) -> int:
    if not 0 <= operator.index(given) < 2**32:
        raise ValueError(f"{name} cannot be {given}")
    return operator.index(given)


def _native_image(image: Image, tensor: _core.Tensor) -> _core.Image:
    shape, dtype = tensor.shape(), _arrays.DTYPES[tensor.type()].name
    held = (dtype, shape[2] if len(shape) == 3 else 1)
    name = image.format or next((name for name, wanted in _ARRAYS.items() if wanted == held), "rgb8")
    number = 1 + choice("format", name, Pixels)
    if len(shape) not in (2, 3) or _ARRAYS[name] != held:
        wanted = "{} of height x width x {}".format(*_ARRAYS[name])
        raise ValueError(f"the image is {dtype} of shape {tuple(shape)}, and {name} pixels are {wanted}")
    height, width = shape[:2]
    if name == "nv12":
        if height % 3 != 0 or width % 2 != 0:
            raise ValueError(f"an NV12 array has 3/2 as many rows as its image, and an even width, not {tuple(shape)}")
        height = height // 3 * 2
    return _core.Image.of(
        tensor, number, _count("width", width), _count("height", height), choice("yuv", image.yuv, Yuv)
    )


def _native_crop(crop: Crop) -> tuple[list[float], int, int]:
    corners = np.asarray(crop.corners, np.float64)
    if corners.shape != (4, 2):
        raise ValueError(f"a crop has four corners of (x, y), not an array of shape {corners.shape}")
    return [float(each) for each in corners.flat], _count("width", crop.width), _count("height", crop.height)


def _as_image(given: Any) -> Image:
    return given if isinstance(given, Image) else Image(given)


def _mapping(numbers: Sequence[float]) -> Mapping:
    scale_x, scale_y, offset_x, offset_y, x, y, width, height = numbers
    return Mapping((scale_x, scale_y), (offset_x, offset_y), (x, y, width, height))


def image_to_tensor(
    device: Device, image: Any, tensor: Any, options: ImageOptions | None = None, *, stream: Any = None
) -> Mapping:
    """Crop, resize, convert and normalise the image into `tensor`, whose shape gives the size."""
    image = _as_image(image)
    call = Operation(device, stream, [image.pixels, tensor])
    source = _native_image(image, call.source("image", image.pixels, _arrays.OWN_TYPE))
    numbers = _core.image_to_tensor(call.queue, source, call.target("tensor", tensor), _native_options(options))
    call.finish([tensor])
    return _mapping(numbers)


def tensor_to_image(
    device: Device, tensor: Any, image: Any, options: ImageOptions | None = None, *, stream: Any = None
) -> Mapping:
    """Undo the options' mean and scale, and resize the tensor into `image`."""
    image = _as_image(image)
    call = Operation(device, stream, [tensor, image.pixels])
    target = _native_image(image, call.target("image", image.pixels))
    numbers = _core.tensor_to_image(call.queue, call.source("tensor", tensor), target, _native_options(options))
    call.finish([image.pixels])
    return _mapping(numbers)


def crops_to_tensor(
    device: Device,
    image: Any,
    crops: Iterable[Crop],
    tensor: Any,
    options: ImageOptions | None = None,
    *,
    stream: Any = None,
) -> None:
    """Warp each crop into one item of the batch `tensor`. Items left over are padding."""
    image = _as_image(image)
    call = Operation(device, stream, [image.pixels, tensor])
    source = _native_image(image, call.source("image", image.pixels, _arrays.OWN_TYPE))
    corners = [_native_crop(crop) for crop in crops]
    _core.crops_to_tensor(call.queue, source, corners, call.target("tensor", tensor), _native_options(options))
    call.finish([tensor])
