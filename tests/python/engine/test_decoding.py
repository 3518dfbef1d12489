"""A decoder's cache grows where it lies, and one graph serves every length."""

import numpy as np
import pytest
from model_builder import EMULATED, Graph, assert_agrees, needs_gpu, on_engine, on_stock, tolerance
from numpy.testing import assert_array_equal

import indwell

pytestmark = needs_gpu
GROUPS, SHARERS, HEAD = 2, 2, 16
WIDTH = GROUPS * SHARERS * HEAD
WORDS = 20


def decoder(real=np.float32):
    """One layer whose heads share keys, which are changed on their way to the cache, as by a rotation."""
    g = Graph(real)
    x = g.op("Gather", g.weights((WORDS, WIDTH)), g.input("ids", ["b", "n"], np.int64))
    x = g.op("Mul", x, g.input("gain", [1]))
    mask = g.input("mask", ["b", 1, 1, "total"])

    def heads(count):
        projected = g.op("MatMul", x, g.weights((WIDTH, count * HEAD), WIDTH))
        return g.op("Transpose", g.reshape(projected, [0, 0, count, HEAD]), perm=[0, 2, 1, 3])

    def cached(name, new):
        return g.op("Concat", g.input(name, ["b", GROUPS, "past", HEAD]), new, axis=2)

    def shared(cache):
        spread = g.op("Expand", g.op("Unsqueeze", cache, g.integers([2])), g.integers([1, 1, SHARERS, 1, 1]))
        return g.op("Reshape", spread, g.op("Concat", g.op("Shape", x, end=1), whole_heads(cache), axis=0))

    def whole_heads(cache):
        return g.op("Concat", g.integers([GROUPS * SHARERS]), g.op("Shape", cache, start=2), axis=0)

    keys, values = cached("keys", g.op("Tanh", heads(GROUPS))), cached("values", heads(GROUPS))
    scores = g.op("MatMul", heads(GROUPS * SHARERS), g.op("Transpose", shared(keys), perm=[0, 1, 3, 2]))
    mixed = g.op("MatMul", g.op("Softmax", g.op("Add", g.op("Mul", scores, 0.25), mask)), shared(values))
    joined = g.reshape(g.op("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, WIDTH])
    logits = g.op("MatMul", g.op("Add", x, joined), g.weights((WIDTH, WORDS), WIDTH))
    return g.model(logits, keys, values)


class Conversation:
    """Runs a state beside ONNX Runtime, which is given the whole cache each time."""

    def __init__(self, real=np.float32, beams=1, tf32=True, **options):
        model = decoder(real)
        self.session, self.stock = on_engine(model, tf32, **options), on_stock(model)
        self.logits, *self.presents = (output.name for output in model.graph.output)
        self.real, self.bound, self.random = real, tolerance(real, tf32), np.random.default_rng(0)
        self.cache = {name: np.zeros((beams, GROUPS, 0, HEAD), real) for name in ("keys", "values")}
        self.state = self.session.create_state(dict(zip(self.presents, self.cache, strict=True)), self.cache)

    def feeds(self, tokens):
        beams, _, past, _ = self.cache["keys"].shape
        mask = self.random.normal(size=(beams, 1, 1, past + tokens)).astype(self.real)
        return {"ids": self.random.integers(WORDS, size=(beams, tokens)), "gain": np.ones(1, self.real), "mask": mask}

    def step(self, tokens=1, outputs=(), stream=None):
        feeds = self.feeds(tokens)
        expected = self.stock.run(None, feeds | self.cache)
        made = self.session.run(feeds, [self.logits, *outputs], state=self.state, stream=stream)
        assert_agrees({name: np.asarray(each) for name, each in made.items()}, expected[: len(made)], self.bound)
        self.cache = dict(zip(self.cache, expected[1:], strict=True))
        return made.report

    def assert_same_cache(self):
        assert_agrees({name: self.state.read(name) for name in self.cache}, self.cache.values(), self.bound)


@pytest.mark.parametrize(("real", "tf32"), [(np.float32, True), (np.float16, True), (np.float32, False)])
def test_a_cache_outgrows_its_room_and_one_graph_serves_every_length(real, tf32):
    talk = Conversation(real, tf32=tf32)
    talk.step(5)
    for _ in range(4):
        talk.step()
    talk.step(250)
    for _ in range(70):  # past the first room, and over the edges of the attention's tiles
        talk.step()
    talk.assert_same_cache()
    stats = talk.session.stats()
    assert (stats["captures"], stats["graphs_held"]) == (1, 1)


def hold_up(device, stream):
    """Keeps a real GPU busy for longer than the host takes to queue every token."""
    if EMULATED:
        return None
    g = Graph()
    x = g.op("Expand", g.input("x", [1]), g.integers([8192, 8192]))
    for _ in range(8):
        x = g.op("Tanh", g.op("MatMul", x, x))
    session = indwell.Session(g.model(g.op("ReduceSum", x)).SerializeToString(), device, tf32=False)
    return session, session.run({"x": np.float32([1])}, stream=stream)


@pytest.mark.parametrize("queued", [False, True])
@pytest.mark.parametrize("loud_turn", [None, 2, 45])
def test_tokens_on_halves_share_a_graph_and_one_that_overflows_is_redone(loud_turn, queued):
    talk = Conversation(precision="fp16")
    stream, inputs, expected = talk.session.device.create_stream() if queued else None, [], []
    for turn in range(80):
        inputs.append(talk.feeds(1) | {"gain": np.float32([2e5 if turn == loud_turn else 1])})
        logits, *caches = talk.stock.run(None, inputs[-1] | talk.cache)
        talk.cache = dict(zip(talk.cache, caches, strict=True))
        expected.append(logits)

    def say(tokens):
        return [talk.session.run(each, [talk.logits], state=talk.state, stream=stream) for each in tokens]

    made = say(inputs[:40])
    _held = queued and hold_up(talk.session.device, stream)
    made += say(inputs[40:])
    assert not queued or loud_turn or not any(outputs.report.waited for outputs in made[40:])
    for turn, (outputs, logits) in enumerate(zip(made, expected, strict=True)):
        assert_agrees({talk.logits: np.asarray(outputs[talk.logits])}, [logits], talk.bound, f"of token {turn}")
    talk.assert_same_cache()
    precision = talk.session.describe()["precision"]
    assert (precision["redone_runs"] > 0) == (loud_turn is not None)
    assert "one graph is updated" in made[-1].report.path_reason
    assert talk.session.stats()["captures"] == 1


@pytest.mark.parametrize("precision", ["model", "fp16"])
def test_a_token_copies_nothing(precision):
    talk = Conversation(precision=precision)
    assert talk.step(4).path_reason == "the state grows in place"
    *_, last = (talk.step() for _ in range(4))
    assert last.bytes_copied == 0
    assert "one graph is updated" in last.path_reason


def test_heads_read_the_keys_that_they_share_where_they_lie():
    kinds = [layer["kind"] for layer in on_engine(decoder(), True).describe()["fusion"]["layers"]]
    assert (kinds.count("attention"), kinds.count("layout")) == (1, 4)  # the old and the new part of each cache


@pytest.mark.parametrize("options", [{}, {"graphs": "off"}, {"precision": "fp16"}], ids=str)
def test_a_search_with_beams(options):
    talk = Conversation(beams=2, **options)
    random, branches = np.random.default_rng(1), []
    streams = [None, *(talk.session.device.create_stream() for _ in range(2))]
    for turn in range(90):
        beams, _, past, _ = talk.cache["keys"].shape
        match random.choice(["token"] * 8 + ["several", "asked", "reorder", "cut", "drop", "branch", "trim", "warm"]):
            case "token":
                talk.step(stream=streams[turn // 7 % 3])
            case "several":
                talk.step(3)
            case "asked":
                talk.step(outputs=talk.presents[:1])
            case "reorder":
                chosen = random.integers(beams, size=random.integers(1, 4))
                talk.state.reorder(0, chosen)
                talk.cache = {name: each[chosen] for name, each in talk.cache.items()}
            case "cut":
                kept = random.integers(past + 1)
                talk.state.truncate(2, kept)
                talk.cache = {name: each[:, :, :kept] for name, each in talk.cache.items()}
            case "drop" if past > 1:
                talk.state.reorder(2, np.arange(1, past))
                talk.cache = {name: each[:, :, 1:] for name, each in talk.cache.items()}
            case "branch":
                branches.append((talk.state.copy(), talk.cache))
                talk.state, talk.cache = branches.pop(0) if len(branches) > 1 else (talk.state, talk.cache)
            case "trim":
                talk.session.device.trim()
            case "warm":
                talk.session.warm_up({}, values=talk.feeds(1), state=talk.state)
        talk.assert_same_cache()
    assert options.get("graphs") != "off" or talk.session.stats()["captures"] == 0


def test_a_run_that_fails_leaves_the_cache_as_it_was():
    talk = Conversation()
    for _ in range(5):
        talk.step()
    wrong = talk.feeds(1) | {"mask": np.zeros((1, 1, 1, 3), np.float32)}
    with pytest.raises(indwell.Error, match="cannot broadcast"):
        talk.session.run(wrong, [talk.logits], state=talk.state)
    talk.assert_same_cache()
    talk.step()


@pytest.mark.parametrize("precision", ["model", "fp16"])
def test_a_caller_who_keeps_the_cache_has_one_graph_too(precision):
    talk = Conversation(precision=precision)
    plainly = on_engine(decoder(), True, graphs="off", precision=precision)
    for _ in range(12):
        feeds = talk.feeds(1) | talk.cache
        made = talk.session.run(feeds)
        for name, expected in plainly.run(feeds).items():
            assert_array_equal(made[name], expected)
        talk.cache = dict(zip(talk.cache, (made[name] for name in talk.presents), strict=True))
    assert "one graph is updated" in made.report.path_reason
    *_, last = (talk.session.run(feeds) for _ in range(4))
    assert last.report.path != "plain"


def tied_embeddings(real, words, width, form):
    """Gives the embeddings too, which must be exact."""
    g = Graph(real)
    ids = g.input("ids", ["b", "n"], np.int64)
    table = g.weights((width, words) if form == "columns" else (words, width), width)
    other = g.op("Transpose", table)
    x = g.op("Gather", other if form == "columns" else table, ids)
    hidden = g.op("Tanh", x)
    if form == "gemm":
        return g.model(x, g.op("Gemm", g.reshape(hidden, [-1, width]), table, transB=1))
    return g.model(x, g.op("MatMul", hidden, table if form == "columns" else other))


@pytest.mark.parametrize("form", ["rows", "columns", "gemm"])
@pytest.mark.parametrize(("real", "tf32"), [(np.float32, False), (np.float32, True), (np.float16, False)])
@pytest.mark.parametrize(("words", "width"), [(1, 1), (37, 5), (70, 139)])
def test_tied_embeddings_are_exact(form, real, tf32, words, width):
    model = tied_embeddings(real, words, width, form)
    session = on_engine(model, tf32)
    for ids in (np.arange(-words, words).reshape(2, -1), np.array([[words - 1]]), np.zeros((1, 0), np.int64)):
        actual, expected = session.run({"ids": ids}), on_stock(model).run(None, {"ids": ids})
        assert_array_equal(actual[model.graph.output[0].name], expected[0])
        assert_agrees(actual, expected, tolerance(real, tf32))
    with pytest.raises(indwell.Error, match="out of range"):
        session.run({"ids": np.array([[0, words]])})


@pytest.mark.parametrize("form", ["rows", "columns", "gemm"])
def test_tied_embeddings_are_held_once(form):
    words, width = 1 << 15, 64
    session = on_engine(tied_embeddings(np.float32, words, width, form), True)
    assert session.stats()["by_purpose"]["weights"] < 2 * (4 * words * width)
