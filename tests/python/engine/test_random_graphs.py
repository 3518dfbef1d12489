"""Seeded random graphs against ONNX Runtime on the CPU. INDWELL_SEEDS=first:end chooses others than the usual ones."""

import os

import numpy as np
import pytest
from model_builder import assert_agrees, needs_gpu, on_engine
from random_graph import RandomGraph
from random_layers import ARITHMETIC, CONTROL, INDICES, INTEGERS, VIEWS
from random_networks import IMAGES, REDUCTIONS, SEQUENCES, WIDTHS

pytestmark = needs_gpu
SEEDS = range(*map(int, os.environ.get("INDWELL_SEEDS", "0:200").split(":")))
EVERYTHING = VIEWS + ARITHMETIC * 2 + INTEGERS + INDICES + CONTROL + IMAGES + REDUCTIONS + SEQUENCES
# The layers, and the inputs' axes. A C is a number of channels.
MIXES = [
    (IMAGES + ARITHMETIC * 2 + VIEWS, ["nChw"]),
    (IMAGES + ARITHMETIC, ["nChw", "nCw", "nC3hw"]),
    (SEQUENCES + REDUCTIONS + ARITHMETIC * 2 + VIEWS, ["nwC"]),
    (VIEWS + ARITHMETIC * 3 + INTEGERS + INDICES, ["nChw", "nwC", "wC"]),
    (EVERYTHING + CONTROL * 2, ["nChw", "nwC"]),
]


def random_case(seed):
    """The model, whether it runs with TF32, the largest error allowed, and its runs."""
    real, tf32 = [(np.float32, False), (np.float16, False), (np.float32, False), (np.float32, True)][seed % 4]
    g = RandomGraph(seed, real, tf32, large=seed % 13 == 0)
    layers, inputs = MIXES[seed % len(MIXES)]
    width = g.pick(*WIDTHS[:-1])
    shape = [width if axis == "C" else int(axis) if axis.isdigit() else axis for axis in g.pick(*inputs)]
    if g.chance(0.4):
        g.feed([g.pick(size, 1, size.upper() if isinstance(size, str) else size) for size in shape])
    g.feed(shape)
    g.grow(layers, g.between(3, 12))
    model, runs = g.finish()
    return model, tf32, g.bound, runs


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_graph_agrees_with_onnxruntime(seed):
    model, tf32, bound, runs = random_case(seed)
    session = on_engine(model, tf32)
    for turn in range(3):  # the later ones replay
        for name, feeds, expected in runs:
            assert_agrees(session.run(feeds), expected, bound, f"in the run '{name}', turn {turn}")
    _, feeds, expected = runs[0]
    assert_agrees(session.run(feeds, [model.graph.output[0].name]), expected[:1], bound, "alone")
