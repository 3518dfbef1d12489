"""Image operations as OpenCV and Pillow do them: cases in image_references.json, and their bytes in the .bin file."""

import itertools
import json
import sys
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

GRAY, RGB, BGR, RGBA, BGRA, RGBA16F, RGBA32F, NV12 = range(1, 9)
BILINEAR, NEAREST, ANTIALIASED, BICUBIC = range(4)
STRETCH, LETTERBOX, TOP_LEFT, COVER = range(4)
TYPES = {"float32": 1, "uint8": 2, "float16": 10}
CHANNELS = {GRAY: [0], RGB: [0, 1, 2], BGR: [2, 1, 0], BGRA: [2, 1, 0, 3]}
UNTOUCHED = 0x3A  # what the test fills each target with

# On a scale of 0 to 1.
CLOSE = 1e-5
WARPED = 2e-4
ONE_LEVEL = 1.01 / 255

random = np.random.default_rng(6)
cases = []
blob = bytearray()


def keep(array):
    blob.extend(data := np.ascontiguousarray(array).tobytes())
    return [len(blob) - len(data), len(data)]


def untouched(shape, dtype):
    return np.full(np.prod(shape) * np.dtype(dtype).itemsize, UNTOUCHED, np.uint8).view(dtype).reshape(shape)


def stored(values, dtype):
    return np.rint(values.clip(0, 1) * 255).astype(np.uint8) if dtype == "uint8" else values.astype(dtype)


def pitched(pixels, gap):
    """Rows with `gap` numbers between them, and none after the last."""
    rows = untouched((len(pixels), pixels[0].size + gap), pixels.dtype)
    rows[:, : pixels[0].size] = pixels.reshape(len(pixels), -1)
    return rows.ravel()[: rows.size - gap], rows[0].nbytes


def pixel_type(form):
    return {RGBA16F: "float16", RGBA32F: "float32"}.get(form, "uint8")


def noise(form, width, height, gap=0):
    """An image's description, its bytes, and its colours as RGBA from 0 to 1."""
    image = {"format": form, "width": width, "height": height}
    rgba = np.ones((height, width, 4), np.float32)
    if form == NV12:
        even = (height + 1) // 2 * 2
        planes = random.integers(0, 256, (even * 3 // 2, (width + 1) // 2 * 2), np.uint8)
        rgba[..., :3] = cv2.cvtColor(planes, cv2.COLOR_YUV2RGB_NV12)[:height, :width] / 255
        data, pitch = pitched(planes, gap)
        return {**image, "pitch": pitch, "chroma": even * pitch if height % 2 else 0}, data, rgba
    channels = CHANNELS.get(form, [0, 1, 2, 3])
    pixels = stored(random.random((height, width, len(channels))), pixel_type(form))
    rgba[..., [0, 1, 2] if form == GRAY else channels] = pixels / 255 if pixels.dtype == np.uint8 else pixels
    data, pitch = pitched(pixels, gap)
    return {**image, "pitch": pitch if gap else 0}, data, rgba


def resized(rgba, size, method, box=None):
    if method == BILINEAR:
        return cv2.resize(rgba, size, interpolation=cv2.INTER_LINEAR)
    kind = {NEAREST: Image.NEAREST, ANTIALIASED: Image.BILINEAR, BICUBIC: Image.BICUBIC}[method]
    return np.dstack([Image.fromarray(rgba[..., c]).resize(size, kind, box) for c in range(4)])


def normalised(rgba, channels, options):
    if channels == 1:
        values = cv2.cvtColor(np.ascontiguousarray(rgba[..., :3]), cv2.COLOR_RGB2GRAY)[..., None]
    else:
        values = rgba[..., [2, 1, 0, 3] if options.get("order") else [0, 1, 2, 3]][..., :channels]
    return (values - np.array(options.get("mean", [0] * 4))[:channels]) * options.get("scale", [1] * 4)[:channels]


def laid_out(batch, options):
    return batch if options.get("layout") else batch.transpose(0, 3, 1, 2)


def add(name, operation, image, tensor, source, expected, tolerance, options, **more):
    tolerance *= max(options.get("scale", [1])) if operation != "to_image" else 1
    rounding = {"uint8": ONE_LEVEL, "float16": 2e-3}.get(expected.dtype.name, 0)
    cases.append(
        {
            "name": f"{name} {len(cases)}",
            "operation": operation,
            "image": image,
            "type": TYPES[tensor.dtype.name],
            "shape": tensor.shape,
            "source": keep(source),
            "expected": keep(expected),
            "expected_type": TYPES[expected.dtype.name],
            "tolerance": max(tolerance, rounding) if tolerance else 0,
            "options": options,
            **more,
        }
    )


def to_tensor(name, source, items, tolerance, *, size=None, dtype="float32", channels=3, more=None, **options):
    """`items` are RGBA pictures, each with the place where it lands."""
    width, height = size or items[0][0].shape[1::-1]
    first = options.get("batch_index", 0)
    batch = untouched((first + len(items) + 1, height, width, channels), dtype)
    crops = bool(more and "crops" in more)
    batch[first : None if crops else -1] = stored(np.array(options.get("pad", [0] * 4))[:channels], dtype)
    for item, (rgba, (x, y)) in zip(batch[first:], items, strict=False):
        item[y : y + rgba.shape[0], x : x + rgba.shape[1]] = stored(normalised(rgba, channels, options), dtype)
    tensor = laid_out(batch, options)
    add(name, "crops" if crops else "to_tensor", source[0], tensor, source[1], tensor, tolerance, options, **more or {})


IMAGENET = {"mean": [0.485, 0.456, 0.406, 0.5], "scale": [4.367, 4.464, 4.444, 2]}
HOME = (0, 0)


def formats_and_filters():
    # These odd sizes never put a centre on an edge, where the libraries' own rounding would decide.
    sizes = {BILINEAR: (37, 23), NEAREST: (37, 23), ANTIALIASED: (41, 29), BICUBIC: (38, 31)}
    for form, method, size in itertools.product(range(GRAY, NV12 + 1), sizes, [(11, 7), (53, 9), (13, 47)]):
        source = noise(form, *sizes[method], gap=int(random.choice([0, 1, 5])))
        channels = int(random.choice([1, 3, 3, 4]))
        dtype = str(random.choice(list(TYPES), p=[0.6, 0.2, 0.2]))
        options = {"layout": int(random.integers(2)), "order": int(random.integers(2)), "filter": method}
        options |= {"batch_index": int(random.integers(2)), **({} if dtype == "uint8" else IMAGENET)}
        items = [(resized(source[2], size, method), HOME)]
        tolerance = ONE_LEVEL if form == NV12 else CLOSE
        to_tensor("resize", source, items, tolerance, dtype=dtype, channels=channels, **options)


def unscaled_frames():
    for form, dtype, order, (width, gap) in itertools.product(
        [RGBA, BGRA], ["float32", "float16"], [0, 1], [(132, 0), (132, 16), (132, 3), (131, 0)]
    ):
        source = noise(form, width, 11, gap)
        to_tensor("frame", source, [(source[2], HOME)], CLOSE, dtype=dtype, order=order, batch_index=1, **IMAGENET)
    source = noise(RGB, 17, 5, 2)
    to_tensor("bytes unchanged", source, [(source[2], HOME)], 0, dtype="uint8", layout=1)
    source = noise(GRAY, 4093, 1)
    nearest = source[2][:, (2 * np.arange(3001) + 1) * 4093 // (2 * 3001)]
    to_tensor("long row", source, [(nearest, HOME)], 0, dtype="uint8", channels=1, filter=NEAREST)
    for method in range(4):
        source = noise(RGB, 1, 1)
        to_tensor("one pixel", source, [(resized(source[2], (5, 3), method), HOME)], CLOSE, filter=method)


def whole_library_calls():
    """The libraries' 8-bit paths, which round as they go."""
    source = noise(RGB, 203, 117)
    pixels = source[1].reshape(117, 203, 3)
    for method, result in [
        (BILINEAR, cv2.resize(pixels, (64, 49))),
        (ANTIALIASED, np.array(Image.fromarray(pixels).resize((64, 49), Image.BILINEAR))),
        (BICUBIC, np.array(Image.fromarray(pixels).resize((64, 49), Image.BICUBIC))),
    ]:
        items = [(np.dstack([result, result[..., 0]]) / 255, HOME)]
        to_tensor("8-bit", source, items, ONE_LEVEL, dtype="uint8", filter=method)


def yuv_encodings():
    """OpenCV decodes only the first, so these are encoded by the standards' definitions."""
    for yuv, (red, blue) in enumerate([(0.299, 0.114), (0.2126, 0.0722)] * 2):
        rgba = random.random((4, 6, 4)).repeat(2, 0).repeat(2, 1)
        luma = rgba[..., :3] @ [red, 1 - red - blue, blue]
        chroma = np.dstack([(rgba[..., 2] - luma) / (2 - 2 * blue), (rgba[..., 0] - luma) / (2 - 2 * red)])[::2, ::2]
        black, span, chroma_span = (16, 219, 224) if yuv < 2 else (0, 255, 255)
        planes = np.vstack([luma * span + black, chroma.reshape(4, 12) * chroma_span + 128]).round().astype(np.uint8)
        image = {"format": NV12, "width": 12, "height": 8, "yuv": yuv}
        to_tensor("yuv", (image, planes), [(rgba, HOME)], 2 * ONE_LEVEL)


def fits():
    source = noise(BGRA, 90, 40, 4)
    rgba, pad = source[2], [0.1, 0.2, 0.3, 0.4]
    for method in (BILINEAR, ANTIALIASED):
        for fit, top in [(LETTERBOX, 8), (TOP_LEFT, 0)]:
            mapping = {"mapping": [90 / 31, 40 / 14, 0, -top * 40 / 14, 0, top, 31, 14]}
            items = [(resized(rgba, (31, 14), method), (0, top))]
            options = {"filter": method, "fit": fit, "pad": pad, "order": 1, **IMAGENET}
            to_tensor("letterbox", source, items, CLOSE, size=(31, 31), more=mapping, **options)
        items = [(resized(rgba[3:30, 7:58], (77, 19), method), HOME)]
        mapping = {"mapping": [51 / 77, 27 / 19, 7, 3, 0, 0, 77, 19]}
        to_tensor("crop", source, items, CLOSE, more=mapping, filter=method, crop=[7, 3, 51, 27])
    items = [(resized(rgba, (17, 17), BICUBIC, (25, 0, 65, 40)), HOME)]
    mapping = {"mapping": [40 / 17, 40 / 17, 25, 0, 0, 0, 17, 17]}
    to_tensor("cover", source, items, CLOSE, more=mapping, filter=BICUBIC, fit=COVER)
    beyond = cv2.copyMakeBorder(rgba, 5, 0, 0, 10, cv2.BORDER_REPLICATE)[:20, 70:]
    to_tensor("beyond the edge", source, [(beyond, HOME)], CLOSE, crop=[70, -5, 30, 20])


def warped(rgba, corners, size):
    rectangle = np.float32([[0, 0], [size[0], 0], size, [0, size[1]]])
    matrix = cv2.getPerspectiveTransform(np.float32(corners) - 0.5, rectangle - 0.5)  # OpenCV names centres
    return cv2.warpPerspective(rgba, matrix, size, flags=cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def batches():
    for form, layout in [(RGB, 0), (GRAY, 0), (RGBA16F, 1)]:
        source = noise(form, 61, 45, 3)
        crops, items = [], []
        for number in range(29):  # more than one launch holds
            x, y = random.uniform(-8, 40, 2)
            corners = np.float32([[x, y], [x + 30, y], [x + 30, y + 14], [x, y + 14]])
            corners = np.roll(corners + random.uniform(-3, 3, (4, 2)) * (number % 3 > 0), number % 4, 0)
            size = (int(random.integers(1, 24)), int(random.integers(1, 10)))
            crops.append([*np.float32(corners).ravel().tolist(), *size])
            items.append((warped(source[2], corners, size), HOME))
        options = {"layout": layout, "batch_index": layout, "pad": [-1, 0, 1, 0], **IMAGENET}
        to_tensor("quadrilaterals", source, items, WARPED, size=(23, 9), more={"crops": crops}, **options)

    source = noise(RGB, 120, 90)
    upright = [20, 10, 100, 10, 100, 50, 20, 50, 0, 0]
    turned = [100, 10, 100, 50, 20, 50, 20, 10, 0, 0]
    items = [
        (resized(source[2], (21, 11), ANTIALIASED, (20, 10, 100, 50)), (0, 5)),
        (np.rot90(resized(source[2], (21, 11), ANTIALIASED, (20, 10, 100, 50))), (5, 0)),
    ]
    more = {"crops": [upright, turned]}
    to_tensor("fitted crops", source, items, WARPED, size=(21, 21), more=more, filter=ANTIALIASED, fit=LETTERBOX)
    to_tensor("no crops", source, [], 0, size=(5, 4), more={"crops": []}, pad=[1, 2, 3, 4])


def to_images():
    for form, channels, dtype in itertools.product(range(GRAY, NV12), [1, 3, 4], TYPES):
        method, layout, order, clamp = (int(random.integers(n)) for n in (4, 2, 2, 2))
        options = {"filter": method, "layout": layout, "order": order, "clamp": clamp, "batch_index": 1}
        options |= {} if dtype == "uint8" else IMAGENET
        batch = stored(random.uniform(-3, 3, (2, 13, 19, channels)), dtype)
        values = batch[1] / 255 if dtype == "uint8" else batch[1].astype(np.float32)
        values = values / options.get("scale", [1] * 4)[:channels] + options.get("mean", [0] * 4)[:channels]
        rgba = np.ones((13, 19, 4), np.float32)
        rgba[..., ([2, 1, 0, 3] if order else [0, 1, 2, 3])[: max(channels, 3)]] = values
        rgba = resized(rgba, (31, 7), method)
        rgba = rgba.clip(0, 1) if clamp else rgba
        pixels = normalised(rgba, 1, {}) if form == GRAY else rgba[..., CHANNELS.get(form, [0, 1, 2, 3])]
        expected, pitch = pitched(stored(pixels, pixel_type(form)), int(random.choice([0, 3])))
        image = {"format": form, "width": 31, "height": 7, "pitch": pitch}
        tensor = laid_out(batch, options)
        add("to image", "to_image", image, tensor, tensor, expected, CLOSE, options)


if __name__ == "__main__":
    for part in (formats_and_filters, unscaled_frames, whole_library_calls, yuv_encodings, fits, batches, to_images):
        part()
    Path(sys.argv[1], "image_references.json").write_text(json.dumps(cases))
    Path(sys.argv[1], "image_references.bin").write_bytes(blob)
