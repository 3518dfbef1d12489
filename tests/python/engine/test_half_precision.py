"""precision="fp16": what stays wide, and what happens when a value overflows."""

import time

import numpy as np
import pytest
from model_builder import EMULATED, Graph, assert_agrees, error_between, needs_gpu, on_engine, on_stock
from overflowing import LARGE, LOUD, SMALL, attention, product
from test_random_graphs import SEEDS, random_case

import indwell

pytestmark = needs_gpu
FRAMES = 24 if EMULATED else 1000
BOUND = 1e-2


def on_halves(model, tf32=True, **options):
    return on_engine(model, tf32, precision="fp16", **options)


def noise(shape, scale=1, seed=0):
    return (np.random.default_rng(seed).normal(size=shape) * scale).astype(np.float32)


def report(session):
    return session.describe()["precision"]


def names(notes):
    return {each["node"] for each in notes}


def check(session, model, stream=None, **feeds):
    outputs = {name: np.asarray(each) for name, each in session.run(feeds, stream=stream).items()}
    assert_agrees(outputs, on_stock(model).run(None, feeds), BOUND)


@pytest.mark.parametrize("queued", [False, True])
@pytest.mark.parametrize("network", SMALL)
def test_a_first_run_that_overflows_is_redone_and_teaches_the_rest(network, queued):
    build, shape = SMALL[network]
    model = build()
    session = on_halves(model, tf32=queued)
    stream = session.device.create_stream() if queued else None
    for turn in range(5):
        check(session, model, stream, x=noise(shape, LOUD, turn))
    found = report(session)
    assert found["active"]
    assert found["redone_runs"] == 1
    assert "loud" in names(found["overflowed"])
    assert not names(found["overflowed"] + found["fp32_products"]) & {"calm0", "last"}
    assert names(found["fp32_products"]) == ({"fed"} if network == "decoder" else set())


@pytest.mark.parametrize("network", SMALL)
def test_calm_inputs_run_on_halves_and_are_never_redone(network):
    build, shape = SMALL[network]
    model, x = build(), noise(shape)
    session = on_halves(model, tf32=False)
    check(session, model, x=x)
    (narrow,), (wide,) = session.run({"x": x}).values(), on_stock(model).run(None, {"x": x})
    assert error_between(narrow, wide) > 1e-5
    assert (report(session)["redone_runs"], report(session)["fp32_products"]) == (0, [])


@pytest.mark.parametrize(
    ("network", "graphs"), [("decoder", "auto"), ("t5", "warm_up_only"), ("variance", "auto"), ("variance", "off")]
)
def test_queued_frames_are_right_around_an_overflow_and_none_waits(network, graphs):
    build, shape = SMALL[network]
    model = build()
    session = on_halves(model, graphs=graphs)
    stream, name = session.device.create_stream(), model.graph.output[0].name
    pictures = [noise(shape, scale, seed) for seed, scale in enumerate([1, 1, LOUD, LOUD])]
    truths = [on_stock(model).run(None, {"x": each})[0] for each in pictures]
    inputs = [indwell.Tensor.from_numpy(session.device, each) for each in pictures]
    order = [frame % 2 + (2 if frame >= FRAMES // 2 and frame % 3 == 0 else 0) for frame in range(FRAMES)]
    outputs = [indwell.Tensor.empty(session.device, truths[0].shape) for _ in order]
    session.warm_up({"x": shape}, stream=stream)

    for _ in range(2):
        redone = report(session)["redone_runs"]
        for which, output in zip(order, outputs, strict=True):
            ran = session.run({"x": inputs[which]}, {name: output}, stream=stream).report
            assert not ran.waited, ran.wait_reason
            assert ran.replayed or graphs != "warm_up_only"
        stream.synchronize()
        assert max(error_between(made.numpy(), truths[i]) for i, made in zip(order, outputs, strict=True)) < BOUND
    assert report(session)["redone_runs"] == redone > 0


def test_a_graph_on_the_callers_own_buffers_is_recorded_again():
    build, shape = SMALL["variance"]
    model = build()
    session = on_halves(model)
    stream, name = session.device.create_stream(), model.graph.output[0].name
    x, y = (indwell.Tensor.empty(session.device, shape) for _ in range(2))
    for turn, scale in enumerate([1] * 5 + [LOUD] * 3):
        values = noise(shape, scale, turn)
        x._handle.write(values.reshape(-1).view(np.uint8))
        ran = session.run({"x": x}, {name: y}, stream=stream).report
        assert error_between(y.numpy(), on_stock(model).run(None, {"x": values})[0]) < BOUND
        assert turn < 4 or ran.path == "replay"
    assert (report(session)["redone_runs"], session.stats()["graphs_held"]) == (1, 1)


@pytest.mark.parametrize("queued", [False, True])
def test_state_advances_once(queued):
    g = Graph()
    step = g.op("Tanh", product(g, g.op("Relu", product(g, g.input("x", [2, 16]), 16, 16, 1000)), 16, 16, 1e-3))
    total = g.op("Add", g.op("Add", g.input("sum", [2, 16]), step), 2)
    model = g.model(total)
    session, stock = on_halves(model, tf32=False), on_stock(model)
    state, stream = session.create_state({total: "sum"}), session.device.create_stream() if queued else None
    expected = np.zeros((2, 16), np.float32)
    for turn in range(9):
        x = noise((2, 16), 10 * LOUD if turn == 7 else 1, turn)
        (expected,) = stock.run(None, {"x": x, "sum": expected})
        assert error_between(np.asarray(session.run({"x": x}, stream=stream, state=state)[total]), expected) < BOUND
    assert report(session)["redone_runs"] == 1


@pytest.mark.parametrize("wild", [np.inf, np.nan, 3e38])
def test_what_fp32_would_spoil_too_leaves_later_runs_on_halves(wild):
    g = Graph()
    model = g.model(product(g, g.op("Relu", product(g, g.input("x", [3, 16]), 16, 16, 100)), 16, 16))
    session, calm = on_halves(model, tf32=False), noise((3, 16))
    (before,) = session.run({"x": calm}).values()
    spoilt = calm.copy()
    spoilt[1, 2] = wild
    for _ in range(4):
        (made,) = session.run({"x": spoilt}).values()
        assert np.isfinite(made).all(axis=1).tolist() == [True, False, True]
    found = report(session)
    assert (found["redone_runs"], found["overflowed"]) == (4 if np.isfinite(wild) else 0, [])
    np.testing.assert_array_equal(*session.run({"x": calm}).values(), before)


def test_a_model_that_always_gives_infinities_still_learns():
    g = Graph()
    y = product(g, product(g, g.input("x", [2, 16]), 16, 16, 1000, name="loud"), 16, 4, 1e-3)
    model = g.model(g.op("Add", y, [0, 0, 0, -np.inf]))
    session = on_halves(model)
    for turn in range(20):
        check(session, model, x=noise((2, 16), LOUD, turn))
    assert report(session)["redone_runs"] == 16


def test_a_large_input_is_kept_wide():
    g = Graph()
    model = g.model(product(g, product(g, g.input("x", [2, 16]), 16, 16, 1e-2, name="first"), 16, 16))
    session = on_halves(model)
    for turn in range(3):
        check(session, model, x=noise((2, 16), 1e5, turn))
    assert (report(session)["redone_runs"], names(report(session)["fp32_products"])) == (1, {"first"})


def test_an_overflow_is_seen_where_channels_are_joined():
    g = Graph()
    joined = g.op("Concat", g.input("x", [1, 3, 4, 5]), g.input("calm", [1, 2, 4, 5]), axis=1)
    model = g.model(g.op("Conv", joined, g.weights((8, 5, 1, 1), 5)))
    session = on_halves(model)
    for _ in range(2):
        check(session, model, x=noise((1, 3, 4, 5), 1e5), calm=noise((1, 2, 4, 5)))
    assert report(session)["redone_runs"] == 1


def test_an_overflow_is_seen_where_a_sum_is_rounded():
    g = Graph()
    sums = g.op("ReduceSum", g.input("x", [2, 16, 50]), g.integers([2]), keepdims=0)
    model = g.model(product(g, sums, 16, 16, 1e-2))
    session = on_halves(model)
    for _ in range(2):
        check(session, model, x=noise((2, 16, 50), 2e4))
    assert (report(session)["redone_runs"], session.describe()["engine"]["steps"]) == (1, 2)


def test_slopes_stay_floats_between_halves():
    g = Graph()
    y = g.op("Conv", g.input("x", [1, 8, 9, 11]), g.weights((136, 8, 1, 1), 8))
    y = g.op("PRelu", y, g.random.uniform(-1, 1, (136, 1, 1)))
    model = g.model(g.op("Conv", y, g.weights((8, 136, 1, 1), 136)))
    check(on_halves(model), model, x=noise((1, 8, 9, 11)))


def test_sizes_that_depend_on_data_come_from_the_redo():
    g = Graph()
    y = product(g, product(g, g.input("x", [4, 16]), 16, 16, 1000), 16, 4, 1e-3)
    model = g.model((g.op("NonZero", g.op("Greater", y, 0)), np.int64))
    check(session := on_halves(model, tf32=False), model, x=noise((4, 16), LOUD))
    assert report(session)["redone_runs"] == 1


@pytest.mark.parametrize("queued", [False, True])
def test_an_index_is_out_of_range_only_if_it_is_in_fp32(queued):
    g = Graph()
    y = product(g, product(g, g.input("x", [1, 16]), 16, 16, 1000), 16, 8)
    places = g.op("Add", g.cast(g.op("Sign", y), np.int64), g.input("shift", [1], np.int64))
    model = g.model(g.op("Gather", np.arange(3), places))
    session = on_halves(model, tf32=False)
    stream = session.device.create_stream() if queued else None
    check(session, model, stream, x=noise((1, 16), LOUD), shift=np.array([1]))
    assert report(session)["redone_runs"] == 1
    with pytest.raises(indwell.Error, match=r"Gather.*out of range"):
        session.run({"x": noise((1, 16)), "shift": np.array([9])}, stream=stream)
        stream.synchronize()


def masked(g, x):
    mask = g.op("Mul", g.op("Sub", 1, g.cast(g.op("Greater", g.slice(x, 2, 0, 1), 0), np.float32)), -3e38)
    return attention(g, x, 16, 8, g.reshape(mask, [0, 1, 1, -1]))


def tiny_epsilon(g, x):
    y = g.op("Mul", product(g, x, 16, 16), [1] * 8 + [0] * 8)
    return product(g, g.op("Div", y, g.op("Add", g.op("Abs", y), 1e-12)), 16, 16)


def one_huge_weight(g, x):
    weights = g.random.normal(size=(16, 4096))
    weights[3, 1234] = 1e5
    return g.op("MatMul", g.op("Tanh", x), weights)


def some_tiny_weights(g, x):
    scales = np.array([1, 1e-9] * 8)
    return g.op("Div", g.op("Relu", g.op("MatMul", x, g.random.normal(size=(16, 16)) * scales)), scales)


def far_coordinates(g, x):
    line = g.op("Sin", g.op("Mul", np.arange(4000).reshape(1, 1, 1, -1), 0.7))
    offsets = g.op("Mul", g.reshape(product(g, x, 16, 16), [1, 1, -1, 2]), 1e-3)
    return g.op("GridSample", line, g.op("Add", offsets, [0.8, 0]))


CONSTANTS = {
    "mask": masked,
    "epsilon": tiny_epsilon,
    "tiny weights": lambda g, x: product(g, g.op("Relu", product(g, x, 16, 16, 1e-9)), 16, 16, 1e9),
    "tiny weights before a norm": lambda g, x: g.op(
        "LayerNormalization", product(g, x, 16, 16, 1e-8), np.ones(16), epsilon=1e-20
    ),
    "some tiny weights": some_tiny_weights,
    "one huge weight": one_huge_weight,
    "clip": lambda g, x: product(g, g.op("Clip", product(g, x, 16, 16), -3e38, 3e38), 16, 16),
    "coordinates": far_coordinates,
    "angles": lambda g, x: product(g, g.op("Sin", g.op("Add", product(g, x, 16, 16), 5000)), 16, 16),
}


@pytest.mark.parametrize("tf32", [False, True])
@pytest.mark.parametrize("case", CONSTANTS)
def test_constants_and_coordinates_keep_their_meaning_with_no_redo(case, tf32):
    g = Graph()
    model = g.model(CONSTANTS[case](g, product(g, g.input("x", [2, 5, 16]), 16, 16)))
    check(session := on_halves(model, tf32), model, x=noise((2, 5, 16)))
    assert report(session)["redone_runs"] == 0
    assert report(session)["active"] or "tiny" in case


def test_weights_and_activations_take_half_the_memory():
    g = Graph()
    x = g.op("Gather", g.weights((65536, 32)), g.input("x", [1, 512], np.int64))
    x = g.op("Add", x, product(g, g.op("Relu", product(g, x, 32, 32)), 32, 32))
    model, held = g.model(product(g, x, 32, 1)), {}
    for precision in ("model", "fp16"):
        session = on_engine(model, True, precision=precision, graphs="required")
        session.run({"x": np.zeros((1, 512), np.int64)})
        held[precision] = session.stats()["by_purpose"]
    for purpose in ("weights", "scratch"):
        assert held["fp16"][purpose] <= 0.65 * held["model"][purpose]
    assert report(session)["pinned_bytes"] >= held["model"]["weights"]


def test_tied_embeddings_are_held_once_and_outlast_an_overflow():
    g, words = Graph(), 1 << 15
    table = g.weights((words, 64))
    x = g.op("Gather", table, g.input("ids", [1, 2], np.int64))
    x = g.op("Add", x, g.op("Mul", product(g, x, 64, 64), g.input("gain", [1])))
    model = g.model(g.op("MatMul", x, g.op("Transpose", table)))
    session = on_halves(model)
    assert session.stats()["by_purpose"]["weights"] < 2 * (2 * words * 64)
    for gain in (1, 1e6, 1e6):
        check(session, model, ids=np.array([[7, words - 1]]), gain=np.array([gain], np.float32))
    assert (report(session)["active"], report(session)["redone_runs"]) == (True, 1)


def excite(g):
    pooled = g.op("GlobalAveragePool", g.input("x", [1, 1020, 3, 12]))
    return g.op("Conv", g.op("Conv", pooled, g.weights((2050, 1020, 1, 1), 30)), g.weights((8, 2050, 1, 1), 2050))


def recur(g):
    x = g.input("x", [3, 1, 8])
    return g.op("LSTM", x, g.weights((1, 2880, 8), 8), g.weights((1, 2880, 720), 720), hidden_size=720)


@pytest.mark.parametrize(("build", "shape"), [(excite, (1, 1020, 3, 12)), (recur, (3, 1, 8))])
def test_kernels_that_work_in_floats_read_their_weights_as_halves(build, shape):
    g = Graph()
    model, held = g.model(build(g)), {}
    for precision in ("model", "fp16"):
        session = on_engine(model, True, precision=precision)
        check(session, model, x=noise(shape))
        held[precision] = session.stats()["by_purpose"]["weights"]
    assert held["fp16"] <= 0.65 * held["model"]


@pytest.mark.parametrize("seed", [seed for seed in SEEDS if seed % 4 == 3 and seed % 13])
def test_a_random_graph_agrees_with_onnxruntime(seed):
    model, _, bound, runs = random_case(seed)
    session = on_halves(model, tf32=seed % 8 == 3, graphs="auto")
    for stream in (None, session.device.create_stream()):
        for name, feeds, expected in runs:
            outputs = {key: np.asarray(each) for key, each in session.run(feeds, stream=stream).items()}
            assert_agrees(outputs, expected, bound, f"in the run '{name}'")


def test_it_says_why_a_model_is_left_in_fp32(monkeypatch):
    g = Graph()
    model = SMALL["variance"][0]()
    sessions = {
        "only on a GPU": indwell.Session(model.SerializeToString(), "cpu", precision="fp16"),
        "no fp32 convolution or product": on_halves(g.model(g.op("Relu", g.input("x", [2])))),
    }
    if EMULATED:
        monkeypatch.setenv("RECORDING_CONDITIONALS", "0")
        sessions["no conditional graph nodes"] = on_halves(model)
        check(sessions["no conditional graph nodes"], model, x=noise((1, 9, 32), LOUD))
    for reason, session in sessions.items():
        assert (report(session)["requested"], report(session)["active"]) == ("fp16", False)
        assert reason in report(session)["reason"]
    assert report(on_engine(model))["requested"] == "model"
    with pytest.raises(ValueError, match="precision"):
        on_engine(model, precision="int8")


@pytest.mark.skipif(EMULATED, reason="the emulator's times mean nothing")
@pytest.mark.parametrize("network", LARGE)
def test_after_an_overflow_it_is_still_faster_than_fp32(network):
    build, shape = LARGE[network]
    model, seconds, results = build(), {}, {}
    for precision in ("model", "fp16"):
        session = on_engine(model, True, precision=precision)
        stream, feeds = (
            session.device.create_stream(),
            {"x": indwell.Tensor.from_numpy(session.device, noise(shape, LOUD))},
        )
        begun = time.perf_counter()
        outputs = dict(session.run(feeds, stream=stream))
        (results[precision],) = (each.numpy() for each in outputs.values())
        first = time.perf_counter() - begun
        for count in (20, 200):
            begun = time.perf_counter()
            for _ in range(count):
                session.run(feeds, outputs, stream=stream)
            stream.synchronize()
            seconds[precision] = (time.perf_counter() - begun) / count
        print(f"{network} {precision}: first run {first * 1e3:.1f} ms, later ones {seconds[precision] * 1e3:.3f} ms")
    assert error_between(results["fp16"], results["model"]) < BOUND
    assert report(session)["redone_runs"] == 1
    assert seconds["fp16"] < seconds["model"]
