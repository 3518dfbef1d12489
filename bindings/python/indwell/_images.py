"""Pixels to tensors and back."""

import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from indwell import _arrays, _core
from indwell._binding import Operation, choice, is_foreign_gpu_array
from indwell._device import Device
from indwell._frames import Layout, arrays_of, native_image
from indwell._tensor import Tensor

# In the order of the C interface's numbers.
Order = Literal["rgb", "bgr"]
Filter = Literal["bilinear", "nearest", "antialiased", "bicubic"]
Fit = Literal["stretch", "letterbox", "letterbox_top_left", "cover"]
BlendMode = Literal["background", "overlay", "cut_out"]
Rect = tuple[float, float, float, float]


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


def _native_crop(given: Crop | ArrayLike) -> tuple[list[float], int, int]:
    crop = given if isinstance(given, Crop) else Crop(given)
    corners = np.asarray(crop.corners, np.float64)
    if corners.shape == (4,) and crop is not given:
        left, top, right, bottom = corners.tolist()
        if right < left or bottom < top:
            raise ValueError(
                f"{(left, top, right, bottom)} is no (left, top, right, bottom). For a width and a height, use Crop.of"
            )
        return [left, top, right, top, right, bottom, left, bottom], 0, 0
    if corners.shape != (4, 2):
        raise ValueError(f"a crop has four corners of (x, y), not an array of shape {corners.shape}")
    return [float(each) for each in corners.flat], _count("width", crop.width), _count("height", crop.height)


def _native_images(call: Operation, images: Sequence[Any]) -> list[_core.Image]:
    return [native_image(call, f"images[{index}]", image) for index, image in enumerate(images)]


def _mapping(numbers: Sequence[float]) -> Mapping:
    scale_x, scale_y, offset_x, offset_y, x, y, width, height = numbers
    return Mapping((scale_x, scale_y), (offset_x, offset_y), (x, y, width, height))


def image_to_tensor(
    device: Device, image: Any, tensor: Any, options: ImageOptions | None = None, *, stream: Any = None
) -> Mapping:
    """Crop, resize, convert and normalise the image into `tensor`, whose shape gives the size."""
    call = Operation(device, stream, [*arrays_of(image), tensor])
    source = native_image(call, "image", image)
    numbers = _core.image_to_tensor(call.queue, source, call.target("tensor", tensor), _native_options(options))
    call.finish([tensor])
    return _mapping(numbers)


def images_to_tensor(
    device: Device, images: Iterable[Any], tensor: Any, options: ImageOptions | None = None, *, stream: Any = None
) -> list[Mapping]:
    """The same for images of any sizes and formats, each into one item of the batch. Items left over are padding."""
    images = list(images)
    call = Operation(device, stream, [*arrays_of(*images), tensor])
    sources = _native_images(call, images)
    made = _core.images_to_tensor(call.queue, sources, call.target("tensor", tensor), _native_options(options))
    call.finish([tensor])
    return [_mapping(numbers) for numbers in made]


def tensor_to_image(
    device: Device, tensor: Any, image: Any, options: ImageOptions | None = None, *, stream: Any = None
) -> Mapping:
    """Undo the options' mean and scale, and resize the tensor into `image`."""
    call = Operation(device, stream, [tensor, *arrays_of(image)])
    target = native_image(call, "image", image, written=True)
    numbers = _core.tensor_to_image(call.queue, call.source("tensor", tensor), target, _native_options(options))
    call.finish(arrays_of(image))
    return _mapping(numbers)


def crops_to_tensor(
    device: Device,
    image: Any,
    crops: Iterable[Crop | ArrayLike],
    tensor: Any,
    options: ImageOptions | None = None,
    *,
    stream: Any = None,
) -> None:
    """Warp each crop into one item of the batch `tensor`. Items left over are padding.

    A crop is a `Crop`, a box of (left, top, right, bottom), or four corners; so an array of those will do for all.
    """
    if isinstance(crops, Tensor) or is_foreign_gpu_array(crops):
        raise TypeError("crops are read on the host. For boxes in a device's memory, call boxes_to_tensor")
    call = Operation(device, stream, [*arrays_of(image), tensor])
    source = native_image(call, "image", image)
    corners = [_native_crop(crop) for crop in crops]
    _core.crops_to_tensor(call.queue, source, corners, call.target("tensor", tensor), _native_options(options))
    call.finish([tensor])


def boxes_to_tensor(
    device: Device,
    images: Any,
    boxes: Any,
    counts: Any,
    tensor: Any,
    options: ImageOptions | None = None,
    *,
    stream: Any = None,
) -> None:
    """Crop boxes that are read on the device, from one image or from each of a list.

    `boxes` is float32 of images x rows x (left, top, right, bottom, ...), and `counts` is None or each image's rows in
    use. The batch is shared equally among the images, and each takes its first boxes. Items left over are padding.
    """
    images = images if isinstance(images, list | tuple) else [images]
    call = Operation(device, stream, [*arrays_of(*images), boxes, counts, tensor])
    in_use = None if counts is None else call.source("counts", counts, _arrays.OWN_TYPE)
    sources, rows = _native_images(call, images), call.source("boxes", boxes)
    _core.boxes_to_tensor(call.queue, sources, rows, in_use, call.target("tensor", tensor), _native_options(options))
    call.finish([tensor])


def blend(
    device: Device,
    frame: Any,
    matte: Any,
    target: Any,
    *,
    mode: BlendMode = "background",
    other: Any = None,
    color: float | Sequence[float] = 0,
    transparency: float = 0,
    filter: Filter = "bilinear",
    crop: Rect | None = None,
    batch_index: int = 0,
    stream: Any = None,
) -> None:
    """Mix the frame with the image `other`, or else with `color`, through a matte of any size. `target` may be `frame`.

    The other picture shows where the matte is 0, or as an "overlay" where it is 1. A "cut_out" writes the matte as
    alpha. `filter`, `crop` and `batch_index` say how the matte is read.
    """
    call = Operation(device, stream, [*arrays_of(frame, other, target), matte])
    _core.blend(
        call.queue,
        native_image(call, "frame", frame),
        call.source("matte", matte),
        None if other is None else native_image(call, "other", other),
        native_image(call, "target", target, written=True),
        choice("mode", mode, BlendMode),
        _channels("color", color),
        float(transparency),
        _native_options(ImageOptions(filter=filter, crop=crop, batch_index=batch_index)),
    )
    call.finish(arrays_of(target))
