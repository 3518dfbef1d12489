"""Frames of noise in every format, and what the standards say that they show."""

import numpy as np

from indwell import Image, Tensor

# The pixels across and down that share a sample, the bits that count, and the spare bits below them.
YUV = {
    "nv12": (2, 2, 8, 0), "p010": (2, 2, 10, 6), "p016": (2, 2, 16, 0),
    "i420": (2, 2, 8, 0), "i422": (2, 1, 8, 0), "i444": (1, 1, 8, 0),
    "i010": (2, 2, 10, 0), "i210": (2, 1, 10, 0), "i410": (1, 1, 10, 0), "i416": (1, 1, 16, 0),
    "yuyv": (2, 1, 8, 0), "uyvy": (2, 1, 8, 0),
}  # fmt: skip
RGB = {
    "gray8": ("u1", 1), "gray16": ("u2", 1), "gray16f": ("f2", 1), "gray32f": ("f4", 1),
    "rgb8": ("u1", 3), "bgr8": ("u1", 3), "rgb16": ("u2", 3), "rgb16f": ("f2", 3), "rgb32f": ("f4", 3),
    "bgr32f": ("f4", 3), "rgba8": ("u1", 4), "bgra8": ("u1", 4), "rgba16": ("u2", 4), "rgba16f": ("f2", 4),
    "rgba32f": ("f4", 4), "rgb10a2": ("u4", 1), "bgr10a2": ("u4", 1),
}  # fmt: skip
LUMA = {"bt601": (0.299, 0.114), "bt709": (0.2126, 0.0722), "bt2020": (0.2627, 0.0593)}
ENCODINGS = [name + end for name in LUMA for end in ("", "_full")]
SITINGS = ["block", "left", "center", "top_left"]


def with_gaps(array, gap):
    """The same numbers, in rows that have `gap` pixels of 0x3A between them."""
    shape = (len(array), array.shape[1] + gap, *array.shape[2:])
    room = np.full(np.prod(shape) * array.itemsize, 0x3A, np.uint8).view(array.dtype).reshape(shape)
    room[:, : array.shape[1]] = array
    return room[:, : array.shape[1]]


def packed(name, y, u, v):
    """A format's planes, from its codes."""
    y, u, v = ((each.astype(int) << YUV[name][3]).astype("u1" if YUV[name][2] == 8 else "u2") for each in (y, u, v))
    if name in ("yuyv", "uyvy"):
        return [np.dstack([y, np.dstack([u, v]).reshape(y.shape)][:: 1 if name == "yuyv" else -1])]
    return [y, np.dstack([u, v])] if name[0] in "np" else [y, u, v]


def codes_of(image):
    planes = [np.asarray(each).astype(int) for each in image.pixels]
    if len(planes) == 1:
        y, chroma = np.moveaxis(planes[0], 2, 0)[:: 1 if image.format == "yuyv" else -1]
        planes = [y, chroma.reshape(len(y), -1, 2)]
    planes = [planes[0], *np.moveaxis(planes[1], 2, 0)] if len(planes) == 2 else planes
    return [each / (1 << YUV[image.format][3]) for each in planes]


def noise(random, name, width, height, gap=0, **described):
    if name in RGB:
        dtype, channels = RGB[name]
        top = 1 if dtype[0] == "f" else np.iinfo(dtype).max
        return Image(with_gaps((random.random((height, width, channels)) * top).astype(dtype), gap), name, **described)
    across, down, bits, _ = YUV[name]
    chroma = (-(-height // down), -(-width // across))
    codes = [random.integers(0, 1 << bits, shape) for shape in ((height, width), chroma, chroma)]
    return Image(tuple(with_gaps(each, gap) for each in packed(name, *codes)), name, **described)


def with_planes(image, change):
    pixels = tuple(map(change, image.pixels)) if isinstance(image.pixels, tuple) else change(image.pixels)
    return Image(**{**vars(image), "pixels": pixels})


def uploaded(device, image):
    return with_planes(image, lambda plane: Tensor.from_numpy(device, plane))


def bytes_of(image):
    """With those between the rows."""
    planes = image.pixels if isinstance(image.pixels, tuple) else [image.pixels]
    return b"".join((each.numpy() if isinstance(each, Tensor) else each.base).tobytes() for each in planes)


def levels(image):
    """The matrix from RGB to YUV, and each one's zero and span."""
    red, blue = LUMA[image.yuv.removesuffix("_full")]
    luma = np.array([red, 1 - red - blue, blue])
    matrix = np.array([luma, ([0, 0, 1] - luma) / (2 - 2 * blue), ([1, 0, 0] - luma) / (2 - 2 * red)])
    step = 1 << YUV[image.format][2] - 8
    if image.yuv.endswith("_full"):
        return matrix, np.array([0, 128, 128]) * step, np.full(3, 256 * step - 1)
    return matrix, np.array([16, 128, 128]) * step, np.array([219, 224, 224]) * step


def sample_places(image, axis, pixels):
    """Where each chroma sample lies, counted in pixels' centres. Axis 0 is down."""
    step = YUV[image.format][1 - axis]
    cosited = image.siting == "top_left" or (image.siting == "left" and axis == 1)
    return np.arange(0, pixels, step) + (0 if cosited or step == 1 else 0.5), step


def colors_of(image):
    """RGBA from 0 to 1, as height x width x 4."""
    if image.format in RGB:
        pixels = np.asarray(image.pixels)
        if "10a2" in image.format:
            pixels = np.dstack(
                [(pixels >> shift & top) / top for shift, top in [(0, 1023), (10, 1023), (20, 1023), (30, 3)]]
            )
        pixels = pixels / np.iinfo(pixels.dtype).max if pixels.dtype.kind == "u" else pixels.astype(float)
        order = [0, 0, 0] if "gray" in image.format else [2, 1, 0] if "bgr" in image.format else [0, 1, 2]
        return np.dstack([pixels[..., order], pixels[..., 3] if pixels.shape[2] == 4 else np.ones(pixels.shape[:2])])
    y, *chroma = codes_of(image)
    for axis, pixels in enumerate(y.shape):
        places, step = sample_places(image, axis, pixels)
        at = np.arange(pixels) // step * step + places[0] if image.siting == "block" else np.arange(pixels)
        chroma = [np.apply_along_axis(lambda line, at=at, xp=places: np.interp(at, xp, line), axis, c) for c in chroma]
    matrix, zero, span = levels(image)
    if image.siting == "block" and YUV[image.format][0] == 2 and YUV[image.format][2] == 8:
        y = np.maximum(y, zero[0])  # as OpenCV does
    rgb = (np.dstack([y, *chroma]) - zero) / span @ np.linalg.inv(matrix).T
    return np.dstack([rgb.clip(0, 1), np.ones(y.shape)])


def encoded(image, rgb):
    """The codes, not yet rounded, that stand for these colours in the image's format."""
    matrix, zero, span = levels(image)
    y, *chroma = np.moveaxis(rgb.clip(0, 1) @ matrix.T * span + zero, 2, 0)
    for axis, pixels in enumerate(y.shape):
        places, step = sample_places(image, axis, pixels)
        # Each pixel counts by how much of it lies under the sample, and the edge repeats.
        at = np.arange(-1, pixels + 1)
        weights = (step / 2 + 0.5 - abs(at - places[:, None])).clip(0, 1) / step
        chroma = [np.moveaxis(np.tensordot(weights, c.take(at, axis, mode="clip"), (1, axis)), 0, axis) for c in chroma]
    return [each.clip(0, (1 << YUV[image.format][2]) - 1) for each in (y, *chroma)]
