"""What the kernels of products promise beyond a loose tolerance, and the tilings that few random graphs reach."""

import math

import numpy as np
import pytest
from model_builder import Graph, assert_agrees, needs_gpu, on_engine, on_stock, tolerance

pytestmark = needs_gpu
FP32 = 3e-6  # TF32 gives 3e-4


def check_with_tf32(model, bound, **feeds):
    feeds = {name: values.astype(np.float32) for name, values in feeds.items()}
    assert_agrees(on_engine(model, tf32=True).run(feeds), on_stock(model).run(None, feeds), bound)


@pytest.mark.parametrize(("rows", "depth"), [(1, 70), (8, 601), (9, 130), (16, 601)])
def test_a_product_of_few_rows_keeps_fp32s_precision(rows, depth):
    g = Graph()
    model = g.model(g.op("MatMul", g.input("x", ["rows", depth]), g.weights((depth, 21), depth)))
    x = g.random.normal(size=(rows, depth))
    check_with_tf32(model, FP32, x=x)
    x[0, 3] = -math.inf
    check_with_tf32(model, FP32, x=x)


@pytest.mark.parametrize(("queries", "keys", "head"), [(1, 150, 64), (8, 9, 10), (3, 40, 96)])
def test_attention_of_few_queries_keeps_fp32s_precision(queries, keys, head):
    g = Graph(opset=23)
    model = g.model(g.op("Attention", *(g.input(name, [1, 2, f"{name}s", head]) for name in "qkv")))
    q, k, v = (g.random.normal(size=(1, 2, rows, head)) for rows in (queries, keys, keys))
    v[0, 1, 2, 3] = math.inf
    check_with_tf32(model, FP32, q=q, k=k, v=v)


@pytest.mark.parametrize("real", [np.float32, np.float16])
@pytest.mark.parametrize(("rows", "depth", "columns"), [(24, 2500, 24), (1, 1601, 3), (70, 1536, 17)])
def test_blocks_share_the_long_sums_of_a_small_product(real, rows, depth, columns):
    g = Graph(real)
    product = g.op("MatMul", g.input("a", [2, 3, rows, "depth"]), g.input("b", [2, 3, "depth", columns]))
    model = g.model(g.op("Relu", g.op("Add", product, g.weights((2, 3, rows, columns)))))
    a, b = g.random.normal(size=(2, 3, rows, depth)), g.random.normal(0, depth**-0.5, (2, 3, depth, columns))
    session, feeds = on_engine(model), {"a": a.astype(real), "b": b.astype(real)}
    assert_agrees(session.run(feeds), on_stock(model).run(None, feeds), tolerance(real))


def test_the_long_sums_of_a_small_product_take_several_blocks():
    g = Graph()
    session = on_engine(g.model(g.op("MatMul", g.input("a", [1, 768]), g.input("b", [768, 1]))), tf32=True)
    assert math.prod(session.profile({"a": (1, 768), "b": (768, 1)})["kernels"][0]["grid"]) > 2


def test_many_rows_meet_weights_that_are_rounded_to_nearest():
    last_place = 2.0**-10
    weights = np.array([1 + 0.4 * last_place, 1 + 0.6 * last_place, -2 + 0.1 * last_place, math.inf], np.float32)
    g = Graph()
    session = on_engine(g.model(g.op("MatMul", g.input("x", ["rows", 1]), weights[None])), tf32=True)
    for rows, expected in ((8, weights), (64, [1, 1 + last_place, -2, math.inf])):
        (y,) = session.run({"x": np.ones((rows, 1), np.float32)}).values()
        np.testing.assert_allclose(y, np.tile(expected, (rows, 1)), 1e-6)


def test_a_windows_weights_are_rounded_so_that_their_errors_cancel():
    last_place = 2.0**-10
    weights = np.float32([1 + 0.4 * last_place] * 68 + [0, 3])
    g = Graph()
    session = on_engine(g.model(g.op("Conv", g.input("x", [71, 1, 70]), [[weights]] * 2)), tf32=True)
    (y,) = session.run({"x": np.float32([*np.eye(70), np.ones(70)])[:, None]}).values()
    *each, total = y[:, 1, 0]
    assert set(each[:-2]) == {1, 1 + last_place}
    assert each[-2:] == [0, 3]
    assert abs(total - weights.sum(dtype=np.float64)) < 3 * last_place  # to nearest, it would be 27


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(
    ("real", "channels", "kernel"),
    [(np.float32, 48, (3, 3)), (np.float16, 160, (1, 3)), (np.float16, 32, (2, 2)), (np.float32, 43, (1, 5))],
)
def test_channels_in_half_steps_suit_any_tiling(real, channels, kernel, seed, monkeypatch):
    monkeypatch.setenv("INDWELL_TILING_SEED", str(seed))
    g = Graph(real, seed)
    weights = g.weights((40, channels, *kernel), channels * math.prod(kernel))
    x = g.input("x", [1, channels, 7, 13])
    model = g.model(g.op("Conv", x, weights, g.weights(40), pads=[1] * 4, dilations=[1, 1 + seed % 2]))
    feeds = {"x": g.random.normal(size=(1, channels, 7, 13)).astype(real)}
    assert_agrees(on_engine(model, tf32=True).run(feeds), on_stock(model).run(None, feeds), tolerance(real, tf32=True))
