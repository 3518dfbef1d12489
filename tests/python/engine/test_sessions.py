"""What a session on the engine refuses, reports and describes."""

import math

import numpy as np
import pytest
from model_builder import Graph, assert_agrees, declare, needs_gpu, on_engine, on_stock
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper

import indwell

pytestmark = needs_gpu
UNSUPPORTED, INVALID_MODEL, MODEL_TOO_NEW, RUN_FAILED = 2, 22, 23, 45
TABLE = np.arange(24, dtype=np.float32).reshape(6, 4)


def fails(code, pattern, action):
    with pytest.raises(indwell.Error, match=pattern) as failure:
        action()
    assert failure.value.code == code


def layer():
    g = Graph()
    return g.model(g.op("Relu", g.op("Add", g.op("MatMul", g.input("x", ["n", 8]), np.ones((8, 4))), np.ones(4))))


def column(g, places):
    return g.reshape(places, [-1, 1])


INDEXING = {
    "Gather": lambda g, x, i: g.op("Gather", x, i),
    "GatherElements": lambda g, x, i: g.op("GatherElements", x, column(g, i)),
    "GatherND": lambda g, x, i: g.op("GatherND", x, column(g, i)),
    "ScatterElements": lambda g, x, i: g.op("ScatterElements", x, column(g, i), np.ones((2, 1))),
    "ScatterND": lambda g, x, i: g.op("ScatterND", x, column(g, i), np.ones((2, 4)), reduction="add"),
    "RoiAlign": lambda g, x, i: g.op("RoiAlign", g.reshape(x, [6, 1, 2, 2]), [[0, 0, 1, 1]] * 2, i),
}


@pytest.mark.parametrize("kind", INDEXING)
@pytest.mark.parametrize("index", [6, -7, 2**32, 2**62, -(2**63)])
def test_an_index_out_of_range_is_reported_and_the_session_goes_on(kind, index):
    g = Graph()
    model = g.model(INDEXING[kind](g, g.input("x", [6, 4]), g.input("i", [2], np.int64)))
    session = on_engine(model)
    good = {"x": TABLE, "i": np.array([1, 5])}
    for _ in range(4):  # the later ones replay
        fails(RUN_FAILED, f"{kind}.*out of range", lambda: session.run({"x": TABLE, "i": np.array([1, index])}))
        assert_agrees(session.run(good), on_stock(model).run(None, good), 1e-5)


@pytest.mark.parametrize("index", [6, 17, -7])
def test_a_queued_scatter_out_of_range_skips_that_row_and_is_reported_by_the_wait(index):
    g = Graph()
    y = INDEXING["ScatterND"](g, g.input("x", [6, 4]), g.input("i", [2], np.int64))
    session = on_engine(g.model(y))
    stream = session.device.create_stream()
    x, i, made = (indwell.Tensor.from_numpy(session.device, each) for each in (TABLE, np.array([1, index]), -TABLE))
    session.run({"x": x, "i": i}, {y: made}, stream=stream)
    fails(RUN_FAILED, "ScatterND.*out of range", stream.synchronize)
    stream.synchronize()
    assert_array_equal(made.numpy(), TABLE + (np.arange(6) == 1)[:, None])
    assert_array_equal(x.numpy(), TABLE)


def test_a_constant_index_out_of_range_is_refused_at_load():
    g = Graph()
    model = g.model(g.op("Gather", g.input("x", [6, 4]), g.integers(6)))
    fails(INVALID_MODEL, "Gather.*index 6", lambda: on_engine(model))


def test_sizes_that_do_not_fit_name_the_node_and_the_session_goes_on():
    g = Graph()
    session = on_engine(g.model(g.op("Add", g.input("a", ["n"]), g.input("b", ["m"]), name="sum")))

    def add(n, m):
        return next(iter(session.run({"a": np.ones(n, np.float32), "b": np.ones(m, np.float32)}).values()))

    fails(RUN_FAILED, "'sum'.*cannot broadcast 2 against 3", lambda: add(2, 3))
    for n, m in [(3, 3), (1, 3), (3, 1), (0, 1), (1, 1)]:
        assert_array_equal(add(n, m), np.ones(n) + np.ones(m))


def test_a_sequence_too_long_to_plan_is_refused():
    g = Graph()
    session = on_engine(g.model(g.op("RNN", g.input("x", ["steps", 1, 1]), np.ones((1, 1, 1)), np.ones((1, 1, 1)))))
    fails(RUN_FAILED, "RNN.*in parts", lambda: session.run({"x": np.zeros((2**20 + 1, 1, 1), np.float32)}))


def test_what_is_not_covered_is_refused_by_name():
    g = Graph()
    y = g.op("Det", g.op("Relu", g.input("x", [2, 2]), name="fine"), name="first")
    model = g.model(g.op("Secret", y, domain="local", name="second"))
    fails(UNSUPPORTED, "bytes: Det 'first': .*lacks.*; Secret 'second'", lambda: on_engine(model))


def test_a_type_that_a_kernel_lacks_is_refused_at_load():
    for shape in ([1, 1, 3, 3], None):
        g = Graph(np.float64)
        model = g.model(g.op("Conv", g.input("x", shape), np.ones((1, 1, 1, 1))))
        fails(UNSUPPORTED, "Conv.*float64", lambda model=model: on_engine(model))


@pytest.mark.parametrize(
    ("options", "reason"), [({"device": "cpu"}, "only on a GPU"), ({"fusion": False}, "turned off")]
)
def test_options_that_rule_the_engine_out_are_refused(options, reason):
    model = layer().SerializeToString()
    fails(UNSUPPORTED, reason, lambda: indwell.Session(model, **{"device": "cuda", **options}, executor="engine"))


def test_a_covered_model_takes_the_engine_and_says_so():
    description = indwell.Session(layer().SerializeToString(), device="cuda").describe()
    assert description["executor"] == "engine"
    assert description["engine"] == {"covered": True, "uncovered": [], "steps": 1}
    assert [each["operators"] for each in description["fusion"]["layers"]] == [["MatMul", "Add", "Relu"]]


def set_field(message, name, value):
    setattr(message, name, value)


DAMAGE = {
    "nowhere.*not an input": lambda graph: graph.node[0].input.__setitem__(0, "nowhere"),
    "cycle": lambda graph: graph.node[0].input.__setitem__(0, graph.node[2].output[0]),
    "made twice": lambda graph: graph.node[1].output.__setitem__(0, graph.node[0].output[0]),
    "two inputs named 'x'": lambda graph: graph.input.append(declare("x", np.float32)),
    "needs 128 bytes, but has 3": lambda graph: set_field(graph.initializer[0], "raw_data", b"abc"),
    "has the shape": lambda graph: graph.initializer[0].dims.__setitem__(0, -8),
    "MatMul.*cannot multiply": lambda graph: graph.input[0].CopyFrom(declare("x", np.float32, ["n", 7])),
    "MatMul.*float16 and float32": lambda graph: graph.input[0].CopyFrom(declare("x", np.float16, ["n", 8])),
    "Add.*input 1 is missing": lambda graph: graph.node[1].input.pop(),
    "Relu.*no output 1": lambda graph: graph.node[2].output.append("more"),
    "declared as int64": lambda graph: set_field(graph.output[0].type.tensor_type, "elem_type", 7),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_an_inconsistent_model_is_refused_with_the_reason(message):
    model = layer()
    DAMAGE[message](model.graph)
    fails(INVALID_MODEL, message, lambda: on_engine(model))


def test_a_truncated_model_is_refused():
    whole = layer().SerializeToString()
    for length in range(0, whole.index(b"\x42\x04\x0a\x00"), 7):  # up to its opsets
        load = lambda length=length: indwell.Session(whole[:length], "cuda", executor="engine")  # noqa: E731
        fails(INVALID_MODEL, "model given as bytes", load)


def test_a_model_without_an_opset_is_refused():
    model = layer()
    del model.opset_import[0]
    fails(INVALID_MODEL, "MatMul.*opset", lambda: on_engine(model))


def test_a_model_that_is_too_new_gives_both_numbers():
    model = layer()
    model.opset_import[0].version = 99
    fails(MODEL_TOO_NEW, r"opset 99.*up to \d+", lambda: on_engine(model))
    model.ir_version = 98
    fails(MODEL_TOO_NEW, r"IR version 98.*up to \d+", lambda: on_engine(model))


def test_a_function_that_calls_itself_is_refused():
    g = Graph()
    calls = [helper.make_node("Again", [a], [b], domain="local") for a, b in ("ab", "bc")]
    g.functions = [helper.make_function("local", "Again", ["a"], ["c"], calls, [helper.make_opsetid("local", 1)])]
    model = g.model(g.op("Again", g.input("x", [1]), domain="local"))
    fails(INVALID_MODEL, "nest", lambda: on_engine(model))


def test_sizes_given_to_a_function_are_read_on_the_host():
    g = Graph()
    body = [helper.make_node("Unsqueeze", ["a", "axes"], ["b"])]
    g.functions = [helper.make_function("local", "Lift", ["a", "axes"], ["b"], body, [helper.make_opsetid("", 21)])]
    y = g.op("Lift", g.input("x", [6, 4]), g.input("where", [1], np.int64), domain="local")
    session = on_engine(g.model(y))
    for axis in (0, 2, 1, 0):
        assert_array_equal(session.run({"x": TABLE, "where": np.array([axis])})[y], np.expand_dims(TABLE, axis))


def test_a_profile_has_each_kernel_and_leaves_the_session_right():
    session = on_engine(layer())
    profile = session.profile({"x": [5, 8]})
    (kernel,) = profile["kernels"]
    assert (kernel["operators"], kernel["flops"]) == (["MatMul", "Add", "Relu"], 2 * 5 * 8 * 4)
    assert kernel["bytes"] >= 4 * (5 * 8 + 8 * 4 + 5 * 4)
    assert kernel["floor_microseconds"] > 0 and kernel["microseconds"] >= 0 and profile["microseconds"] >= 0
    assert_array_equal(*session.run({"x": np.ones((5, 8), np.float32)}).values(), 9)


COUNT = 20000
# The input, the attributes, and the mean and deviation of the result.
RANDOM = {
    "RandomUniform": (None, {"shape": [COUNT], "low": 2.0, "high": 5.0}, 3.5, 3 / math.sqrt(12)),
    "RandomNormal": (None, {"shape": [COUNT], "mean": -1.0, "scale": 2.0}, -1, 2),
    "RandomUniformLike": (np.zeros(COUNT), {}, 0.5, 1 / math.sqrt(12)),
    "RandomNormalLike": (np.zeros(COUNT), {}, 0, 1),
    "Bernoulli": (np.full(COUNT, 0.2), {}, 0.2, 0.4),
    "Multinomial": (np.log([[1e-30, 0.8, 0.2]]), {"sample_size": COUNT}, 1.2, 0.4),
}


@pytest.mark.parametrize("kind", RANDOM)
def test_a_seed_repeats_its_numbers_and_each_run_draws_new_ones(kind):
    given, attributes, mean, deviation = RANDOM[kind]

    def draws(**seed):
        g = Graph(opset=22)
        y = g.cast(g.op(kind, *[] if given is None else [given], **attributes, **seed), np.float32)
        session = on_engine(g.model(y))
        return np.stack([session.run({})[y].ravel() for _ in range(4)])

    seeded = draws(seed=7.0)
    assert_array_equal(draws(seed=7.0), seeded)
    assert_allclose([seeded.mean(), seeded.std()], [mean, deviation], atol=0.02 * deviation)
    others = np.concatenate([seeded, draws(seed=8.0), draws(), draws()])
    assert np.abs(np.corrcoef(others) - np.eye(len(others))).max() < 0.06


def test_two_random_nodes_are_not_merged():
    g = Graph()
    y = g.op("Sub", g.op("RandomNormal", shape=[COUNT]), g.op("RandomNormal", shape=[COUNT]))
    assert_allclose(on_engine(g.model(y)).run({})[y].std(), math.sqrt(2), rtol=0.05)


def large_weight_uses():
    convolve = lambda g, x, w: g.op("Conv", x, w)  # noqa: E731
    return {
        "scaled in one branch": (lambda g, x, w: g.op("Mul", convolve(g, x, w), g.weights((160, 1, 1))), convolve),
        "transposed in one branch": (lambda g, x, w: g.op("ConvTranspose", x, w), convolve),
        "pooled in one branch": (lambda g, x, w: convolve(g, g.op("GlobalAveragePool", x), w), convolve),
    }


@pytest.mark.parametrize("name", large_weight_uses())
def test_other_inputs_may_use_a_large_weight_in_another_way(name):
    g = Graph()
    x, weights = g.input("x", ["n", 160, "h", 2]), g.weights((160, 160, 1, 1), 160)
    then, otherwise = (g.branch(lambda use=use: use(g, x, weights)) for use in large_weight_uses()[name])
    condition = g.op("Less", g.op("Shape", x, end=1), g.integers([2]))
    model = g.model(g.op("If", condition, then_branch=then, else_branch=otherwise))
    session, stock = on_engine(model), on_stock(model)
    for batch in (1, 2, 1):
        feeds = {"x": g.random.normal(size=(batch, 160, 2, 2)).astype(np.float32)}
        assert_agrees(session.run(feeds), stock.run(None, feeds), 1e-4)
