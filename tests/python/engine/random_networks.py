"""The layers that networks are made of, for a `RandomGraph`."""

import math

import numpy as np
from model_builder import MICROSOFT
from random_graph import need
from random_layers import END, combine, curve

WIDTHS = (1, 3, 4, 5, 8, 8, 12, 16, 16, 20, 32, 68)


def image(g):
    return g.value(lambda x: 3 <= g.rank(x) <= 5 and g.fixed(x, 1) and g.fixed(x, 1) <= 80)


def rows(g):
    return g.value(lambda x: g.rank(x) > 0 and g.fixed(x, -1) and g.fixed(x, -1) <= 200)


def sequence(g):
    return g.value(lambda x: g.rank(x) == 3 and g.fixed(x, -1) and g.fixed(x, -1) <= 80 and g.array(x).shape[1] <= 150)


def is_filled(g, x):
    """ONNX Runtime divides by zero in several operators if it is not."""
    return all(0 not in shape[1:] for shape in g.shapes(x))


def window(g, axes):
    kernel = (
        [g.pick(1, 1, 2, 3, 3, 3, 5 if axes < 3 else 2)] * axes
        if g.chance(0.7)
        else [g.between(1, 3) for _ in range(axes)]
    )
    attributes = {
        "kernel_shape": kernel,
        "strides": [g.pick(1, 1, 1, 2, 3) for _ in kernel] if g.chance(0.4) else [1] * axes,
    }
    if g.chance(0.15):
        return attributes | {"auto_pad": g.pick("SAME_UPPER", "SAME_LOWER", "VALID")}
    if g.chance(0.2):
        attributes["dilations"] = [g.pick(1, 2) for _ in kernel]
    return attributes | {"pads": [size // 2 if g.chance(0.85) else g.between(0, size - 1) for size in kernel * 2]}


def convolve(g, x, outputs=None, kind="Conv", **attributes):
    inputs = g.channels(x)
    groups = 1 if outputs else g.pick(1, 1, 1, inputs, *(each for each in (2, 3, 4) if inputs % each == 0))
    outputs = outputs or (inputs if g.chance(0.4) else groups * g.pick(*(WIDTHS if groups == 1 else (1, 2, 4))))
    kernel = attributes["kernel_shape"]
    shape = (inputs, outputs // groups) if kind == "ConvTranspose" else (outputs, inputs // groups)
    weights = g.weights((*shape, *kernel), inputs // groups * math.prod(kernel))
    if g.chance(0.1):
        weights = g.op("Mul", weights, g.op("Cos", g.cast(g.op("Mod", g.op("Size", x), g.integers(3)), g.real)))
    return g.op(kind, x, weights, *[g.weights(outputs, 4)] * g.pick(0, 1, 1), group=groups, **attributes)


def convolution(g):
    x = image(g)
    need(is_filled(g, x))
    return convolve(g, x, **window(g, g.rank(x) - 2))


def transposed_convolution(g):
    x = image(g)
    need(is_filled(g, x))
    attributes = window(g, g.rank(x) - 2)
    attributes.pop("auto_pad", None)
    extras = [g.between(0, stride - 1) for stride in attributes["strides"]]
    return convolve(g, x, kind="ConvTranspose", output_padding=extras, **attributes)


def same_convolution(g, x, outputs):
    size, axes = g.pick(1, 1, 3), g.rank(x) - 2
    return convolve(g, x, outputs, kernel_shape=[size] * axes, pads=[size // 2] * 2 * axes)


def residual(g):
    x = image(g)
    need(is_filled(g, x))
    return g.op("Relu", g.op("Add", same_convolution(g, x, g.channels(x)), x))


def dense_block(g):
    x = image(g)
    need(is_filled(g, x))
    parts = [same_convolution(g, x, g.pick(4, 8, 8, 16, 5)) for _ in range(g.between(1, 3))]
    parts = [curve(g, part) if g.chance() else part for part in parts]
    joined = (
        g.op("Concat", *parts, *[x] * g.pick(0, 1), axis=1) if len(parts) > 1 else g.op("Concat", x, *parts, axis=1)
    )
    return [parts[0], joined] if g.chance(0.3) else joined


def excite(g):
    x = image(g)
    need(is_filled(g, x))
    ones = [1] * (g.rank(x) - 2)
    hidden = g.settle(
        g.op("Relu", convolve(g, g.settle(g.op("GlobalAveragePool", x)), g.pick(*WIDTHS), kernel_shape=ones))
    )
    return g.op("Mul", x, g.op("HardSigmoid", convolve(g, hidden, g.channels(x), kernel_shape=ones)))


def pool(g):
    x = image(g)
    need(is_filled(g, x))
    attributes = window(g, g.rank(x) - 2)
    attributes.pop("dilations", None)
    # ONNX Runtime shifts a window that is shorter than its stride, where the specification pads by nothing.
    need("pads" in attributes or all(map(int.__ge__, attributes["kernel_shape"], attributes["strides"])))
    need(
        all(
            size >= length
            for shape in g.shapes(x)
            for size, length in zip(shape[2:], attributes["kernel_shape"], strict=True)
        )
    )
    match g.pick("MaxPool", "AveragePool", "LpPool", "global"):
        case "global":
            return g.op(g.pick("GlobalAveragePool", "GlobalMaxPool"), x)
        case "AveragePool" if g.chance():
            return g.op("AveragePool", x, count_include_pad=1, **attributes)
        case kind:
            return g.op(kind, x, ceil_mode=g.pick(0, 1) if "pads" in attributes else 0, **attributes)


def resize(g):
    x = image(g)
    need(is_filled(g, x))
    mode = g.pick("nearest", "nearest", "linear", "linear", "cubic" if g.rank(x) == 4 else "nearest")
    need(mode == "nearest" or g.is_finite(x))
    coordinates = g.pick(
        "half_pixel", "asymmetric", "pytorch_half_pixel", "asymmetric" if mode == "nearest" else "align_corners"
    )
    attributes = {
        "mode": mode,
        "coordinate_transformation_mode": coordinates,
        "nearest_mode": g.pick("floor", "round_prefer_floor"),
    }
    if mode != "nearest" and g.chance(0.4):
        like = g.value(lambda y: g.rank(y) == g.rank(x) and is_filled(g, y))
        return g.op(
            "Resize", x, "", "", g.shape_of(g.op("Shape", x, end=2), g.op("Shape", like, start=2)), **attributes
        )
    scales = [1, 1, *(g.pick(1, 2, 2, 2, 4, 0.5) for _ in range(g.rank(x) - 2))]
    return g.op("Resize", x, "", g.constant(scales, np.float32), **attributes)


def sample_grid(g):
    x = g.value(lambda x: g.rank(x) == 4 and is_filled(g, x))
    grid = g.op("Expand", g.eighths((1, 3, 4, 2)) * 0.625, g.shape_of(g.size(x, 0), 1, 1, 1))
    return g.op("GridSample", x, grid, padding_mode=g.pick("zeros", "border", "reflection"), align_corners=g.pick(0, 1))


def reduce(g):
    x = g.value(lambda x: g.rank(x) > 0)
    axes = g.dice.sample(range(g.rank(x)), g.between(1, min(g.rank(x), 3)))
    kind = g.pick("Sum", "Mean", "Mean", "Max", "Min", "L1", "L2", "SumSquare", "LogSumExp")
    need(kind in ("Sum", "L1") or all(shape[axis] for shape in g.shapes(x) for axis in axes))
    return g.op(f"Reduce{kind}", x, g.integers(axes), keepdims=g.pick(0, 1, 1))


def accumulate(g):
    x = g.value()
    return g.op("CumSum", g.op("Mul", x, 0.25), g.integers(g.axis(x)), reverse=g.pick(0, 1), exclusive=g.pick(0, 1))


def softmax(g):
    x = g.value()
    return g.op(g.pick("Softmax", "Softmax", "LogSoftmax"), x, axis=g.pick(-1, g.axis(x)))


def gain_and_bias(g, shape):
    return g.constant(g.random.uniform(0.5, 1.5, shape)), g.weights(shape, 4)


def channel_norm(g):
    x = image(g)
    need(is_filled(g, x))
    channels = g.channels(x)
    gain, bias = gain_and_bias(g, channels)
    groups = g.pick(*(each for each in (1, 2, 4, channels) if channels % each == 0))
    match g.pick("batch", "batch", "instance", "group", "exported group"):
        case "batch":
            return g.op("BatchNormalization", x, gain, bias, *gain_and_bias(g, channels)[::-1])
        case "instance":
            return g.op("InstanceNormalization", x, gain, bias, epsilon=0.01)
        case "group":
            need(g.opset >= 21)
            return g.op("GroupNormalization", x, gain, bias, num_groups=groups, epsilon=0.01)
    grouped = g.op(
        "InstanceNormalization", g.reshape(x, [0, groups, -1]), np.ones(groups), np.zeros(groups), epsilon=0.01
    )
    gain, bias = gain_and_bias(g, [channels] + [1] * (g.rank(x) - 2))
    return g.op("Add", g.op("Mul", g.op("Reshape", grouped, g.op("Shape", x)), gain), bias)


def layer_norm(g):
    x = rows(g)
    gain, bias = gain_and_bias(g, g.channels(x, -1))
    if g.opset >= 23 and g.chance():
        return g.op("RMSNormalization", x, gain, epsilon=0.01)
    return g.op("LayerNormalization", x, gain, *[bias] * g.pick(0, 1), epsilon=0.01)


def spelt_norm(g):
    x = g.value()
    first = g.axis(x)
    last = g.rank(x) - 1 if "empty" in g.sizes else -1  # ONNX Runtime ignores a negative axis of an empty tensor
    axes = g.integers(g.pick([first], [last], list(range(first, g.rank(x)))))
    need(is_filled(g, x) and (first > 0 or "empty" not in g.sizes))
    apart = g.op("Sub", x, g.op("ReduceMean", x, axes)) if g.chance(0.7) else x
    squares = g.op("Pow", apart, 2) if g.chance() else g.op("Mul", apart, apart)
    root = g.op("Sqrt", g.op("Add", g.op("ReduceMean", squares, axes), 0.0625))
    y = g.op("Div", apart, root) if g.chance() else g.op("Mul", apart, g.op("Reciprocal", root))
    return [g.op("Mul", y, g.spread(x)), *[root] * g.chance(0.15)]


def project(g, x, outputs):
    y = g.op("MatMul", x, g.weights((g.channels(x, -1), outputs), g.channels(x, -1)))
    return g.op("Add", y, g.weights(outputs, 4)) if g.chance(0.7) else y


def linear(g):
    x = rows(g)
    inputs = g.channels(x, -1)
    outputs = g.pick(inputs, g.pick(*WIDTHS), g.pick(*WIDTHS), 72)
    if g.rank(x) == 2 and g.chance():
        return g.op(
            "Gemm",
            x,
            g.weights((outputs, inputs), inputs),
            g.weights(outputs),
            transB=1,
            alpha=0.5,
            beta=g.pick(1.0, 2.0),
        )
    if g.rank(x) > 1 and g.fixed(x, -2) and g.chance(0.2):
        return g.op("MatMul", g.weights((outputs, g.fixed(x, -2)), g.fixed(x, -2)), x)
    return project(g, x, outputs)


def product(g):
    a = g.value(lambda x: g.rank(x) > 1)
    b = g.value(lambda x: g.rank(x) > 1 and [s[-1] for s in g.shapes(x)] == [s[-1] for s in g.shapes(a)])
    need(all(shape[-1] for shape in g.shapes(a)))  # ONNX Runtime broadcasts an empty sum wrongly
    if g.chance(0.3):
        need(all(0 not in shape for shape in g.shapes(a) + g.shapes(b)))
        return g.op("Mul", g.op("Einsum", a, b, equation=g.pick("...ik,...jk->...ij", "...ik,...jk->...ji")), 0.125)
    order = [*range(g.rank(b) - 2), g.rank(b) - 1, g.rank(b) - 2]
    return g.op("Mul", g.op("MatMul", a, g.op("Transpose", b, perm=order)), 0.125)


def visible_keys(g, x, memory):
    """For each query and key. With a negative shift, the first queries see nothing."""
    queries, keys = (
        g.op("Range", g.integers(0), g.op("Squeeze", g.size(each, 1), g.integers([0])), g.integers(1))
        for each in (x, memory)
    )
    shifted = g.op("Add", g.op("Unsqueeze", queries, g.integers([1])), g.integers(g.pick(0, 0, 2, -1)))
    return g.op("LessOrEqual", keys, shifted)


def attention(g):
    x = sequence(g)
    memory = x if g.chance(0.6) else sequence(g)
    heads, size = g.pick(1, 2, 3), g.pick(4, 6, 8, 16, 40, 72)

    def by_head(source, count, order):
        shape = g.shape_of(g.size(source, 0), g.size(source, 1), count, size)
        return g.op("Transpose", g.op("Reshape", project(g, source, count * size), shape, allowzero=1), perm=order)

    shared = g.pick(heads, heads, 1)
    queries = by_head(x, heads, [0, 2, 1, 3])
    keys, values = by_head(memory, shared, [0, 2, 3, 1]), by_head(memory, shared, [0, 2, 1, 3])
    if g.chance():
        scores = g.op("MatMul", g.op("Mul", queries, size**-0.25 / 2), g.op("Mul", keys, size**-0.25))
    else:
        scores = g.op("Div", g.op("MatMul", queries, keys), 2 * size**0.5)
    for kind in g.dice.choices(["Add", "Mul"], k=g.pick(0, 0, 1, 2)):
        scores = g.op(kind, scores, g.weights(g.pick((heads, 1, 1), (), (g.fixed(memory, 1) or 1,))))
    masking = g.pick("none", "add", "where", "where not")
    hidden = -math.inf if masking == "add" else g.pick(-math.inf, np.finfo(g.real).min, -10000)
    if masking == "add":
        scores = g.op("Add", scores, g.op("Where", visible_keys(g, x, memory), 0, hidden))
    elif masking == "where":
        scores = g.op("Where", visible_keys(g, x, memory), scores, hidden)
    elif masking == "where not":
        scores = g.op("Where", g.op("Not", visible_keys(g, x, memory)), hidden, scores)
    weights = g.cast(g.op("Softmax", g.cast(scores, np.float32)), g.real) if g.chance(0.3) else g.op("Softmax", scores)
    if g.chance(0.4):
        weights = g.op("Where", g.op("IsNaN", weights), 0, weights)
    y = g.op("Transpose", g.op("MatMul", weights, values), perm=[0, 2, 1, 3])
    return g.op("Reshape", y, g.shape_of(g.size(y, 0), g.size(x, 1), heads * size), allowzero=1)


def attention_operator(g):
    x = sequence(g)
    need(g.opset >= 23 and all(0 not in shape for shape in g.shapes(x)))
    need(g.is_finite(x))
    groups, size = g.pick(1, 2), g.pick(4, 8)
    heads = groups * g.pick(1, 2)
    parts = [g.op("Mul", project(g, x, count * size), 0.5) for count in (heads, groups, groups)]
    return g.op("Attention", *parts, q_num_heads=heads, kv_num_heads=groups, is_causal=g.pick(0, 1))


def recurrent(g):
    x = sequence(g)
    need(all(0 not in shape for shape in g.shapes(x)) and g.array(x).shape[0] < 20)
    kind, gates = g.pick(("RNN", 1), ("GRU", 3), ("LSTM", 4))
    direction = g.pick("forward", "reverse", "bidirectional")
    count, units, inputs = 1 + (direction == "bidirectional"), g.pick(3, 8, 10), g.channels(x, -1)
    weights = [g.weights((count, gates * units, each), each) for each in (inputs, units)]
    extra = {"linear_before_reset": g.pick(0, 1)} if kind == "GRU" else {}
    return g.several(
        2, kind, x, *weights, g.weights((count, 2 * gates * units), 9), hidden_size=units, direction=direction, **extra
    )


def microsoft(g):
    x = sequence(g)
    need(all(0 not in shape for shape in g.shapes(x)))
    need(g.is_finite(x))
    width = g.channels(x, -1)
    gain, bias = gain_and_bias(g, width)
    skip = g.op("Sin", x)
    lengths = g.cast(
        g.op("Expand", g.op("Max", g.op("Sub", g.size(x, 1), g.integers(1)), g.integers(1)), g.size(x, 0)), np.int32
    )
    heads = {"num_heads": 2, "unidirectional": g.pick(0, 1)}
    kind, inputs, attributes = g.pick(
        ("Gelu", [x], {}),
        ("QuickGelu", [x], {}),
        ("BiasGelu", [x, bias], {}),
        ("FastGelu", [x, bias], {}),
        ("SkipLayerNormalization", [x, skip, gain, bias], {"epsilon": 0.01}),
        ("SkipSimplifiedLayerNormalization", [x, skip, gain], {"epsilon": 0.01}),
        ("FusedMatMul", [x, skip], {"transB": 1, "alpha": 0.125}),
        ("Attention", [x, g.weights((width, 48), 2 * width), g.weights(48, 4), g.pick("", lengths)], heads),
        ("MultiHeadAttention", [skip, x, x], heads),
    )
    return g.op(kind, *inputs, domain=MICROSOFT, **attributes)


def fused_convolution(g):
    x = image(g)
    need(is_filled(g, x) and g.real == np.float32)
    curves = {"activation": "LeakyRelu", "activation_params": [0.2]} if g.chance() else {"activation": "Relu"}
    need(g.is_finite(x))
    return convolve(g, x, kind="FusedConv", domain=MICROSOFT, **curves, **window(g, g.rank(x) - 2))


def branch_of_layers(g):
    x = image(g)
    need(is_filled(g, x))
    total = g.op("ReduceSum", g.cast(g.exact_value(), np.float32), keepdims=0)
    sides = [
        lambda: combine(g, same_convolution(g, x, g.channels(x)), x),
        lambda: g.op("Concat", same_convolution(g, x, 8), curve(g, same_convolution(g, x, 8)), axis=1),
        lambda: convolve(g, x, **window(g, g.rank(x) - 2)),
        lambda: g.op("InstanceNormalization", g.slice(x, 2, 0, END, 2), *gain_and_bias(g, g.channels(x)), epsilon=0.01),
    ]
    first, second = (g.branch(g.pick(*sides)) for _ in range(2))
    y = g.op("If", g.op("Less", total, g.constant(0, np.float32)), then_branch=first, else_branch=second)
    return g.op("ReduceMean", y, g.integers([1]))  # how many channels it has depends on data


IMAGES = [convolution] * 5 + [transposed_convolution, residual, dense_block, dense_block, excite, pool, pool, resize]
IMAGES += [resize, channel_norm, channel_norm, sample_grid, fused_convolution, branch_of_layers]
REDUCTIONS = [reduce, reduce, accumulate, softmax, layer_norm, spelt_norm]
SEQUENCES = [linear] * 4 + [product, attention, attention, attention_operator, recurrent, microsoft, microsoft]
