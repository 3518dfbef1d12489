"""`Col2Im` and `DeformConv`, with seeded random windows."""

import math

import numpy as np
import pytest
from model_builder import Graph, assert_agrees, needs_gpu, on_engine, on_stock, tolerance
from onnx.reference import ReferenceEvaluator

import indwell

pytestmark = needs_gpu


def random_windows(g, axes, tiles=False):
    """The kernel, the attributes, and a function from an image's sizes to its windows' positions."""
    kernel, strides, dilations = (g.random.integers(1, most, axes) for most in (5, 4, 3))
    if tiles:
        strides, dilations = kernel, np.ones(axes, int)
    pads = g.random.integers(0, 3, (2, axes))
    attributes = {"strides": strides.tolist(), "dilations": dilations.tolist(), "pads": pads.ravel().tolist()}
    return kernel, attributes, lambda sizes: (sizes + pads.sum(0) - (kernel - 1) * dilations - 1) // strides + 1


@pytest.mark.parametrize("seed", range(24))
def test_columns_are_summed_into_an_image(seed):
    g = Graph(seed=seed)
    axes = [2, 2, 3][seed % 3]
    kernel, attributes, positions = random_windows(g, axes, tiles=seed % 4 == 0)
    inputs = g.input("x", ["n", 3 * int(kernel.prod()), "l"]), g.input("image", [axes], np.int64), g.integers(kernel)
    model = g.model(g.op("Col2Im", *inputs, **attributes))
    # Over three axes, ONNX Runtime misplaces padding that differs between the ends.
    session, stock = on_engine(model), on_stock(model) if axes == 2 else ReferenceEvaluator(model)
    for batch in (1, 2):
        image = g.random.integers(7, 11, axes)
        x = g.random.normal(size=(batch, 3 * kernel.prod(), positions(image).prod())).astype(np.float32)
        x[0, 0, 0] = np.inf  # which must reach its own place alone
        assert_agrees(session.run({"x": x, "image": image}), stock.run(None, {"x": x, "image": image}), 1e-6)


def test_columns_that_do_not_make_the_image_are_refused():
    g = Graph()
    model = g.model(g.op("Col2Im", g.input("x", [1, 4, "l"]), g.integers([4, 4]), g.integers([2, 2])))
    with pytest.raises(indwell.Error, match=r"Col2Im.*\[1, 4, 9\]"):
        on_engine(model).run({"x": np.zeros((1, 4, 8), np.float32)})


@pytest.mark.parametrize("seed", range(16))
def test_a_deformed_convolution_agrees_with_onnxruntime(seed):
    g = Graph(seed=seed)
    kernel, attributes, positions = random_windows(g, 2)
    groups, offset_groups = (int(g.random.choice([1, 2, 4])) for _ in range(2))
    taps = offset_groups * int(kernel.prod())
    weights = g.weights((12, 8 // groups, *kernel), 8 // groups * math.prod(kernel))
    inputs = [g.input("x", ["n", 8, "h", "w"]), weights, g.input("offsets", ["n", 2 * taps, "y", "z"])]
    inputs += [g.weights(12) if seed % 2 else "", g.input("mask", ["n", taps, "y", "z"]) if seed % 3 else ""]
    model = g.model(g.op("DeformConv", *inputs, group=groups, offset_group=offset_groups, **attributes))
    narrowed = seed % 4 == 0
    session, stock = on_engine(model, precision="fp16" if narrowed else "model"), on_stock(model)
    for batch in (1, 2):
        image = g.random.integers(7, 12, 2)
        shapes = {"x": (8, *image), "offsets": (2 * taps, *positions(image)), "mask": (taps, *positions(image))}
        feeds = {x.name: 2 * g.random.normal(size=(batch, *shapes[x.name])).astype("f") for x in model.graph.input}
        assert_agrees(session.run(feeds), stock.run(None, feeds), tolerance(np.float32, narrowed))
