"""Recurrent layers on either side of the sizes at which one block runs a whole sequence."""

import numpy as np
import pytest
from model_builder import Graph, assert_agrees, needs_gpu, on_engine, on_stock, tolerance

pytestmark = needs_gpu
CELLS = {
    "rnn": ("RNN", 1, {}),
    "gru": ("GRU", 3, {"linear_before_reset": 1}),
    "gru that resets first": ("GRU", 3, {}),
    "lstm": ("LSTM", 4, {"clip": 2.0}),
}


def layer(cell, units, real=np.float32):
    kind, gates, attributes = CELLS[cell]
    g = Graph(real)
    weights = [g.weights((2, gates * units, each), each) for each in (6, units)]
    inputs = [g.input("x", ["t", 3, 6]), *weights, g.weights((2, 2 * gates * units), 9)]
    inputs += [g.input("lengths", [3], np.int32), g.weights((2, 3, units), 4)]
    if kind == "LSTM":
        inputs += [g.weights((2, 3, units), 4), g.weights((2, 3 * units), 4)]
    count = 3 if kind == "LSTM" else 2
    return g.model(*g.several(count, kind, *inputs, hidden_size=units, direction="bidirectional", **attributes))


def feeds_of(steps, real=np.float32):
    x = np.random.default_rng(steps).normal(size=(steps, 3, 6)).astype(real)
    return {"x": x, "lengths": np.array([steps - 1, steps, 1], np.int32)}


@pytest.mark.parametrize("cell", CELLS)
@pytest.mark.parametrize(
    ("units", "real"), [(5, np.float16), (65, np.float32), (128, np.float32), (97, np.float16), (129, np.float16)]
)
def test_sequences_of_unequal_lengths_agree_with_onnxruntime(cell, units, real):
    model = layer(cell, units, real)
    session, stock = on_engine(model), on_stock(model)
    for steps in (2, 5):
        feeds = feeds_of(steps, real)
        assert_agrees(session.run(feeds), stock.run(None, feeds), tolerance(real), f"over {steps} steps")


def test_a_small_layer_takes_one_launch_for_all_its_steps():
    session = on_engine(layer("lstm", 48))
    short, long = (len(session.profile(values=feeds_of(steps))["kernels"]) for steps in (4, 6))
    assert short == long
