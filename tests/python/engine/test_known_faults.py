"""The right results where an earlier rewriter of ours, or ONNX Runtime, has given wrong ones."""

import math

import numpy as np
import onnx
import pytest
from model_builder import Graph, assert_agrees, needs_gpu, on_engine, on_stock, run
from numpy.testing import assert_allclose, assert_array_equal

import indwell

pytestmark = needs_gpu
INVALID_MODEL, OUT_OF_MEMORY = 22, 30


def image(values, dtype=np.float32):
    return np.asarray(values, dtype).reshape(1, 1, 1, -1)


@pytest.mark.parametrize("size", ["h", 24])
def test_shapes_in_the_file_are_not_trusted(size):
    g = Graph()
    y = g.op("Relu", g.op("Conv", g.input("x", [1, 1, 16, 16]), np.ones((2, 1, 3, 3))))
    model = onnx.shape_inference.infer_shapes(g.model(y, (g.op("Shape", y), np.int64)))
    assert model.graph.value_info
    model.graph.input[0].CopyFrom(onnx.helper.make_tensor_value_info("x", 1, [1, 1, size, size]))
    session = on_engine(model)
    made, shape = session.run({"x": np.ones((1, 1, 24, 24), np.float32)}).values()
    assert_array_equal(made, np.full((1, 2, 22, 22), 9))
    assert shape.tolist() == [1, 2, 22, 22]
    assert 14 not in session.outputs[0].shape


@pytest.mark.parametrize("level", [0.5, 0])
def test_a_frequency_that_cancels_has_a_phase(level):
    """A vocoder's source is constant while nothing is voiced, and one NaN would spread over all its audio."""
    g = Graph()
    spectrum = g.op("STFT", g.input("x", [1, "t", 1]), g.integers(4), "", g.integers(8))
    real, imaginary = (g.op("Gather", spectrum, g.integers(part), axis=3) for part in (0, 1))
    x = np.concatenate([np.full(8, level), g.random.normal(size=12)]).astype(np.float32)
    phases = run(g.model(g.op("Atan", g.op("Div", imaginary, real))), x=x.reshape(1, -1, 1))[0]
    assert np.isfinite(phases).all()
    expected = np.fft.rfft(x[12:])
    assert_allclose(phases[3], np.arctan(expected.imag / expected.real), atol=1e-5)


TINY = np.float32(1e-40)
LARGEST = np.finfo(np.float32).max
CHAINS = {
    "floor": (lambda g, x: g.op("Floor", g.op("Div", g.op("Mul", x, 41), 41)), np.arange(200), np.arange(200)),
    "cube": (lambda g, x: g.op("Tanh", g.op("Pow", g.op("Sub", x, 128), 3)), [127.3], [math.tanh(-(0.7**3))]),
    "subnormal": (lambda g, x: g.op("Div", x, TINY), [0, 2**-120], [0, 2**-120 / float(TINY)]),
    "clip below": (lambda g, x: g.op("Clip", x, 0), [-1, 2, math.inf], [0, 2, LARGEST]),
    "clip above": (lambda g, x: g.op("Clip", x, "", 0), [-math.inf, -1, 2], [-LARGEST, -1, 0]),
    "shifts": (lambda g, x: g.op("Sub", g.op("Add", g.op("Mul", x, 1e-30), 1), 1), [math.inf, 0], [math.inf, 0]),
    "negative zero": (lambda g, x: g.op("Reciprocal", g.op("Neg", g.op("Abs", x))), [0, 2], [-math.inf, -0.5]),
    "zero times": (lambda g, x: g.op("Mul", x, 0), [math.inf, 2], [math.nan, 0]),
    "scale by infinity": (lambda g, x: g.op("Mul", g.op("Sub", x, 1), math.inf), [0, 2], [-math.inf, math.inf]),
}


@pytest.mark.parametrize("name", CHAINS)
@pytest.mark.parametrize("after_convolution", [False, True])
def test_an_element_wise_chain_keeps_its_order(name, after_convolution):
    build, given, expected = CHAINS[name]
    g = Graph()
    x = g.input("x", [1, 1, 1, "w"])
    y = build(g, g.op("Conv", x, np.ones((1, 1, 1, 1))) if after_convolution else x)
    assert_allclose(run(g.model(y), x=image(given)), image(expected), rtol=1e-4)


@pytest.mark.parametrize("kind", ["Conv", "ConvTranspose"])
@pytest.mark.parametrize("poison", [math.inf, math.nan])
@pytest.mark.parametrize("real", [np.float32, np.float16])
@pytest.mark.parametrize(("channels", "groups", "stride"), [(6, 3, 1), (8, 2, 2), (5, 1, 2), (32, 8, 3), (3, 3, 2)])
def test_inf_and_nan_reach_only_their_own_group_and_window(kind, poison, real, channels, groups, stride):
    g = Graph(real)
    weights = g.random.uniform(0.1, 0.3, (channels, channels // groups, 3, 2))
    model = g.model(g.op(kind, g.input("x", [2, channels, 7, 7]), weights, group=groups, strides=[stride] * 2))
    x = np.ones((2, channels, 7, 7), real)
    x[0, 1, 3, 3] = poison
    assert_agrees(on_engine(model, tf32=True).run({"x": x}), on_stock(model).run(None, {"x": x}), 1e-2)


@pytest.mark.parametrize("channels", [1, 8])
@pytest.mark.parametrize(
    ("length", "attributes", "expected"),
    [
        (4, {"strides": [1, 2], "pads": [0, 1, 0, 1], "ceil_mode": 1}, [2 / 3, 1, 1 / 2]),
        (4, {"strides": [1, 2], "ceil_mode": 1}, [1, 1]),
        (2, {"strides": [1, 2]}, [1]),
        (1, {"strides": [1, 2], "pads": [0, 1, 0, 0]}, [1 / 2]),
    ],
)
def test_an_average_never_counts_cells_past_the_pads(channels, length, attributes, expected):
    g = Graph()
    y = g.op("AveragePool", g.input("x", [1, channels, 1, "w"]), kernel_shape=[1, 3], count_include_pad=1, **attributes)
    made = run(g.model(y), x=np.ones((1, channels, 1, length), np.float32))
    assert_allclose(made, image(expected).repeat(channels, 1), rtol=1e-6)


def test_a_shared_weight_is_on_the_device_once():
    def bytes_held(layers):
        g = Graph()
        x, weights = g.input("x", [1, 128, 4, 4]), g.weights((128, 128, 3, 3))
        for _ in range(layers):
            x = g.op("Mul", g.op("Conv", x, weights, pads=[1] * 4), g.weights((128, 1, 1)))
        device = indwell.Device("cuda")
        session = indwell.Session(g.model(x).SerializeToString(), device, executor="engine")
        assert session.describe()["fusion"]["fused_convolutions"] == layers
        return device.stats()["by_purpose"]["weights"]

    assert bytes_held(150) <= 2 * bytes_held(1)


def test_a_load_that_lacked_memory_leaves_the_next_on_the_engine():
    g = Graph()
    model = g.model(g.op("MatMul", g.input("x", [1, 1024]), np.ones((1024, 1024)))).SerializeToString()
    device = indwell.Device("cuda", budget=2 << 20)
    with pytest.raises(indwell.Error) as failure:
        indwell.Session(model, device)
    assert failure.value.code == OUT_OF_MEMORY
    device.set_budget(64 << 20)
    assert indwell.Session(model, device).describe()["executor"] == "engine"


def test_a_growing_cache_builds_no_graph_for_each_length():
    g = Graph()
    session = on_engine(g.model(g.op("Concat", g.input("past", ["n", 8]), g.op("Neg", g.input("x", [1, 8])), axis=0)))
    past = np.zeros((0, 8), np.float32)
    for token in range(100):
        (past,) = session.run({"past": past, "x": np.full((1, 8), token, np.float32)}).values()
    assert_array_equal(past[:, 0], -np.arange(100))
    assert session.stats()["captures"] == 1


@pytest.mark.parametrize("channels", [1, 8])
def test_a_pad_of_zeros_counts_in_the_maximum_after_it(channels):
    g = Graph()
    padded = g.op("Pad", g.input("x", [1, channels, 3, 3]), g.integers([0, 0, 1, 1, 0, 0, 1, 1]))
    made = run(g.model(g.op("MaxPool", padded, kernel_shape=[3, 3])), x=np.full((1, channels, 3, 3), -1, np.float32))
    assert_array_equal(made[0, -1], [[0, 0, 0], [0, -1, 0], [0, 0, 0]])


SUMS = {
    "ReduceMean": (lambda g, x: g.op("ReduceMean", x, g.integers([2, 3])), 3),
    "GlobalAveragePool": (lambda g, x: g.op("GlobalAveragePool", x), 3),
    "mean of a convolution": (lambda g, x: g.op("GlobalAveragePool", g.op("Conv", x, np.ones((4, 1, 1, 1)))), 3),
    "AveragePool": (lambda g, x: g.op("AveragePool", x, kernel_shape=[256, 256]), 3),
    "ReduceL2": (lambda g, x: g.op("ReduceL2", x), 768),
    "ReduceLogSum": (lambda g, x: g.op("ReduceLogSum", x), math.log(3 * 65536)),
    "LogSoftmax": (lambda g, x: g.op("LogSoftmax", g.reshape(x, [-1])), -math.log(65536)),
    "LpNormalization": (lambda g, x: g.op("LpNormalization", g.reshape(x, [-1])), 1 / 256),
    "InstanceNormalization": (lambda g, x: g.op("InstanceNormalization", x, [1], [2]), 2),
    "LayerNormalization": (lambda g, x: g.op("LayerNormalization", g.reshape(x, [-1]), np.ones(1), np.full(1, 2)), 2),
    "RMSNormalization": (lambda g, x: g.op("RMSNormalization", g.op("Mul", x, 100), np.ones(256)), 1),
}


@pytest.mark.parametrize("name", SUMS)
def test_sums_of_halves_are_kept_in_floats(name):
    build, expected = SUMS[name]
    g = Graph(np.float16, opset=23)
    y = build(g, g.input("x", [1, 1, 256, 256]))
    assert_allclose(run(g.model(y), x=np.full((1, 1, 256, 256), 3, np.float16)), expected, rtol=2e-3)


@pytest.mark.parametrize("kind", ["Mul", "BatchNormalization"])
@pytest.mark.parametrize(("given", "weight", "scale"), [(2**-10, 512, 256), (2**14, 2**-13, 2**-13)])
def test_a_scale_is_not_folded_into_halves(kind, given, weight, scale):
    g = Graph(np.float16)
    y = g.op("Conv", g.input("x", [1, 8, 2, 2]), np.full((2, 8, 1, 1), weight))
    if kind == "Mul":
        y = g.op("Mul", y, [[[scale]], [[1]]])
    else:
        y = g.op(kind, y, [scale, 1], [0, 0], [0, 0], [1, 1], epsilon=0.0)
    made = run(g.model(y), x=np.full((1, 8, 2, 2), given, np.float16))
    assert made[0, :, 0, 0].tolist() == [8 * given * weight * scale, 8 * given * weight]


EMPTY = {
    "Conv": (lambda g, x: g.op("Conv", x, np.ones((5, 4, 3, 3))), (0, 5, 4, 4)),
    "ConvTranspose": (lambda g, x: g.op("ConvTranspose", x, np.ones((4, 5, 2, 2))), (0, 5, 7, 7)),
    "MaxPool": (lambda g, x: g.op("MaxPool", x, kernel_shape=[2, 2]), (0, 4, 5, 5)),
    "GlobalAveragePool": (lambda g, x: g.op("GlobalAveragePool", x), (0, 4, 1, 1)),
    "InstanceNormalization": (lambda g, x: g.op("InstanceNormalization", x, np.ones(4), np.ones(4)), (0, 4, 6, 6)),
    "Resize": (lambda g, x: g.op("Resize", x, "", [1, 1, 1.5, 2], mode="linear"), (0, 4, 9, 12)),
    "Resize to sizes": (lambda g, x: g.op("Resize", x, "", "", g.op("Shape", x), mode="linear"), (0, 4, 6, 6)),
    "Reshape": (lambda g, x: g.reshape(x, [0, -1]), (0, 144)),
    "ReduceMean": (lambda g, x: g.op("ReduceMean", x, g.integers([-1])), (0, 4, 6, 1)),
    "Softmax": (lambda g, x: g.op("Softmax", x, axis=0), (0, 4, 6, 6)),
    "TopK": (lambda g, x: g.several(2, "TopK", x, g.integers([2]))[0], (0, 4, 6, 2)),
    "Attention": (lambda g, x: g.op("Attention", x, x, x), (0, 4, 6, 6)),
    "Einsum": (lambda g, x: g.op("Einsum", x, x, equation="bcij,bckj->bik"), (0, 6, 6)),
    "GRU": (lambda g, x: g.op("GRU", g.reshape(x, [6, -1, 24]), np.ones((1, 6, 24)), np.ones((1, 6, 2))), (6, 1, 0, 2)),
}


@pytest.mark.parametrize("name", EMPTY)
def test_an_empty_batch_gives_empty_results(name):
    build, shape = EMPTY[name]
    g = Graph(opset=23)
    session = on_engine(g.model(build(g, g.input("x", ["n", 4, 6, 6]))), tf32=True)
    assert [y.shape for y in session.run({"x": np.zeros((0, 4, 6, 6), np.float32)}).values()] == [shape]


@pytest.mark.parametrize("kind", ["Conv", "ConvTranspose"])
@pytest.mark.parametrize(
    "attributes", [{"group": 0}, {"dilations": [2**31, 1]}, {"strides": [0, 1]}, {"pads": [2**40, 0, 0, 0]}], ids=str
)
def test_an_absurd_window_is_refused_at_load(kind, attributes):
    g = Graph()
    with pytest.raises(indwell.Error, match=f"{kind}.*{next(iter(attributes))}") as failure:
        on_engine(g.model(g.op(kind, g.input("x", [1, 2, 4, 4]), np.ones((2, 2, 2, 2)), **attributes)))
    assert failure.value.code == INVALID_MODEL
