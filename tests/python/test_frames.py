"""Pixel formats, planes and strides; batches of frames, boxes and blending."""

import ctypes
import itertools
import math
import shutil
import subprocess
from types import SimpleNamespace

import numpy as np
import pixel_formats as formats
import pytest
from conftest import needs_gpu
from numpy.testing import assert_allclose, assert_array_equal
from pixel_formats import ENCODINGS, RGB, SITINGS, YUV, bytes_of, codes_of, colors_of, noise

import indwell
from indwell import Crop, Image, ImageOptions, Tensor

CPU = indwell.Device("cpu")
FILTERS = ["bilinear", "nearest", "antialiased", "bicubic"]
FITS = ["stretch", "letterbox", "letterbox_top_left", "cover"]
# Widths that are multiples of 4 reach the kernels for whole frames, and those above 256 a row's second chunk.
SIZES = [(1, 1), (2, 2), (7, 5), (8, 7), (132, 18), (517, 3)]


@pytest.fixture
def on(device):
    return indwell.Device(device)


@pytest.fixture
def random():
    return np.random.default_rng(14)


def read(on, image, size, channels=3, **options):
    """As height x width x channels."""
    x = np.empty((channels, size[1], size[0]), np.float32)
    indwell.image_to_tensor(on, image, x, ImageOptions(**options))
    return x.transpose(1, 2, 0)


def as_tensor(colors):
    return np.ascontiguousarray(colors.transpose(2, 0, 1), np.float32)


def sizes_for(name):
    return [size for size in SIZES if size[0] % 2 == 0 or name not in ("yuyv", "uyvy")]


@pytest.mark.parametrize("name", YUV)
def test_yuv_is_read_and_written_as_the_standards_define_it(on, random, name):
    encodings = itertools.cycle(ENCODINGS[:5] if name[0] == "i" else ENCODINGS[1:])
    for size, siting in itertools.product(sizes_for(name), SITINGS):
        image = noise(random, name, *size, int(random.choice([0, 3, 4])), yuv=next(encodings), siting=siting)
        assert_allclose(read(on, image, size), colors_of(image)[..., :3], atol=2e-6, err_msg=f"{size} {siting}")

        rgb = random.uniform(-0.1, 1.1, (size[1], size[0], 3))
        indwell.tensor_to_image(on, as_tensor(rgb), image)
        for got, exact in zip(codes_of(image), formats.encoded(image, rgb), strict=True):
            assert_allclose(got, exact, atol=0.52, rtol=0, err_msg=f"{size} {siting}")
            assert_array_equal(got, got.round())
        assert bytes_of(image) == bytes_of(formats.with_planes(image, regapped))


def regapped(plane):
    return formats.with_gaps(plane, plane.strides[0] // plane.strides[1] - plane.shape[1])


@pytest.mark.parametrize("name", RGB)
def test_gray_and_rgb_are_read_and_written(on, random, name):
    for size in SIZES[2:]:
        image = noise(random, name, *size, gap=size[0] % 4)
        assert_allclose(read(on, image, size, 4), colors_of(image), atol=1e-6)
        back = noise(random, name, *size, gap=size[0] % 4)
        indwell.tensor_to_image(on, as_tensor(colors_of(image)), back)
        if name == "gray32f":
            assert_allclose(back.pixels, image.pixels, atol=1e-6)
        else:
            assert bytes_of(back) == bytes_of(image)


def test_yuv_in_one_array_agrees_with_opencv(on, random):
    cv2 = pytest.importorskip("cv2")
    for name, shape, code in [
        ("nv12", (27, 44), cv2.COLOR_YUV2RGB_NV12),
        ("i420", (27, 44), cv2.COLOR_YUV2RGB_I420),
        ("yuyv", (18, 44, 2), cv2.COLOR_YUV2RGB_YUY2),
        ("uyvy", (18, 44, 2), cv2.COLOR_YUV2RGB_UYVY),
    ]:
        frame = random.integers(0, 256, shape, np.uint8)
        assert_allclose(read(on, Image(frame, name), (44, 18)) * 255, cv2.cvtColor(frame, code), atol=1)
    # OpenCV takes each block's chroma from its first pixel, so here the pixels of a block are alike.
    rgb = random.integers(0, 256, (9, 22, 3), np.uint8).repeat(2, 0).repeat(2, 1)
    frame = np.empty((27, 44), np.uint8)
    indwell.tensor_to_image(on, rgb, Image(frame, "i420"), ImageOptions(layout="nhwc"))
    assert_allclose(frame.astype(int), cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_I420), atol=1)


def ffmpeg(data, size, source, filters, target):
    raw = ["-f", "rawvideo", "-pix_fmt"]
    command = ["ffmpeg", "-v", "error", *raw, source, "-s", "{}x{}".format(*size), "-i", "-", "-vf", filters]
    return subprocess.run([*command, *raw, target, "-"], input=data, stdout=subprocess.PIPE, check=True).stdout


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="no ffmpeg")
@pytest.mark.parametrize(
    ("name", "theirs", "yuv", "siting"),
    [
        ("nv12", "nv12", "bt709", "left"),
        ("p010", "p010le", "bt2020", "top_left"),
        ("i420", "yuv420p", "bt601_full", "center"),
        ("i210", "yuv422p10le", "bt709", "left"),
        ("i444", "yuv444p", "bt2020_full", "left"),
    ],
)
def test_yuv_agrees_with_ffmpeg(random, name, theirs, yuv, siting):
    size = (64, 48)
    image = noise(random, name, *size, yuv=yuv, siting=siting)
    matrix = {"bt601": "470bg", "bt709": "709", "bt2020": "2020_ncl"}[yuv.removesuffix("_full")]
    levels, place = "full" if "full" in yuv else "limited", siting.replace("_", "")
    planar = {"nv12": "yuv420p", "p010le": "yuv420p10le"}.get(theirs, theirs)
    top = (1 << YUV[name][2]) - 1

    filters = f"format={planar},zscale=f=bilinear:min={matrix}:rin={levels}:cin={place}:m=gbr:r=full"
    rgb = np.frombuffer(ffmpeg(bytes_of(image), size, theirs, filters, "gbrpf32le"), np.float32).reshape(3, 48, 64)
    assert_allclose(as_tensor(read(CPU, image, size)), rgb[[2, 0, 1]].clip(0, 1), atol=0.1 / top)

    # Its bilinear filter is ours where a sample lies on a pixel. Between two it is wider, which a ramp does not show.
    gbr = random.random((3, 48, 64), np.float32)
    for axis in (1, 2):
        if YUV[name][2 - axis] == 2 and (siting == "center" or (siting, axis) == ("left", 1)):
            gbr = np.moveaxis(np.linspace(*np.moveaxis(gbr, axis, 0)[:2], gbr.shape[axis]), 0, axis)
    indwell.tensor_to_image(CPU, gbr[[2, 0, 1]], image)
    filters = f"zscale=f=bilinear:min=gbr:rin=full:m={matrix}:r={levels}:c={place},format={planar}"
    data = np.frombuffer(ffmpeg(gbr.tobytes(), size, "gbrpf32le", filters, theirs), image.pixels[0].dtype)
    planes = np.split(data, np.cumsum([each.size for each in image.pixels])[:-1])
    theirs = Image(tuple(plane.reshape(own.shape) for plane, own in zip(planes, image.pixels, strict=True)), name)
    for got, expected in zip(codes_of(image), codes_of(theirs), strict=True):
        assert_allclose(got[1:-1, 1:-1], expected[1:-1, 1:-1], atol=1, rtol=0)


VIEWS = {
    "cropped": lambda frame: frame[2:-1, 3:-2],
    "bottom first": lambda frame: frame[::-1],
    "mirrored": lambda frame: frame[:, ::-1],
    "every other": lambda frame: frame[::2, ::2],
    "without alpha": lambda frame: frame[..., :3],
    "reversed channels": lambda frame: frame[..., 2::-1],
    "one channel": lambda frame: frame[..., 1:2],
    "turned": np.rot90,
}


@pytest.mark.parametrize("view", VIEWS)
def test_views_are_read_and_written_in_place(on, random, view):
    frame = random.integers(0, 256, (11, 14, 4), np.uint8)
    part = VIEWS[view](frame)
    for options in ({}, {"filter": "bicubic", "fit": "letterbox"}):
        assert_array_equal(read(on, part, (9, 6), **options), read(on, part.copy(), (9, 6), **options))
    expected = frame.copy()
    VIEWS[view](expected)[...] = 255 - part
    indwell.tensor_to_image(on, 255 - part, Image(part), ImageOptions(layout="nhwc"))
    assert_array_equal(frame, expected)


def test_channels_first_and_bottom_up(on, random):
    planes = random.integers(0, 256, (3, 6, 8), np.uint8)
    rgb = planes.transpose(1, 2, 0) / np.float32(255)
    assert_allclose(read(on, planes, (8, 6)), rgb, atol=1e-6)
    assert_allclose(read(on, Tensor.from_numpy(on, planes), (8, 6)), rgb, atol=1e-6)
    assert_array_equal(read(on, Image(as_tensor(rgb), layout="nchw", bottom_up=True), (8, 6)), rgb[::-1])
    assert_allclose(read(on, np.broadcast_to(planes[0, :, :, None], (6, 8, 3)), (8, 6)), rgb[..., [0, 0, 0]], atol=1e-6)
    back = np.zeros_like(planes)
    indwell.tensor_to_image(on, as_tensor(rgb), Image(back, "bgr8", bottom_up=True))
    assert_array_equal(back, planes[::-1, ::-1])

    image = noise(random, "nv12", 8, 6, siting="top_left")
    flipped = formats.with_planes(image, lambda plane: plane[::-1].copy())
    for same in (formats.with_planes(flipped, np.flipud), Image(**{**vars(flipped), "bottom_up": True})):
        assert_array_equal(read(on, same, (8, 6)), read(on, image, (8, 6)))
    assert_array_equal(read(on, Image(planes, "i444"), (8, 6)), read(on, Image(tuple(planes), "i444"), (8, 6)))


def test_frames_of_any_sizes_fill_one_batch(on, random):
    images = [noise(random, "nv12", 33, 17, siting="left"), noise(random, "bgr8", 5, 40), noise(random, "p010", 16, 16)]
    options = ImageOptions(fit="letterbox", pad=0.25, mean=0.5, batch_index=1)
    batch, single = np.full((6, 3, 16, 16), 7, np.float16), np.empty((2, 3, 16, 16), np.float16)
    mappings = indwell.images_to_tensor(on, [formats.uploaded(on, images[0]), *images[1:]], batch, options)
    for image, item, mapping in zip(images, batch[1:4], mappings, strict=True):
        assert indwell.image_to_tensor(on, image, single, options) == mapping
        assert_array_equal(item, single[1])
    assert (batch[0] == 7).all()
    assert (batch[4:] == 0.25).all()


@pytest.mark.parametrize("fit", FITS)
def test_boxes_on_the_device_crop_as_those_on_the_host_do(on, random, fit):
    images = [noise(random, "nv12", 61, 45, siting="left"), noise(random, "rgb8", 30, 70), noise(random, "gray8", 9, 9)]
    corners = random.uniform(-5, 30, (3, 40, 2))
    boxes = np.dstack([corners, corners + random.uniform(0, 40, (3, 40, 2)), corners]).astype(np.float32)
    boxes[0, 1, 2], boxes[0, 2, 0] = np.nan, -np.inf
    options = ImageOptions(fit=fit, pad=-1, filter=FILTERS[FITS.index(fit)])
    for each, counts in [(35, np.int32([33, 99, -1])), (2, np.int64([0, 1, 2])), (41, None)]:
        batch = Tensor.empty(on, (3 * each, 3, 6, 10))
        on_device = [None if given is None else Tensor.from_numpy(on, given) for given in (boxes, counts)]
        indwell.boxes_to_tensor(on, images, *on_device, batch, options)
        for index, got in enumerate(batch.numpy().reshape(3, each, 3, 6, 10)):
            rows = boxes[index, : min(each, 40 if counts is None else max(counts[index], 0)), :4]
            sound = np.isfinite(rows).all(1)
            expected = np.empty_like(got)
            indwell.crops_to_tensor(CPU, images[index], np.where(sound[:, None], rows, 0), expected, options)
            expected[: len(rows)][~sound] = -1
            assert_array_equal(got, expected)


def test_crops_are_boxes_or_corners(on, random):
    frame = random.integers(0, 256, (20, 30, 3), np.uint8)
    expected, got = np.empty((2, 1, 3, 5, 5), np.float32)
    indwell.crops_to_tensor(on, frame, [Crop.of(4, 6, 20, 10)], expected)
    for crops in ([(4, 6, 24, 16)], np.int64([[4, 6, 24, 16]]), np.float32([[[4, 6], [24, 6], [24, 16], [4, 16]]])):
        got[...] = 0
        indwell.crops_to_tensor(on, frame, crops, got)
        assert_array_equal(got, expected)
    got[...] = 0
    indwell.boxes_to_tensor(on, frame, [(4, 6, 24, 16)], None, got)
    assert_array_equal(got, expected)


@pytest.mark.parametrize("mode", ["background", "overlay", "cut_out"])
def test_blending_mixes_by_the_resized_matte(on, random, mode):
    size = (37, 22)
    matte = random.uniform(-0.3, 1.3, (2, 1, 12, 12)).astype(np.float32)
    options = {"filter": "bicubic", "crop": (0, 2, 12, 8)}
    share = read(CPU, matte[1, 0], size, 1, **options).clip(0, 1)
    share = 0.75 * (share if mode == "overlay" else 1 - share)
    for frame, other in [("nv12", None), ("bgra8", "i010"), ("gray16", "rgba16f")]:
        frame, other = noise(random, frame, *size), other and mode != "cut_out" and noise(random, other, *size)
        target = noise(random, "rgba32f", *size, gap=2)
        chosen = {"other": other or None, "color": (0.1, 0.9, 0.4), "transparency": 0.25, "batch_index": 1, **options}
        indwell.blend(on, frame, matte, target, mode=mode, **chosen)
        own = colors_of(frame)
        behind = own * [1, 1, 1, 0] if mode == "cut_out" else colors_of(other) if other else [0.1, 0.9, 0.4, 1]
        assert_allclose(target.pixels, own * (1 - share) + behind * share, atol=1e-5)


@pytest.mark.parametrize("name", ["nv12", "p010", "i422", "uyvy", "rgb10a2"])
def test_blending_in_place_changes_nothing_outside_the_mask(on, random, name):
    image = noise(random, name, 42, 21, yuv="bt709", siting="top_left")
    mask = np.zeros((21, 42), np.uint8)
    mask[4:10, 6:20] = 255
    frame = formats.uploaded(on, image)
    indwell.blend(on, frame, mask, frame, mode="overlay", color=(1, 0, 0))
    if name in RGB:
        assert_array_equal(frame.pixels.numpy(), np.where(mask[..., None], 0xC00003FF, image.pixels))
        return
    red = formats.encoded(image, np.tile([1.0, 0, 0], (21, 42, 1)))
    for got, before, inside in zip(codes_of(frame), codes_of(image), red, strict=True):
        covered = mask[:: round(21 / len(got)), :: 42 // got.shape[1]]
        assert_array_equal(got, np.where(covered, inside.round(), before))


def random_case(random):
    """Gives a function that runs one operation on a device, and returns all that it wrote."""

    def pick(choices):
        return choices[random.integers(len(choices))]

    width, height = pick([4, 12, 132, *random.integers(1, 20, 3) * 2]), int(random.integers(1, 20))
    names = [pick([*RGB, *YUV, *YUV, "nv12", "p010", "rgb8", "rgba8"]) for _ in range(3)]
    gap, seed, kind = pick([0, 0, 1, 4]), random.integers(1 << 30), pick(["read", "write", "crops", "blend"])
    described = {"yuv": pick(ENCODINGS), "siting": pick(SITINGS), "bottom_up": pick([False, False, True])}
    size = pick([(height, width), tuple(random.integers(1, 30, 2))])
    channels, dtype = pick([3, 3, 4] if kind == "write" else [1, 3, 3, 3, 4]), pick(["f4", "f2", "u1"])
    options = {"filter": pick(FILTERS), "fit": pick(FITS), "order": pick(["rgb", "bgr"]), "clamp": pick([False, True])}
    options |= {"layout": pick(["nchw", "nchw", "nhwc"]), "mean": (0.4, 0.5, 0.6), "scale": (2, -3, 4), "pad": 0.5}
    shape = (2, channels, *size) if options["layout"] == "nchw" else (2, *size, channels)
    numbers = (random.random(shape) * (255 if dtype == "u1" else 1.5)).astype(dtype)
    crops = [Crop(random.random((4, 2)) + np.array([(0, 1), (9, -2), (11, 8), (1, 9)])), Crop.of(*random.random(4) * 9)]
    matte, mode = random.uniform(-0.5, 1.5, size).astype(np.float16), pick(["background", "overlay"])

    def run(on):
        image, other, target = (noise(np.random.default_rng(seed), n, width, height, gap, **described) for n in names)
        tensor = numbers.copy()
        if kind == "read":
            indwell.image_to_tensor(on, image, tensor, ImageOptions(**options))
        elif kind == "write":
            indwell.tensor_to_image(on, tensor, target, ImageOptions(**options))
        elif kind == "crops":
            indwell.crops_to_tensor(on, image, crops, tensor, ImageOptions(**options))
        else:
            indwell.blend(on, image, matte, target, other=other, mode=mode, filter=options["filter"])
        return tensor.tobytes() + bytes_of(target)

    return run, (kind, names, width, height, gap, described, shape, dtype, options)


@needs_gpu
def test_gpu_and_cpu_give_the_same_bits(random):
    gpu = indwell.Device("cuda")
    for _ in range(600):
        run, description = random_case(random)
        assert run(gpu) == run(CPU), description


def test_mistakes_are_named_and_write_nothing(on, random):
    x = np.zeros((2, 3, 4, 4), np.uint8)
    y, uv = noise(random, "nv12", 9, 7).pixels
    rgb, matte, boxes = np.zeros((7, 9, 3), np.uint8), np.ones((3, 3), np.float32), np.ones((1, 2, 4), np.float32)
    for words, call in [
        (r"UV plane of 9x7 nv12 has the shape \(4, 5, 2\)", lambda: read(on, Image((y, uv[:3]), "nv12"), (4, 4))),
        ("i420 has 3 planes, and 2", lambda: indwell.image_to_tensor(on, Image((y, uv), "i420"), x)),
        ("p010 is rows of uint16", lambda: indwell.image_to_tensor(on, Image((y, uv), "p010"), x)),
        ("even width", lambda: indwell.image_to_tensor(on, Image(uv, "yuyv"), x)),
        ("siting is 'right'", lambda: indwell.image_to_tensor(on, Image(y, siting="right"), x)),
        ('layout="nchw"', lambda: indwell.image_to_tensor(on, as_tensor(rgb), x)),
        ("114 / 255", lambda: indwell.image_to_tensor(on, rgb, x, ImageOptions(fit="letterbox", pad=114))),
        ("use Crop.of", lambda: indwell.crops_to_tensor(on, rgb, [(5, 5, 2, 2)], x)),
        ("3 images do not fit", lambda: indwell.images_to_tensor(on, [y, y, y], x)),
        (r"images\[1\].*0 high", lambda: indwell.images_to_tensor(on, [y, y[:0]], x)),
        ("shared equally among 3", lambda: indwell.boxes_to_tensor(on, [y, y, y], boxes, None, x)),
        (r"shape \[2, rows, 4 or more\]", lambda: indwell.boxes_to_tensor(on, [y, y], boxes, None, x)),
        ("float32, not float64", lambda: indwell.boxes_to_tensor(on, y, boxes.astype(float), None, x)),
        ("holds 2 numbers", lambda: indwell.boxes_to_tensor(on, y, boxes, [1, 1], x)),
        ("Y plane as gray", lambda: indwell.tensor_to_image(on, matte, Image((rgb[..., 0].copy(), uv), "nv12"))),
        ("U plane and the V plane overlap", lambda: read(on, Image((y.copy(), y, y), "i444"), (4, 4))),
        ("no gaps inside", lambda: indwell.tensor_to_image(on, x, Image(tuple(rgb.transpose(2, 0, 1)), "i444"))),
        ("must be a writable", lambda: indwell.tensor_to_image(on, x, np.frombuffer(bytes(4), "u1").reshape(2, 2))),
        ("Only the matte is resized", lambda: indwell.blend(on, y[1:], matte, rgb)),
        ("not the same image", lambda: indwell.blend(on, rgb[::-1], matte, rgb)),
        ("target with alpha", lambda: indwell.blend(on, y, matte, rgb, mode="cut_out")),
        ("matte has one channel", lambda: indwell.blend(on, y, x, rgb)),
        ("from 0 to 1", lambda: indwell.blend(on, y, matte, rgb, color=(0, 255, 0))),
        ("transparency", lambda: indwell.blend(on, y, matte, rgb, transparency=np.nan)),
    ]:
        with pytest.raises((ValueError, indwell.Error), match=words):
            call()
    assert not x.any()
    assert not rgb.any()


def foreign(tensor, protocol, view=lambda array: array, **more):
    """Another library's view of a tensor's memory. NumPy works out the strides, and never reads it."""
    memory = (ctypes.c_byte * (math.prod(tensor.shape) * tensor.dtype.itemsize)).from_address(tensor.data_ptr())
    part = view(np.frombuffer(memory, tensor.dtype).reshape(tensor.shape))
    if protocol == "dlpack":
        return SimpleNamespace(__dlpack_device__=tensor.__dlpack_device__, __dlpack__=lambda stream: part.__dlpack__())
    return SimpleNamespace(__cuda_array_interface__={**part.__array_interface__, "version": 3, **more})


@needs_gpu
@pytest.mark.parametrize("protocol", ["dlpack", "interface"])
def test_gpu_views_of_other_libraries(random, protocol):
    gpu = indwell.Device("cuda")
    for view in VIEWS.values():
        frame = random.integers(0, 256, (11, 14, 4), np.uint8)
        pixels, x = Tensor.from_numpy(gpu, frame), Tensor.empty(gpu, (3, 6, 9))
        part = foreign(pixels, protocol, view)
        indwell.image_to_tensor(gpu, part, foreign(x, protocol))
        assert_array_equal(x.numpy(), as_tensor(read(CPU, view(frame), (9, 6))))
        indwell.tensor_to_image(gpu, np.ones((1, 1), np.float32), part)
        view(frame)[...] = 255
        assert_array_equal(pixels.numpy(), frame)
        with pytest.raises(ValueError, match="not contiguous"):
            indwell.argmax(gpu, part)


@needs_gpu
def test_gpu_array_interface_names_its_stream_and_may_be_read_only():
    gpu = indwell.Device("cuda")
    stream, x = gpu.create_stream(), Tensor.from_numpy(gpu, np.zeros((256, 256), np.float32))
    indwell.image_to_tensor(gpu, np.ones((1, 1), np.float32), x, stream=stream)
    assert (read(gpu, foreign(x, "interface", stream=stream.cuda_stream), (256, 256), 1) == 1).all()
    with pytest.raises(ValueError, match="read-only"):
        indwell.image_to_tensor(gpu, np.ones((1, 1), "u1"), foreign(x, "interface", data=(x.data_ptr(), True)))


@needs_gpu
def test_gpu_views_of_pytorch(random):
    torch = pytest.importorskip("torch")
    frame = random.integers(0, 256, (3, 20, 30), np.uint8)
    part = torch.from_numpy(frame).cuda()[:, 3:17, 5:26]
    for view in (part, part.permute(1, 2, 0)):
        assert_array_equal(read(indwell.Device("cuda"), view, (9, 6)), read(CPU, frame[:, 3:17, 5:26], (9, 6)))
