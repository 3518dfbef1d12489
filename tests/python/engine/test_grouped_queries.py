"""Microsoft's `GroupQueryAttention` and `RotaryEmbedding`, which the hubs' language models are built from."""

import numpy as np
import pytest
from model_builder import MICROSOFT, Graph, assert_agrees, needs_gpu, on_engine, on_stock, tolerance

import indwell

pytestmark = needs_gpu
HEADS, GROUPS, HEAD, LONGEST = 6, 2, 32, 40


def tables(g, pairs):
    angles = g.random.uniform(0, 6, (LONGEST, pairs))
    return np.cos(angles), np.sin(angles)


def layer(real=np.float32, packed=False, rotated=0, biased=False, positioned=False, **attributes):
    """The lengths come from a mask, as ONNX Runtime's model builder has them."""
    g = Graph(real)
    x, mask = g.input("x", ["n", "t", 16]), g.input("mask", ["n", "total"], np.int64)
    widths = [HEADS + 2 * GROUPS] if packed else [HEADS, GROUPS, GROUPS]
    parts = [g.op("MatMul", x, g.weights((16, width * HEAD), 16)) for width in widths]
    past = [g.input(name, ["n", GROUPS, "past", HEAD]) for name in ("keys", "values")]
    lasts = g.cast(g.op("Sub", g.op("ReduceSum", mask, g.integers([1]), keepdims=0), g.integers(1)), np.int32)
    total = g.cast(g.op("Gather", g.op("Shape", mask), g.integers(1)), np.int32)
    inputs = [*parts, *[""] * (3 - len(parts)), *past, lasts, total, *(tables(g, rotated) if rotated else ("", ""))]
    inputs.append(g.input("positions", ["n", "t"], np.int64) if positioned else "")
    inputs.append(g.input("bias", [1, HEADS, "t", "total"]) if biased else "")
    attributes |= {"num_heads": HEADS, "kv_num_heads": GROUPS, "do_rotary": int(rotated > 0)}
    return g.model(*g.several(3, "GroupQueryAttention", *inputs, domain=MICROSOFT, **attributes))


def feeds_of(model, lengths, tokens, cache):
    random, real = np.random.default_rng(sum(lengths)), cache[0].dtype
    everything = {
        "x": random.normal(size=(len(lengths), tokens, 16)).astype(real),
        "mask": (np.arange(max(lengths)) < np.array(lengths)[:, None]).astype(np.int64),
        "positions": random.integers(LONGEST, size=(len(lengths), tokens)),
        "bias": random.normal(size=(1, HEADS, tokens, max(lengths))).astype(real),
        "keys": cache[0],
        "values": cache[1],
    }
    return {each.name: everything[each.name] for each in model.graph.input}


FORMS = {
    "plain": {},
    "packed and rotated": {"packed": True, "rotated": HEAD // 2},
    "partly rotated in pairs": {"rotated": 8, "rotary_interleaved": 1, "scale": 0.1},
    "with positions and a bias": {"rotated": HEAD // 2, "positioned": True, "biased": True},
    "in a window": {"local_window_size": 3},
    "capped": {"softcap": 1.5, "biased": True},
    "not causal": {"causal": 0},
}
# Each turn has the sequences' lengths after it, and its tokens.
TALKS = {
    "one sequence": (0, [([5], 5), ([6], 1), ([7], 1), ([10], 3), ([11], 1)]),
    "unequal prompts": (0, [([6, 4], 6), ([7, 5], 1), ([8, 6], 1)]),
    "a cache of fixed size": (12, [([4], 4), ([5], 1), ([8], 3)]),
    "a first token alone": (0, [([1], 1), ([2], 1)]),
}


@pytest.mark.parametrize("talk", TALKS)
@pytest.mark.parametrize(
    ("form", "real", "tf32"),
    [
        *((form, np.float32, False) for form in FORMS),
        ("plain", np.float32, True),
        ("packed and rotated", np.float16, True),
    ],
)
def test_each_turn_agrees_with_onnxruntime(form, real, tf32, talk):
    model, (room, turns) = layer(real, **FORMS[form]), TALKS[talk]
    session, stock = on_engine(model, tf32), on_stock(model)
    cache = np.zeros((2, len(turns[0][0]), GROUPS, room, HEAD), real)
    for lengths, tokens in turns:
        feeds = feeds_of(model, lengths, tokens, cache)
        actual, expected = session.run(feeds), stock.run(None, feeds)
        cache = [each.copy() for each in expected[1:]]
        for results in (list(actual.values()), expected):
            for sequence, length in enumerate(lengths):  # padding has no meaning
                results[0][sequence, length:] = results[1][sequence, :, length:] = 0
        assert_agrees(actual, expected, tolerance(real, tf32), f"at lengths {lengths}")


def test_a_state_keeps_the_cache_and_attention_takes_one_step():
    model = layer(rotated=HEAD // 2)
    session, stock = on_engine(model, tf32=True), on_stock(model)
    y, *presents = (output.name for output in model.graph.output)
    cache = [np.zeros((1, GROUPS, 0, HEAD), np.float32)] * 2
    names = ["keys", "values"]
    state = session.create_state(dict(zip(presents, names, strict=True)), dict(zip(names, cache, strict=True)))
    for length, tokens in [(4, 4), *((length, 1) for length in range(5, 12))]:
        feeds = feeds_of(model, [length], tokens, cache)
        expected, *cache = stock.run(None, feeds)
        made = session.run({name: feeds[name] for name in ("x", "mask")}, [y], state=state)
        assert_agrees({y: np.asarray(made[y])}, [expected], 1e-2, f"at {length}")
    kinds = [step["kind"] for step in session.describe()["fusion"]["layers"]]
    assert (kinds.count("attention"), kinds.count("product with weights"), kinds.count("product")) == (1, 1, 0), kinds


@pytest.mark.parametrize(("mask", "past", "message"), [([0, 0, 0, 0], 3, "index"), ([1] * 6, 3, "total length")])
def test_lengths_that_the_cache_cannot_have_are_refused(mask, past, message):
    model = layer()
    feeds = feeds_of(model, [4], 1, np.zeros((2, 1, GROUPS, past, HEAD), np.float32))
    with pytest.raises(indwell.Error, match=message):
        on_engine(model).run(feeds | {"mask": np.array([mask])})


@pytest.mark.parametrize("real", [np.float32, np.float16])
@pytest.mark.parametrize("from_an_offset", [False, True])
@pytest.mark.parametrize(
    ("shape", "pairs", "attributes"),
    [
        (["n", "t", 48], 8, {}),
        (["n", 3, "t", 16], 8, {"interleaved": 1}),
        (["n", "t", 48], 4, {"num_heads": 3, "rotary_embedding_dim": 8}),
    ],
)
def test_a_rotation_agrees_with_onnxruntime(shape, pairs, attributes, from_an_offset, real):
    g = Graph(real)
    inputs = g.input("x", shape), g.input("positions", [1] if from_an_offset else ["n", "t"], np.int64)
    model = g.model(g.op("RotaryEmbedding", *inputs, *tables(g, pairs), domain=MICROSOFT, **attributes))
    x = g.random.normal(size=[{"n": 2, "t": 5}.get(size, size) for size in shape]).astype(real)
    feeds = {"x": x, "positions": np.array([7]) if from_an_offset else g.random.integers(LONGEST, size=(2, 5))}
    assert_agrees(on_engine(model).run(feeds), on_stock(model).run(None, feeds), tolerance(real))
