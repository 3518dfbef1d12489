"""Corners of single operators, and of the guesses about open sizes, that random graphs do not reach."""

import math

import numpy as np
import pytest
from model_builder import MICROSOFT, Graph, assert_agrees, needs_gpu, on_engine, on_stock, tolerance
from numpy.testing import assert_allclose

import indwell

pytestmark = needs_gpu
CASES = {}


def case(declared, *shapes, opset=23):
    """A model of the input "x", which is declared so and is run at those shapes."""

    def register(build):
        CASES[build.__name__] = build, declared, shapes, opset
        return build

    return register


@case(["n", "c", "h", "w"], (2, 4, 3, 3), (1, 4, 1, 5))
def instance_norm_of_open_channels(g, x):
    return g.op("InstanceNormalization", x, g.weights(4), g.weights(4))


@case(["n", "c", "h", "w"], (2, 4, 3, 3), opset=21)
def group_norm_of_open_channels(g, x):
    return g.op("GroupNormalization", x, g.weights(4), g.weights(4), num_groups=2)


@case(["n", "w"], (2, 7))
def slice_whose_end_is_past_the_axis(g, x):
    return g.op("MatMul", g.slice(x, 1, 0, 512), g.weights((7, 3)))


@case(["n", "h", "w", "d"], (2, 3, 4, 5))
def slices_to_a_large_number(g, x):
    for axis in range(4):
        x = g.slice(g.slice(x, axis, 1, 10**9), axis, -(10**9), 10**9)
    return x


@case(["n"], (1,))
def open_size_that_must_broadcast(g, x):
    return g.op("Mul", g.op("Add", x, g.weights(4)), g.op("Add", x, g.weights((3, 1))))


@case(["n", 1], (1, 1))
def open_size_that_must_be_one(g, x):
    return g.op("Mul", g.op("Add", x, g.weights((4, 1))), g.op("Squeeze", x, g.integers([0])))


@case(["n", 3], (0, 3))
def reshape_that_needs_an_empty_input(g, x):
    return g.op("Reshape", x, g.integers([3, 0]), allowzero=1)


@case([1, 2, "w", 4], (1, 2, 5, 4))
def capped_scores_stay_causal(g, x):
    return g.op("Attention", x, x, x, is_causal=1, softcap=2.0)


@pytest.mark.parametrize("name", CASES)
def test_a_corner_agrees_with_onnxruntime(name):
    build, declared, shapes, opset = CASES[name]
    g = Graph(opset=opset)
    model = g.model(build(g, g.input("x", declared)))
    session, stock = on_engine(model), on_stock(model)
    for shape in shapes:
        feeds = {"x": g.random.normal(size=shape).astype(np.float32)}
        assert_agrees(session.run(feeds), stock.run(None, feeds), 1e-4, f"at {shape}")


@pytest.mark.parametrize("real", [np.float32, np.float16])
def test_a_row_that_attention_zeroes_still_meets_its_values(real):
    g = Graph(real)
    x, values = g.input("x", [1, 2, 2]), g.input("values", [1, 2, 2])
    visible = g.constant([[False, False], [True, False]], np.bool_)
    weights = g.op("Softmax", g.op("Where", visible, g.op("MatMul", x, x), -math.inf))
    session = on_engine(g.model(g.op("MatMul", g.op("Where", g.op("IsNaN", weights), 0, weights), values)), tf32=True)
    (y,) = session.run({"x": np.ones((1, 2, 2), real), "values": np.array([[[1, 2], [3, math.inf]]], real)}).values()
    assert_allclose(y, [[[0, math.nan], [1, math.nan]]])
    assert "attention" in [layer["kind"] for layer in session.describe()["fusion"]["layers"]]


@pytest.mark.parametrize(
    ("real", "channels", "mode", "convolved"),
    [(np.float32, 1, "linear", False), (np.float16, 3, "linear", True), (np.float16, 4, "nearest", False)],
)
def test_a_large_image_of_few_channels_is_resized_in_strips(real, channels, mode, convolved):
    g, shape = Graph(real), (2, channels, 203, 337)
    y = g.op("Resize", g.input("x", [2, channels, 32, 64]), "", "", g.integers(shape), mode=mode)
    y = g.op("Add", y, g.input("other", shape))
    model = g.model(g.op("Conv", y, g.weights((2, channels, 1, 1)), strides=[7, 7]) if convolved else y)
    sizes = {"x": (2, channels, 32, 64), "other": shape}
    session, feeds = on_engine(model), {name: g.random.normal(size=each).astype(real) for name, each in sizes.items()}
    assert_agrees(session.run(feeds), on_stock(model).run(None, feeds), tolerance(real))
    assert any(each["kernel"].startswith("resize_strips") for each in session.profile(sizes)["kernels"])


@pytest.mark.parametrize("kind", ["Attention", "MultiHeadAttention"])
def test_a_scalar_mask_is_refused(kind):
    g = Graph()
    x = g.input("x", [1, 3, 8])
    inputs = (x, g.weights((8, 24)), g.weights(24)) if kind == "Attention" else (x, x, x, "")
    with pytest.raises(indwell.Error, match="its mask is a scalar"):
        on_engine(g.model(g.op(kind, *inputs, g.constant(1, np.int32), num_heads=2, domain=MICROSOFT)))
