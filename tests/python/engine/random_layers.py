"""Layers that move elements or work on each. Each takes a `RandomGraph`, and returns the values that it adds."""

import numpy as np
from activations import ACTIVATIONS
from onnx import helper
from random_graph import need

END = 2**63 - 1
ANY = "fiub"


def transpose(g):
    x = g.value(lambda x: g.rank(x) > 1, ANY)
    return g.op("Transpose", x, perm=g.dice.sample(range(g.rank(x)), g.rank(x)))


def strided_slice(g):
    x = g.value(kinds=ANY)
    axis = g.axis(x)
    ranges = [(1, END, 1), (0, -1, 1), (0, END, 2), (1, END, 2), (-1, -END, -1), (-2, 0, -2), (0, 4, 1), (4, 12, 1)]
    if g.chance(0.2):
        half = g.op("Div", g.size(x, axis), g.integers([2]))
        return g.op("Slice", x, *g.pick((half, g.integers([END])), (g.integers([0]), half)), g.integers([axis]))
    return g.slice(x, axis, *g.pick(*ranges, (-3, END, 1), (8, END, 1), (0, 1, 1)))


def split(g):
    x = g.value(kinds=ANY)
    axis = g.pick(g.axis(x), min(1, g.rank(x) - 1))
    size = g.channels(x, axis)
    need(size > 1)
    first = g.pick(size // 2, g.between(1, size - 1), min(8, size - 1))
    return g.several(2, "Split", x, g.integers([first, size - first]), axis=axis)


def merge_axes(g):
    x = g.value(lambda x: g.rank(x) > 1, ANY)
    axis = g.between(0, g.rank(x) - 2)
    if g.chance(0.2):
        return g.op("Flatten", x, axis=axis + 1)
    sizes = [g.size(x, each) for each in range(g.rank(x))]
    need(all(shape.count(0) < 2 for shape in g.shapes(x)))  # or a -1 could be anything
    sizes[axis : axis + 2] = [g.pick(-1, g.op("Mul", *sizes[axis : axis + 2]))]
    return g.op("Reshape", x, g.shape_of(*sizes), allowzero=g.pick(0, 1))


def split_axis(g):
    x = g.value(kinds=ANY)
    axis = g.axis(x)
    size = g.channels(x, axis)
    factor = g.pick(*(each for each in range(1, size + 1) if size % each == 0))
    sizes = [g.fixed(x, each) or g.size(x, each) for each in range(g.rank(x))]
    sizes[axis : axis + 1] = [factor, size // factor]
    return g.op("Reshape", x, g.shape_of(*sizes), allowzero=1)


def reshape_like(g):
    x = g.value(kinds=ANY)
    counts = lambda y: [np.prod(shape) for shape in g.shapes(y)]  # noqa: E731
    return g.op("Reshape", x, g.op("Shape", g.value(lambda y: y != x and counts(y) == counts(x), ANY)), allowzero=1)


def shuffle_channels(g):
    x = g.value(lambda x: g.rank(x) == 4)
    need(g.channels(x) % 2 == 0)
    halves = g.op("Reshape", x, g.shape_of(g.size(x, 0), 2, g.channels(x) // 2, g.size(x, 2), g.size(x, 3)))
    return g.op("Reshape", g.op("Transpose", halves, perm=[0, 2, 1, 3, 4]), g.op("Shape", x))


def image_to_tokens(g):
    x = g.value(lambda x: g.rank(x) == 4)
    flat = g.op("Reshape", x, g.shape_of(0, 0, g.op("Mul", g.size(x, 2), g.size(x, 3))))
    return g.op("Transpose", flat, perm=[0, 2, 1])


def squeeze(g):
    x = g.value(kinds=ANY)
    ones = [axis for axis in range(g.rank(x)) if g.fixed(x, axis) == 1]
    if ones:
        return g.op("Squeeze", x, g.integers([g.pick(*ones)]))
    return g.op("Unsqueeze", x, g.integers([g.between(0, g.rank(x))]))


def repeat(g):
    x = g.value(kinds=ANY)
    if g.chance():
        return g.op("Expand", x, g.op("Shape", g.partner(x, ANY)))
    return g.op("Tile", x, g.integers([g.pick(1, 1, 1, 2, 3) for _ in range(g.rank(x))]))


def move_blocks(g):
    x = g.value(lambda x: g.rank(x) == 4)
    if g.chance(0.7):
        return g.op("DepthToSpace", x, blocksize=2, mode=g.pick("DCR", "CRD"))
    return g.op("SpaceToDepth", x, blocksize=2)


def concat(g):
    x = g.value(kinds=ANY)
    axis = g.pick(g.axis(x), min(1, g.rank(x) - 1), g.rank(x) - 1)
    rest = lambda y: g.array(y).dtype, lambda y: [(s[:axis], s[axis + 1 :], len(s)) for s in g.shapes(y)]
    fitting = [y for y in g.results if all(each(y) == each(x) for each in rest)]
    parts = [x, *g.dice.choices(fitting, k=g.between(1, 3))]
    if g.array(x).dtype == g.real:
        parts = [g.op("Relu", part) if g.chance(0.3) else part for part in parts]
    g.dice.shuffle(parts)
    return g.op("Concat", *parts, axis=axis)


def pad(g):
    x = g.value(lambda x: g.rank(x) > 0)
    mode = g.pick("constant", "constant", "edge", "reflect")
    amounts = [g.pick(0, 0, 1, 2, -1 if mode == "constant" else 1) for _ in range(2 * g.rank(x))]
    for axis in range(2 if g.rank(x) > 2 and g.chance(0.7) else 0):
        amounts[axis] = amounts[axis + g.rank(x)] = 0
    need(all(shape[axis % g.rank(x)] > -2 * by for shape in g.shapes(x) for axis, by in enumerate(amounts) if by < 0))
    return g.op("Pad", x, g.integers(amounts), g.pick(0, 0, 1.5), mode=mode)


def activation(g):
    return ACTIVATIONS[g.pick(*ACTIVATIONS)](g, g.value())


def curve(g, x):
    kind = g.pick(
        "Abs", "Neg", "Relu", "Sigmoid", "Tanh", "Erf", "Sin", "Cos", "Softplus", "Softsign", "Elu", "Selu", ""
    )
    if kind:
        return g.op(kind, x)
    positive = g.op("Add", g.op("Abs", x), 0.5)
    return (
        g.op("Pow", positive, g.pick(2, 0.5, -1, 1.5))
        if g.chance()
        else g.op(g.pick("Sqrt", "Log", "Reciprocal"), positive)
    )


def combine(g, a, b):
    kind = g.pick("Add", "Add", "Sub", "Mul", "Mul", "Max", "Min", "Div", "Where")
    a, b = (a, b) if g.chance() else (b, a)
    if kind == "Where":  # each of these is continuous
        return g.op(
            "Where", g.op(g.pick("Less", "Greater", "LessOrEqual", "GreaterOrEqual"), a, b), *g.pick((a, b), (b, a))
        )
    return g.op(kind, a, g.op("Add", g.op("Abs", b), 1) if kind == "Div" else b)


def chain(g):
    """Element-wise work whose steps read any of the earlier ones."""
    x = g.value()
    made = [x]
    for _ in range(g.pick(1, 2, 3, 5, 8, 14)):
        last = made[-1] if g.chance(0.8) else g.pick(*made)
        match g.pick("curve", "number", "number", "weight", "earlier", "earlier", "clip", "widen"):
            case "curve":
                made.append(curve(g, last))
            case "number":
                made.append(combine(g, last, g.constant(g.pick(0, 1, -1, 0.5, 2, -0.375))))
            case "weight":
                made.append(combine(g, last, g.spread(x)))
            case "earlier":
                made.append(combine(g, last, g.pick(*made)))
            case "clip":
                made.append(g.op("Clip", last, *g.pick((0, 1), (-0.5, 0.25), (1, 0.5))))
            case _:
                made.append(g.cast(g.op("Mul", g.cast(last, np.float32), g.constant(0.75, np.float32)), g.real))
    return [made[-1], g.pick(*made[1:-1])] if len(made) > 2 and g.chance(0.2) else made[-1]


def join(g):
    x = g.value()
    return combine(g, x, g.partner(x))


def step(g):
    x = g.exact_value()
    return g.op(g.pick("Floor", "Ceil", "Round", "Sign"), g.op("Mul", x, g.pick(1, 2, 3)))


def mask(g):
    x = g.exact_value()
    made = g.op(g.pick("Less", "Equal", "GreaterOrEqual"), x, g.spread(x))
    return g.op("Not", made) if g.chance(0.3) else made


def use_mask(g):
    chosen = g.value(kinds="b")
    match g.pick("logic", "where", "where", "factor", "count"):
        case "logic":
            return g.op(g.pick("And", "Or", "Xor"), chosen, g.partner(chosen, "b"))
        case "where":
            return g.op("Where", chosen, *g.dice.sample([g.partner(chosen), g.spread(chosen)], 2))
        case "factor":
            return g.op("Mul", g.cast(chosen, g.real), g.partner(chosen))
    return g.op("CumSum", g.cast(chosen, np.int32), g.integers(g.axis(chosen)))


def to_integers(g):
    x = g.exact_value()
    need(g.is_finite(x))
    dtype = g.pick(np.int64, np.int32, np.int8, np.uint8, np.bool_)
    return g.cast(g.op("Abs", x) if dtype == np.uint8 else x, dtype)


def integer_work(g):
    x = g.value(kinds="iu")
    dtype = g.array(x).dtype
    kind = g.pick("Add", "Mul", "Mod", "Div", "Max", "BitwiseXor", "Less", "Cast", "Cast")
    return g.cast(x, g.real) if kind == "Cast" else g.op(kind, x, g.constant(g.between(1, 5), dtype))


def positions(g):
    """Values that depend on sizes alone."""
    x = g.value()
    axis = g.axis(x)
    size = g.op("Squeeze", g.size(x, axis), g.integers([0]))
    if g.chance(0.3):
        return g.op("Div", x, g.op("Sqrt", g.cast(g.op("Add", size, g.integers(1)), g.real)))
    places = g.cast(g.op("Range", g.integers(0), size, g.integers(1)), g.real)
    trailing = list(range(1, g.rank(x) - axis))
    return g.op("Add", x, g.op("Sin", g.op("Unsqueeze", places, g.integers(trailing)) if trailing else places))


def shape_arithmetic(g):
    sizes = g.op("Shape", g.value(lambda x: g.rank(x) > 0, ANY))
    for _ in range(g.between(1, 4)):
        sizes = g.op(g.pick("Add", "Sub", "Mul", "Div", "Mod", "Min", "Max"), sizes, g.integers(g.pick(2, 3, 5, -2)))
    return sizes


def triangle(g):
    return g.op("Trilu", g.value(lambda x: g.rank(x) > 1), g.integers(g.between(-1, 1)), upper=g.pick(0, 1))


def least_size(g, x, axis):
    need(size := min(shape[axis] for shape in g.shapes(x)))
    return size


def gather(g):
    x = g.value(kinds=ANY)
    axis = g.axis(x)
    size = least_size(g, x, axis)
    return g.op("Gather", x, g.integers(g.random.integers(-size, size, g.pick((), (1,), (5,), (2, 3)))), axis=axis)


def look_up(g):
    rows = g.op("Mod", g.cast(g.value(kinds="iub"), np.int64), g.integers(7))
    return g.op("Gather", g.eighths((7, g.pick(1, 3, 8))), rows)


def gather_tuples(g):
    x = g.value(lambda x: g.rank(x) > 1)
    sizes = [least_size(g, x, axis) for axis in range(g.between(1, 2))]
    return g.op("GatherND", x, g.integers(g.random.integers(0, sizes, (3, len(sizes)))))


def scatter(g):
    x = g.value()
    axis = g.axis(x)
    size = least_size(g, x, axis)
    rows = g.integers(g.random.permutation(size)[:3])
    updates = g.op("Neg", g.op("Gather", x, rows, axis=axis))
    reduction = "none" if g.real == np.float16 else g.pick("none", "add", "mul")
    if axis == 0 and g.chance():
        return g.op("ScatterND", x, g.op("Unsqueeze", rows, g.integers([1])), updates, reduction=reduction)
    column = g.reshape(rows, [-1] + [1] * (g.rank(x) - 1 - axis))
    places = g.op("Expand", column, g.op("Shape", updates))
    return g.op("ScatterElements", x, places, updates, axis=axis, reduction=reduction)


def rank_elements(g):
    x = g.exact_value()
    axis = g.axis(x)
    size = least_size(g, x, axis)
    if g.chance():
        need(all(0 not in shape for shape in g.shapes(x)))  # ONNX Runtime would divide by zero
        return g.several(2, "TopK", x, g.integers([g.between(1, size)]), axis=axis, largest=g.pick(0, 1))
    best = g.op(g.pick("ArgMax", "ArgMin"), x, axis=axis, select_last_index=g.pick(0, 1))
    return [best, g.op("GatherElements", x, best, axis=axis)]


def select_by_data(g):
    x = g.exact_value()
    axis = g.axis(x)
    others = [each for each in range(g.rank(x)) if each != axis]
    need(others)
    chosen = g.op(
        "Less", g.op("ReduceSum", g.cast(x, np.float32), g.integers(others), keepdims=0), g.constant(0, np.float32)
    )
    if g.chance():
        y = g.op("Compress", x, chosen, axis=axis)
    else:
        y = g.op("Gather", x, g.op("Squeeze", g.op("NonZero", chosen), g.integers([0])), axis=axis)
    need(g.fixed(g.settle(y), axis) is None)  # or later layers would take it for a number of channels
    return y


def branch(g):
    x = g.value(lambda x: g.rank(x) > 0)
    if g.chance():
        condition = g.op("Less", g.size(x, g.axis(x)), g.integers([g.between(2, 6)]))
    else:
        total = g.op("ReduceSum", g.cast(g.exact_value(), np.float32), keepdims=0)
        condition = g.op("Less", total, g.constant(0, np.float32))
    sides = [
        lambda: curve(g, x),
        lambda: x,
        lambda: g.op("Concat", curve(g, x), x, axis=g.axis(x)),
        lambda: g.op("Softmax", g.slice(x, g.axis(x), 0, END, 2)),
        lambda: combine(g, x, g.spread(x)),
    ]
    return g.op("If", condition, then_branch=g.branch(g.pick(*sides)), else_branch=g.branch(g.pick(*sides)))


def call_function(g):
    leak = helper.make_node("LeakyRelu", ["sum"], ["y"])
    leak.attribute.append(helper.make_attribute_ref("alpha", 1))
    leak.attribute[0].ref_attr_name = "alpha"
    body = [helper.make_node("Add", ["a", "b"], ["sum"]), leak]
    opsets = [helper.make_opsetid("", g.opset)]
    g.functions = [helper.make_function("local", "LeakySum", ["a", "b"], ["y", "sum"], body, opsets, ["alpha"])]
    x = g.value()
    return g.several(2, "LeakySum", x, g.spread(x), domain="local", alpha=g.pick(0.1, 0.5))


VIEWS = [
    transpose,
    transpose,
    strided_slice,
    strided_slice,
    split,
    merge_axes,
    split_axis,
    reshape_like,
    squeeze,
    repeat,
]
VIEWS += [concat, concat, concat, pad, move_blocks, shuffle_channels, image_to_tokens]
ARITHMETIC = [activation, chain, chain, join, join]
INTEGERS = [step, mask, use_mask, use_mask, to_integers, integer_work, positions, shape_arithmetic, triangle]
INDICES = [gather, look_up, gather_tuples, scatter, rank_elements]
CONTROL = [select_by_data, branch, call_function]
