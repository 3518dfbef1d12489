"""`Tiler`, on the CPU device and on a GPU or the emulator, against one run on the whole frame."""

import numpy as np
import pytest
from model_builder import EMULATED, Graph, needs_gpu, on_stock

import indwell

MIB = 1 << 20


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def device(request):
    return indwell.Device(request.param)


def convolve(g, x, inputs, outputs, stride=1):
    return g.op("Conv", x, g.weights((outputs, inputs, 3, 3), 9 * inputs), pads=[1] * 4, strides=[stride] * 2)


def enlarge(g, x, times):
    return g.op("Resize", x, "", g.constant([1, 1, times, times], np.float32))


def upscaler(g, x):
    return g.op("DepthToSpace", convolve(g, g.op("Relu", convolve(g, x, 3, 4)), 4, 12), blocksize=2, mode="CRD")


def u_net(g, x):
    """It fails unless the sides are multiples of 4."""
    deep = convolve(g, convolve(g, x, 3, 2, 2), 2, 3, 2)
    return g.op("Add", x, enlarge(g, deep, 4))


def encoder(g, x):
    return convolve(g, convolve(g, x, 3, 2, 2), 2, 5, 2)


def tripler(g, x):
    return enlarge(g, convolve(g, x, 3, 1), 3)


def model_of(network, real=np.float32, shape=("n", 3, "h", "w")):
    g = Graph(real)
    return g.model(network(g, g.input("x", list(shape))))


def load(model, device):
    return indwell.Session(model.SerializeToString(), device, tf32=False, intra_op_threads=1)


def noise(shape, dtype=np.float32):
    return np.random.default_rng(5).uniform(0, 1, shape).astype(dtype)


def whole(model, frames, info):
    """Stock ONNX Runtime's result on the frames, padded at their edges to the multiple."""
    padding = [(0, 0), (0, 0), *((0, -side % info.multiple) for side in frames.shape[2:])]
    (result,) = on_stock(model).run(None, {"x": np.pad(frames, padding, "edge")})
    return result[..., : info.output_height, : info.output_width]


@pytest.mark.parametrize(
    ("network", "overlap", "multiple", "scale"),
    [(upscaler, 2, 1, 2), (u_net, 4, 4, 1), (encoder, 4, 4, 1 / 4), (tripler, 1, 1, 3)],
)
@pytest.mark.parametrize("seed", range(8))
def test_tiles_equal_the_whole(device, network, overlap, multiple, scale, seed):
    if device.is_gpu and seed > 1 and EMULATED:
        pytest.skip("the CPU device has the same geometry, and the emulator is slow")
    random = np.random.default_rng(seed)
    width, height = (int(side) for side in random.integers(50, 90, 2)) if seed < 6 else [(1, 1), (131, 2)][seed - 6]
    tile, blend = random.integers(36, 50, 2), seed % 4
    model = model_of(network)
    given = multiple if seed % 2 else 0
    tiler = indwell.Tiler(load(model, device), width, height, tile=tile, overlap=overlap, blend=blend, multiple=given)
    info = tiler.info
    assert (info.multiple, info.output_width, info.output_height) == (
        multiple,
        *np.ceil(np.multiply([width, height], scale)),
    )
    assert info.tile_width <= tile[0]
    assert info.tile_height <= tile[1]
    assert seed >= 6 or min(info.columns, info.rows) > 1
    frames = noise((2, 3, height, width))
    np.testing.assert_allclose(tiler.run(frames), whole(model, frames, info), atol=1e-5)


def test_a_model_that_takes_any_size_is_cut_in_step_with_its_strides(device):
    def network(g, x):
        deep = enlarge(g, encoder(g, x), 4)
        return g.op("Slice", deep, g.integers([0, 0]), g.op("Shape", x, start=2), g.integers([2, 3]))

    model, frames = model_of(network), noise((1, 3, 41, 135))
    tiler = indwell.Tiler(load(model, device), 135, 41, tile=50, overlap=4)
    assert (tiler.info.multiple, tiler.info.columns > 2) == (1, True)
    np.testing.assert_allclose(tiler.run(frames), whole(model, frames, tiler.info), atol=1e-5)


@pytest.mark.parametrize(("width", "height"), [(75, 50), (20, 24), (32, 70)])
def test_a_model_of_fixed_size_gives_the_tile(device, width, height):
    tiler = indwell.Tiler(load(model_of(upscaler, shape=(1, 3, 24, 32)), device), width, height)
    assert (tiler.info.tile_width, tiler.info.tile_height, tiler.info.overlap) == (32, 24, 3)
    frames = noise((1, 3, height, width))
    padded = np.pad(frames, [(0, 0), (0, 0), (0, 0), (0, max(32 - width, 0))], "edge")
    np.testing.assert_allclose(tiler.run(frames), whole(model_of(upscaler), padded, tiler.info), atol=1e-5)


@pytest.mark.parametrize("dtype", [np.uint8, np.float16])
def test_channels_last_in_other_types_and_a_named_output(device, dtype):
    g = Graph(dtype)
    x = g.input("x", [1, "h", "w", 3])
    planes = g.op(
        "MaxPool", g.cast(g.op("Transpose", x, perm=[0, 3, 1, 2]), np.float32), kernel_shape=[3, 3], pads=[1] * 4
    )
    model = g.model(g.op("Identity", x), second := g.op("Transpose", g.cast(planes, dtype), perm=[0, 2, 3, 1]))
    tiler = indwell.Tiler(load(model, device), 45, 31, tile=16, overlap=1, blend=3, layout="nhwc", output=second)
    frames, result = (noise((1, 31, 45, 3)) * 255).astype(dtype), np.zeros((1, 31, 45, 3), dtype)
    assert tiler.run(frames, result) is result
    np.testing.assert_array_equal(result, on_stock(model).run(None, {"x": frames})[1])


def blank(pixels, width, height, **how):
    """An image of random bytes, and its arrays."""
    random, half = np.random.default_rng(6), (-(-height // 2), -(-width // 2))
    shapes = {
        "nv12": [(height, width), (*half, 2)],
        "i420": [(height, width), half, half],
        "bgra8": [(height, width, 4)],
    }
    planes = tuple(random.integers(40, 200, shape, np.uint8) for shape in shapes[pixels])
    return indwell.Image(planes if len(planes) > 1 else planes[0], pixels, **how), planes


def recolour(g, x):
    return g.op("Sigmoid", convolve(g, x, 3, 3))


@pytest.mark.parametrize(
    ("network", "pixels", "how"),
    [
        (upscaler, "nv12", {"siting": "left"}),
        (recolour, "i420", {"siting": "top_left"}),
        (recolour, "nv12", {"siting": "left", "bottom_up": True}),
        (upscaler, "bgra8", {"bottom_up": True}),
    ],
)
def test_images_have_no_seams_in_their_chroma_either(device, network, pixels, how):
    model, options = model_of(network), indwell.ImageOptions(order="bgr", mean=0.25, scale=2)
    width, height = 45, 38 if "bottom_up" in how else 37
    tiler = indwell.Tiler(load(model, device), width, height, tile=21, overlap=2, multiple=1)
    source, _ = blank(pixels, width, height, **how)
    (tiled, got), (at_once, wanted) = (
        blank(pixels, tiler.info.output_width, tiler.info.output_height, **how) for _ in "ab"
    )
    tiler.run_image(source, tiled, options)

    frame = np.empty((1, 3, height, width), np.float32)
    indwell.image_to_tensor(device, source, frame, options)
    indwell.tensor_to_image(device, whole(model, frame, tiler.info), at_once, options)
    for plane, expected in zip(got, wanted, strict=True):
        np.testing.assert_allclose(np.int32(plane), expected, atol=1)
        assert (plane != expected).mean() < 0.002


def test_tiles_that_disagree_fade_into_each_other(device):
    """Each tile comes out as its own mean, which a hard cut would show as a step."""

    def network(g, x):
        return g.op("Add", g.op("Mul", x, 0), g.op("GlobalAveragePool", x))

    ramps = np.float32(np.add.outer(np.arange(60), np.arange(70)))[None, None]
    session = load(model_of(network, shape=(1, 1, "h", "w")), device)
    steps = {}
    for blend in (1, 8):
        result = indwell.Tiler(session, 70, 60, tile=32, overlap=2, blend=blend, multiple=4).run(ramps)[0, 0]
        steps[blend] = np.array([np.abs(np.diff(result, axis=axis)).max() for axis in (0, 1)])
    assert (steps[8] < steps[1] / 4).all()
    assert (steps[8] <= 32 / 9).all()


def hungry(g, x):
    """Over 250 bytes of scratch for each pixel, and little arithmetic."""
    return g.op("MaxPool", enlarge(g, x, 8), kernel_shape=[2, 2], dilations=[9, 9], strides=[8, 8], pads=[1] * 4)


def test_the_tile_follows_the_memory(device):
    model, frames = model_of(hungry, shape=(1, 1, "h", "w")), noise((1, 1, 240, 280))
    session = load(model, device)
    tilers = [indwell.Tiler(session, 280, 240, memory=memory, overlap=1, multiple=1) for memory in (MIB, 6 * MIB)]
    assert MIB / 2 < tilers[0].info.memory <= MIB < tilers[1].info.memory <= 6 * MIB
    np.testing.assert_allclose(tilers[1].run(frames), whole(model, frames, tilers[1].info), atol=1e-5)
    with pytest.raises(indwell.Error, match=r"even tiles of \d+ by \d+.* `memory` is 1000") as refusal:
        indwell.Tiler(session, 280, 240, memory=1000, multiple=1)
    assert refusal.value.bytes_needed > 1000


def test_a_frame_too_large_for_the_budget_runs_in_it_even_after_the_room_shrinks(device):
    model, frames = model_of(hungry, shape=(1, 1, "h", "w")), noise((1, 1, 300, 380))
    session = load(model, device)
    device.set_budget(26 * MIB)
    with pytest.raises(indwell.Error, match="budget"):
        session.run({"x": frames})
    tiler = indwell.Tiler(session, 380, 300, overlap=1, multiple=1)
    before = tiler.info
    device.set_budget(12 * MIB)
    np.testing.assert_allclose(tiler.run(frames), whole(model, frames, before), atol=1e-5)
    assert tiler.info.columns * tiler.info.rows > before.columns * before.rows > 1


@needs_gpu
def test_a_warm_frame_replays_one_graph_in_memory_that_is_there():
    device = indwell.Device("cuda")
    stream, session = device.create_stream(), load(model_of(tripler), device)
    tiler = indwell.Tiler(session, 40, 30, tile=16, overlap=1, multiple=1, stream=stream)
    frames = indwell.Tensor.from_numpy(device, noise((1, 3, 30, 40)))
    result = tiler.run(frames, stream=stream)
    before = device.stats()
    tiler.run(frames, result, stream=stream)
    after = device.stats()
    assert after["replays"] - before["replays"] == tiler.info.columns * tiler.info.rows
    assert all(after[key] == before[key] for key in ("plain_runs", "captures", "reserved"))


def classifier(g, x):
    return g.op("Flatten", g.op("GlobalAveragePool", x))


def shrinking(g, x):
    return g.op("Conv", x, g.weights((1, 3, 3, 3)))


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (model_of(classifier), {}, r"has shape \[1, 3\], and a tile has rank 4"),
        (model_of(shrinking), {}, "254 by 254, which is no whole number of times"),
        (model_of(lambda g, x: g.op("Add", x, g.input("y", [1]))), {}, "has 2 inputs"),
        (model_of(lambda g, x: g.op("Abs", x), np.int32), {}, "tensors of float32, float16 or uint8"),
        (model_of(tripler), {"layout": "nhwc"}, "channels first. Check `layout`"),
        (model_of(tripler), {"output": "y"}, "no output 'y'"),
        (model_of(tripler), {"tile": 16, "overlap": 8}, "side of 16 is too short for an overlap of 8"),
        (model_of(tripler), {"tile": (16, 0)}, "give both"),
        (model_of(tripler), {"multiple": 10**6}, "the limit is 4096"),
        (model_of(u_net), {"multiple": 3}, "set `multiple`"),
    ],
)
def test_what_cannot_be_tiled_is_named(model, options, message):
    with pytest.raises(indwell.Error, match=message):
        indwell.Tiler(load(model, "cpu"), 50, 40, **options)


def test_a_wrong_frame_is_named_and_nothing_is_written(device):
    tiler = indwell.Tiler(load(model_of(tripler), device), 5, 4, multiple=1)
    frames, result = noise((1, 3, 4, 5)), np.full((1, 1, 12, 15), 7, np.float32)
    for given, target, message in [
        (noise((1, 3, 5, 4)), result, r"input has shape \[1, 3, 5, 4\], and the tiler's has \[1, 3, 4, 5\]"),
        (np.float16(frames), result, "input holds float16"),
        (frames, result[:, :, :11], r"the tiler's has \[1, 1, 12, 15\]"),
    ]:
        with pytest.raises(indwell.Error, match=message):
            tiler.run(given, target)
    assert (result == 7).all()
    gray = np.full((12, 14), 7, np.uint8)
    with pytest.raises(indwell.Error, match="target is 14 by 12 pixels, and the tiler's is 15 by 12"):
        tiler.run_image(np.zeros((4, 5, 3), np.uint8), gray)
    assert (gray == 7).all()
