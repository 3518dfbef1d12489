"""Seeded random networks, as ONNX Runtime's quantiser leaves them, against that runtime on the CPU."""

import logging
import os

import numpy as np
import onnx
import pytest
from model_builder import Graph, needs_gpu, on_engine, on_stock
from onnxruntime import quantization

pytestmark = needs_gpu
FIRST, END = map(int, os.environ.get("INDWELL_SEEDS", "0:200").split(":"))
SEEDS = range(FIRST, FIRST + (END - FIRST) // 8)


def convolution(g, x, inputs, outputs, kernel=3, groups=1, stride=1):
    w = g.weights((outputs, inputs // groups, kernel, kernel), inputs // groups * kernel**2)
    return g.op("Conv", x, w, g.weights(outputs, 9), group=groups, pads=[kernel // 2] * 4, strides=[stride] * 2)


def residual(g, x, width):
    inner = g.op("Relu", convolution(g, x, width, width))
    return g.op("Relu", g.op("Add", convolution(g, inner, width, width), x))


def separable(g, x, width):
    return convolution(g, g.op("Clip", convolution(g, x, width, width, groups=width), 0, 6), width, width, 1)


def pooled(g, x, width):
    return g.op("MaxPool", convolution(g, x, width, width, 1), kernel_shape=[2, 2], pads=[0, 0, 1, 1])


def gated(g, x, width):
    return g.op("Mul", x, g.op("Sigmoid", convolution(g, g.op("GlobalAveragePool", x), width, width, 1)))


def joined(g, x, width):
    # A mean of nine levels is never a tie.
    mean = g.op("AveragePool", x, kernel_shape=[3, 3], pads=[1] * 4, count_include_pad=1)
    parts = g.op("LeakyRelu", convolution(g, x, width, 8)), mean
    return convolution(g, g.op("Concat", *parts, axis=1), width + 8, width, 1)


def classifier(g, width, blocks):
    x = g.op("Relu", convolution(g, g.input("x", ["n", 3, 9, 8]), 3, width, stride=2))
    for block in blocks:
        x = block(g, x, width)
    x = g.op("Flatten", g.op("GlobalAveragePool", x))
    return g.op("Gemm", x, g.weights((12, width), width), g.weights(12), transB=1), (2, 3, 9, 8)


def encoder(g, width):
    def linear(x, inputs, outputs):
        return g.op("Add", g.op("MatMul", x, g.weights((inputs, outputs), inputs)), g.weights(outputs))

    def heads(order):
        return g.op("Transpose", g.reshape(linear(x, width, width), [0, 0, 2, -1]), perm=order)

    x = g.input("x", [1, "n", width])
    scores = g.op("Softmax", g.op("Div", g.op("MatMul", heads([0, 2, 1, 3]), heads([0, 2, 3, 1])), 4))
    mixed = g.reshape(g.op("Transpose", g.op("MatMul", scores, heads([0, 2, 1, 3])), perm=[0, 2, 1, 3]), [0, 0, width])
    x = g.op("LayerNormalization", g.op("Add", linear(mixed, width, width), x), g.weights(width), g.weights(width))
    return linear(g.op("Gelu", linear(x, width, 2 * width)), 2 * width, width), (1, 7, width)


class Samples(quantization.CalibrationDataReader):
    def __init__(self, feeds):
        self.rest = [feeds]

    def get_next(self):
        return self.rest.pop() if self.rest else None


def quantised(g, network, form, folder, per_channel=True, signed=False):
    """The original, the quantised model and an input. Weights of 7 bits keep ONNX Runtime's sums from saturating."""
    y, shape = network
    model, feeds = g.model(y), {"x": g.random.normal(size=shape).astype(np.float32)}
    onnx.save(model, folder / "real.onnx")
    paths, options = (
        (folder / "real.onnx", folder / "quantised.onnx"),
        {"per_channel": per_channel, "reduce_range": True},
    )
    logging.disable(logging.WARNING)
    if form == "dynamic":
        quantization.quantize_dynamic(*paths, **options)
    else:
        activations = quantization.QuantType.QInt8 if signed else quantization.QuantType.QUInt8
        quantization.quantize_static(
            *paths, Samples(feeds), quantization.QuantFormat[form], activation_type=activations, **options
        )
    return model, onnx.load(paths[1]), feeds


@pytest.mark.parametrize("seed", SEEDS)
def test_a_quantised_network_agrees_with_onnxruntime(seed, tmp_path):
    g = Graph(seed=seed)
    form = ["QDQ", "QOperator", "dynamic"][seed % 3]
    width = int(g.random.choice([8, 16, 20]))
    blocks = g.random.choice([residual, separable, pooled, gated, joined], 3)
    network = encoder(g, width) if seed % 4 == 3 else classifier(g, width, blocks)
    real, model, feeds = quantised(g, network, form, tmp_path, *(g.random.random(2) < 0.5).tolist())
    (actual,) = on_engine(model, tf32=seed % 4 != 3).run(feeds).values()
    (expected,), (ideal,) = on_stock(model).run(None, feeds), on_stock(real).run(None, feeds)
    # A sum that lands on a tie may go either way, and moves what follows a little.
    assert np.linalg.norm(actual - expected) <= 0.3 * np.linalg.norm(ideal - expected)


@pytest.mark.parametrize("seed", range(12))
def test_a_quantised_residual_keeps_its_levels_in_any_tiling(seed, tmp_path, monkeypatch):
    monkeypatch.setenv("INDWELL_TILING_SEED", str(seed))
    g = Graph(seed=seed)
    x = convolution(g, g.input("x", [1, 8, 5, 6]), 8, 120, 1)
    joined = g.op("Add", convolution(g, x, 120, 120, 1), convolution(g, x, 120, 120, 1) if seed % 2 else x)
    _, model, feeds = quantised(g, (convolution(g, joined, 120, 120, 1), (1, 8, 5, 6)), "QDQ", tmp_path)
    (actual,), (expected,) = on_engine(model).run(feeds).values(), on_stock(model).run(None, feeds)
    level = np.diff(np.unique(expected)).min()
    assert np.abs(actual - expected).max() <= 2.1 * level
    assert np.mean(actual != expected) < 0.05


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("length", [1, 9])
def test_a_quantised_lstm_is_no_further_from_its_original_than_in_onnxruntime(per_channel, length, tmp_path):
    g = Graph()
    matrices = g.weights((2, 96, 16), 16), g.weights((2, 96, 24), 24), g.weights((2, 192), 9)
    y = g.op("LSTM", g.input("x", ["t", 2, 16]), *matrices, hidden_size=24, direction="bidirectional")
    real, model, feeds = quantised(g, (y, (length, 2, 16)), "dynamic", tmp_path, per_channel)
    assert "DynamicQuantizeLSTM" in {node.op_type for node in model.graph.node}
    (actual,) = on_engine(model).run(feeds).values()
    (expected,), (ideal,) = on_stock(model).run(None, feeds), on_stock(real).run(None, feeds)
    loss = np.linalg.norm(ideal - expected)
    # Only the rounding of the state sets them apart, and a first step has none.
    assert np.linalg.norm(actual - expected) <= (0.3 if length > 1 else 1e-3) * loss
    assert np.linalg.norm(actual - ideal) <= 1.02 * loss


def steps(model):
    return [layer["kind"] for layer in on_engine(model, tf32=True).describe()["fusion"]["layers"]]


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_static_quantisation_adds_no_step(form, tmp_path):
    g = Graph()
    real, model, _ = quantised(g, classifier(g, 16, [residual, pooled, separable, residual]), form, tmp_path)
    assert len(steps(model)) <= len(steps(real)), steps(model)


def test_dynamic_quantisation_adds_only_its_own_steps(tmp_path):
    g = Graph()
    real, model, _ = quantised(g, encoder(g, 32), "dynamic", tmp_path)
    expected = " ".join(steps(real)).replace("product with weights", "dynamic quantisation product of integers")
    assert " ".join(steps(model)) == expected
