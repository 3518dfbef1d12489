"""What exporters commonly write must agree with ONNX Runtime, and take no more than so many kernels."""

import math

import numpy as np
import onnx
import pytest
from activations import ACTIVATIONS
from model_builder import Graph, assert_agrees, needs_gpu, on_engine, on_stock, tolerance
from onnx import helper

import indwell

pytestmark = needs_gpu
PATTERNS = {}


class ImageGraph(Graph):
    """Knows each value's number of channels."""

    def __init__(self, channels, **options):
        super().__init__(**options)
        self.channels = {self.input("x", ["n", channels, "h", "w"]): channels}

    def op(self, kind, *inputs, channels=None, **attributes):
        y = super().op(kind, *inputs, **attributes)
        inherited = (self.channels.get(x) for x in inputs if isinstance(x, str))
        self.channels[y] = channels or next(filter(None, inherited), None)
        return y

    def conv(self, x, outputs, kernel=(1, 1), *, group=1, transposed=False, **attributes):
        inputs = self.channels[x]
        shape = (inputs, outputs // group, *kernel) if transposed else (outputs, inputs // group, *kernel)
        weights = self.weights(shape, inputs // group * math.prod(kernel)), self.weights(outputs, 4)
        kind = "ConvTranspose" if transposed else "Conv"
        return self.op(kind, x, *weights, channels=outputs, group=group, **attributes)

    def same(self, x, outputs, size=3, stride=1, **attributes):
        return self.conv(x, outputs, (size, size), pads=[size // 2] * 4, strides=[stride] * 2, **attributes)

    def normalise(self, x):
        ranges = [(0.5, 1.5), (-1, 1), (-1, 1), (0.5, 2)]
        return self.op("BatchNormalization", x, *(self.random.uniform(*each, self.channels[x]) for each in ranges))

    def enlarge(self, x, **attributes):
        return self.op("Resize", x, "", self.constant([1, 1, 2, 2], np.float32), **attributes)

    def concat(self, *parts):
        return self.op("Concat", *parts, axis=1, channels=sum(self.channels[part] for part in parts))

    def excite(self, x, hidden):
        squeezed = self.op("Relu", self.conv(self.op("GlobalAveragePool", x), hidden))
        return self.op("Mul", x, self.op("HardSigmoid", self.conv(squeezed, self.channels[x])))


def pattern(steps, channels=8, sizes=((2, 6, 10),), name=None, edit=None, tf32=False, **options):
    """`steps` counts the copy of the input to channels-last too."""

    def register(build):
        def make():
            g = ImageGraph(channels, **options)
            outputs = build(g)
            model = g.model(*[outputs] if isinstance(outputs, str) else outputs)
            if edit:
                edit(model)
            return model, [g.random.uniform(-2, 2, (n, channels, h, w)).astype(g.real) for n, h, w in sizes]

        PATTERNS[name or build.__name__] = make, steps, tf32
        return build

    return register


for label, activation in ACTIVATIONS.items():
    pattern(2, name=label)(lambda g, f=activation: f(g, g.op("Mul", g.same("x", 5), 3)))


@pattern(2)
def prelu(g):
    return g.op("Mul", g.op("PRelu", g.same("x", 5), g.random.uniform(-0.5, 0.5, (5, 1, 1))), 1.5)


def list_weights_as_inputs(model):
    model.ir_version = 3
    model.graph.input.extend(helper.make_tensor_value_info(t.name, 1, t.dims) for t in model.graph.initializer)


def reverse_nodes(model):
    nodes = [onnx.NodeProto.FromString(node.SerializeToString()) for node in reversed(model.graph.node)]
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)


def use_constant_nodes(model):
    for t in model.graph.initializer:
        listed = helper.make_tensor(t.name, t.data_type, t.dims, onnx.numpy_helper.to_array(t).ravel())
        model.graph.node.insert(0, helper.make_node("Constant", [], [t.name], value=listed))
    model.graph.ClearField("initializer")


def add_unknown_fields(model):
    model.graph.MergeFromString(b"\xfa\x3f\x05graph")
    model.graph.node[-1].MergeFromString(b"\xfa\x3f\x04node")


def fix_shape(model):
    model.graph.input[0].CopyFrom(helper.make_tensor_value_info("x", 1, [2, 8, 6, 10]))


def drop_shape(model):
    model.graph.input[0].type.tensor_type.ClearField("shape")


@pattern(3, sizes=[(2, 6, 10), (0, 4, 4), (1, 1, 1)])
@pattern(3, name="half_residual_block", real=np.float16)
@pattern(3, name="weights_as_inputs", edit=list_weights_as_inputs, opset=9)
@pattern(3, name="unsorted", edit=reverse_nodes)
@pattern(3, name="constant_nodes", edit=use_constant_nodes)
@pattern(3, name="half_constant_nodes", edit=use_constant_nodes, real=np.float16)
@pattern(3, name="unknown_fields", edit=add_unknown_fields)
@pattern(None, name="open_rank", edit=drop_shape)
def residual_block(g):
    inner = g.op("Relu", g.normalise(g.same("x", 12)))
    return g.op("Relu", g.op("Add", "x", g.normalise(g.same(inner, 8))))


def padded_block(g, mode, *fill):
    """Each padding's input is written inside it, and the residual is read from there."""

    def padded(x):
        return g.conv(g.op("Pad", x, g.integers([0, 0, 1, 2, 0, 0, 1, 0]), *fill, mode=mode), 6, (3, 3))

    first = g.op("Relu", g.same("x", 6))
    inner = g.op("InstanceNormalization", padded(first), g.weights(6), g.weights(6))
    return g.op("Add", first, padded(inner))


for real in (np.float32, np.float16):
    for padding in (["reflect"], ["edge"], ["wrap"], ["constant", 1.5]):
        label, steps = f"{padding[0]}_padding_{np.dtype(real)}", 9 if padding[1:] else 7
        pattern(steps, name=label, real=real, sizes=[(2, 6, 10), (1, 3, 3)])(lambda g, p=padding: padded_block(g, *p))


@pattern(4, edit=fix_shape)
def fixed_shape(g):
    y = g.op("Abs", g.same("x", 5, stride=2))
    return [y, g.cast(g.op("Shape", y), np.float32)]


@pattern(4, opset=9)
def old_opset(g):
    y = g.op("Clip", g.conv(g.op("Pad", "x", pads=[0, 0, 1, 0, 0, 0, 2, 1]), 4, (3, 3)), min=-0.5, max=0.5)
    return g.op("Upsample", g.op("ReduceMean", y, axes=[-1, 2]), [1, 1, 2, 3])


@pattern(2, real=np.float16)
def constants_behind_reshapes_and_casts(g):
    weights = g.cast(g.constant(g.random.normal(0, 0.3, (4, 8, 1, 1)), np.float32), np.float16)
    y = g.op("Add", g.op("Conv", "x", g.op("Identity", weights)), g.reshape([1, 2, 3, 4], [1, -1, 1, 1]))
    return g.op("Mul", g.op("Unsqueeze", [1, -2, 0.5, 1], g.integers([1, -1])), y)


@pattern(4, sizes=[(1, 7, 8), (1, 4, 5)])
def automatic_padding(g):
    y = g.conv(g.conv("x", 4, (2, 3), strides=[1, 2], auto_pad="SAME_UPPER"), 4, (4, 2), auto_pad="SAME_LOWER")
    return g.conv(y, 4, (2, 2), auto_pad="VALID")


@pattern(5, sizes=[(1, 7, 8), (1, 2, 5)])
def pools_that_overhang(g):
    y = g.conv("x", 5)
    return [
        g.op("MaxPool", y, kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1], ceil_mode=1),
        g.op("AveragePool", y, kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1),
        g.op("MaxPool", y, kernel_shape=[3, 2], strides=[2, 2], auto_pad="SAME_UPPER"),
    ]


@pattern(6, channels=20, sizes=[(2, 3, 3), (1, 40, 41)])
def squeeze_excite_with_shortcut(g):
    y = g.same("x", 20, group=20)
    return [g.op("Add", y, g.excite(y, 5)), g.op("GlobalAveragePool", y)]


@pattern(3, channels=68, sizes=[(2, 41, 43)])
def large_depthwise(g):
    return g.same(g.same("x", 68, 3, group=68), 68, 5, group=68)


@pattern(3, channels=200, sizes=[(1, 3, 4)])
def long_sums(g):
    return g.op("Relu", g.op("Add", g.same(g.same("x", 40), 200, group=2), "x"))


@pattern(4, channels=64, sizes=[(2, 9, 11)])
def whole_steps_of_channels(g):
    y = g.conv(g.same("x", 64), 32, (2, 3), dilations=[2, 1], pads=[0, 2, 1, 0], group=2)
    return g.conv(y, 3, (3, 3), strides=[2, 2], transposed=True)


@pattern(4)
def upsample_add(g):
    coarse = g.enlarge(g.same("x", 12, stride=2), coordinate_transformation_mode="asymmetric", nearest_mode="floor")
    return g.op("Add", g.conv("x", 12), coarse)


@pattern(8)
def upsample_concat(g):
    joined = g.concat(g.enlarge(g.excite(g.same("x", 12, stride=2), 3)), "x")
    return g.op("Sigmoid", g.conv(joined, 1, (2, 2), strides=[2, 2], transposed=True))


@pattern(4)
def split_and_join(g):
    first, second = g.several(2, "Split", g.conv("x", 16), g.integers([8, 8]), axis=1)
    g.channels |= {first: 8, second: 8}
    return g.conv(g.concat(first, second, g.op("Add", second, ACTIVATIONS["silu"](g, g.same(second, 8)))), 4)


@pattern(4)
def residual_larger_than_the_result(g):
    y = g.conv("x", 4, (6, 1))
    return g.op("Relu", g.op("Add", g.op("Identity", "x"), "x")), g.op("Relu", g.op("Add", g.conv(y, 8), "x"))


@pattern(5)
def several_readers(g):
    y = g.conv("x", 6)
    return [y, g.op("Relu", y), g.op("Add", g.op("Abs", y), g.normalise(y))]


@pattern(9)
def read_by_a_subgraph(g):
    y = g.conv("x", 6)
    branch = g.branch(lambda: g.op("Mul", y, 2))
    condition = g.op("Less", g.op("ReduceMax", "x", keepdims=0), 9)
    return [g.op("Relu", y), g.op("If", condition, then_branch=branch, else_branch=branch)]


@pattern(5)
def constants_that_are_not_per_channel(g):
    y = g.conv("x", 10)
    return [g.op("Mul", y, np.arange(10)), g.op("Add", y, np.ones((1, 1, 1, 1, 1))), g.op("Div", 1, g.op("Exp", y))]


@pattern(2)
def computed_weights(g):
    return g.op("Conv", "x", g.op("Abs", g.weights((4, 8, 1, 1), 8)))


@pattern(2)
def one_dimensional(g):
    return g.op("Conv", g.reshape("x", [0, 0, -1]), g.weights((4, 8, 3), 24))


@pattern(9, channels=64, sizes=[(1, 5, 7), (1, 13, 11)])
@pattern(9, channels=64, sizes=[(1, 5, 7), (1, 13, 11)], name="half_tiles", real=np.float16)
def tiles(g):
    y = g.conv(g.op("Relu", g.same("x", 256)), 200, (3, 2), group=2, dilations=[2, 1], pads=[1, 0, 3, 1])
    y = g.op("Relu", g.op("Add", g.conv(g.same(y, 136), 64), "x"))
    outputs = [g.conv(y, 36, (4, 4), strides=[2, 2], pads=[1] * 4, transposed=True), g.same(y, 5, 5)]
    return [g.same(output, 2, stride=2) for output in outputs]


@pattern(8, channels=32, sizes=[(2, 3, 4), (1, 9, 8)], tf32=True)
@pattern(8, channels=32, sizes=[(2, 3, 4), (1, 9, 8)], name="half_transformer_block", real=np.float16)
def transformer_block(g):
    def linear(x, inputs, outputs):
        return g.op("Add", g.op("MatMul", x, g.weights((inputs, outputs), inputs)), g.weights(outputs, 4))

    def heads(x, order):
        return g.op("Transpose", g.reshape(linear(x, 32, 32), [0, 0, 2, 16]), perm=order)

    def norm(x):
        return g.op("LayerNormalization", x, g.weights(32), g.weights(32, 4))

    x = g.op("Transpose", g.reshape("x", [0, 0, -1]), perm=[0, 2, 1])
    normal = norm(x)
    scores = g.op("Div", g.op("MatMul", heads(normal, [0, 2, 1, 3]), heads(normal, [0, 2, 3, 1])), 4)
    mixed = g.op("Transpose", g.op("MatMul", g.op("Softmax", scores), heads(normal, [0, 2, 1, 3])), perm=[0, 2, 1, 3])
    x = g.op("Add", x, linear(g.reshape(mixed, [0, 0, 32]), 32, 32))
    return g.op("Add", x, linear(ACTIVATIONS["gelu_erf"](g, linear(norm(x), 32, 64)), 64, 32))


@pattern(3, channels=12, sizes=[(1, 9, 37), (2, 3, 2)])
@pattern(3, channels=12, sizes=[(1, 9, 37)], name="half_dilated_depthwise", real=np.float16)
def dilated_depthwise(g):
    y = g.conv("x", 12, (3, 3), group=12, dilations=[2, 2], pads=[2] * 4)
    return g.conv(y, 12, (5, 5), group=12, dilations=[3, 2], pads=[6, 4, 6, 4])


@pattern(3, channels=24, sizes=[(2, 5, 3), (1, 41, 43)])
@pattern(3, channels=24, sizes=[(1, 41, 43)], name="half_group_norm", real=np.float16)
def group_norm(g):
    y = g.op("GroupNormalization", g.conv("x", 24), g.weights(24), g.weights(24), num_groups=4)
    return ACTIVATIONS["silu"](g, y)


@pattern(4, channels=3, sizes=[(2, 6, 10), (1, 1, 1)])
@pattern(4, channels=3, name="half_few_channels_joined", real=np.float16)
def few_channels_joined(g):
    return g.conv(g.concat("x", g.conv("x", 5), g.op("Slice", "x", *map(g.integers, ([2], [-9], [1], [-1])))), 8)


@pattern(6, channels=5)
@pattern(6, channels=5, name="half_flow_and_mask_enlarged", real=np.float16)
def flow_and_mask_enlarged(g):
    both = g.enlarge("x", mode="linear")
    return g.op("Mul", g.slice(both, 1, 0, 4), 2), g.op("Sigmoid", g.slice(both, 1, 4, 5))


@pattern(6, channels=4200, sizes=[(2, 2, 3)])
def groups_wider_than_a_block(g):
    return g.op("GroupNormalization", "x", g.weights(4200), g.weights(4200), num_groups=2)


for channels, groups, real in ((320, 1, np.float32), (99, 3, np.float16), (330, 10, np.float32)):
    pattern(2, channels, [(2, 3, 5), (1, 14, 14)], f"wide_groups_of_{channels}", real=real)(
        lambda g, size=channels, groups=groups: g.op(
            "GroupNormalization", "x", g.weights(size), g.weights(size), num_groups=groups
        )
    )

for kernel, dilations, real in (
    ((9, 9), [1, 1], np.float32),
    ((1, 31), [1, 1], np.float16),
    ((2, 8), [2, 3], np.float32),
):
    pattern(2, 12, [(2, 5, 27), (1, 3, 38)], f"depthwise_{kernel[0]}x{kernel[1]}", real=real)(
        lambda g, kernel=kernel, dilations=dilations: g.op(
            "Relu", g.conv("x", 12, kernel, group=12, pads=[4, 7, 3, 2], dilations=dilations, strides=[2, 1])
        )
    )


def to_unit_length(g, x):
    length = g.op("Clip", g.op("ReduceL2", x, g.integers([-1])), 1e-12)
    return g.op("Div", x, g.op("Expand", length, g.op("Shape", x)))


@pattern(1, sizes=[(2, 3, 20)])
def unit_length(g):
    return to_unit_length(g, g.reshape("x", [0, 0, 0, 20]))


@pattern(10, sizes=[(2, 6, 10), (1, 41, 43)], tf32=True)
@pattern(10, sizes=[(1, 41, 43)], name="half_attention_between_channels", real=np.float16)
def attention_between_channels(g):
    x = g.reshape(g.conv("x", 16), [0, 2, 8, -1])
    unit = to_unit_length(g, x)
    scores = g.op("Mul", g.op("MatMul", unit, g.op("Transpose", unit, perm=[0, 1, 3, 2])), g.weights((2, 1, 1)))
    return g.op("MatMul", g.op("Softmax", scores), x)


def dense_block(g, order):
    parts = [g.conv("x", 16)]
    for _ in range(4):
        parts.append(g.op("LeakyRelu", g.same(g.concat(*parts[::order]), 8)))
    return g.op("Add", g.same(g.concat(*parts[::order]), 16), parts[0])


for real in (np.float32, np.float16):
    for order in (1, -1):
        pattern(7, name=f"dense_block_{order}_{np.dtype(real)}", real=real)(lambda g, o=order: dense_block(g, o))


@pattern(None)
def concatenations_that_only_begin_alike(g):
    a, b, c = (g.conv("x", channels) for channels in (8, 3, 8))
    joined = [(a, b), (a, c, b), (a, c, b, b), (c, b, b), (a, a), (a, a, a)]
    return [g.op("Concat", a, c, axis=2), *(g.concat(*parts) for parts in joined)]


@pattern(4, channels=6, sizes=[(2, 6, 10), (1, 1, 1)])
@pattern(4, channels=6, name="half_enlarged_by_convolutions", real=np.float16)
def enlarged_by_convolutions(g):
    y = g.op("LeakyRelu", g.same(g.enlarge("x"), 20))
    return g.same(g.conv(g.enlarge(y), 3, (5, 3), pads=[4, 0, 1, 2]), 2)


@pattern(None, sizes=[(1, 3, 4)])
def enlarged_for_other_convolutions(g):
    forms = [{"dilations": [2, 1]}, {"strides": [1, 2]}, {"pads": [3, 0, 0, 0]}, {"group": 2}]
    return [g.conv(g.enlarge(g.conv("x", 4)), 4, (3, 3), **form) for form in forms]


def rolled(g, x, shift):
    for axis in (1, 2):
        x = g.op("Concat", g.slice(x, axis, shift, 2**63 - 1), g.slice(x, axis, 0, shift), axis=axis)
    return x


@pattern(30, sizes=[(2, 4, 6), (1, 8, 6)])
@pattern(30, name="half_shifted_windows", real=np.float16)
@pattern(18, name="fixed_shifted_windows", edit=fix_shape)
def shifted_windows(g):
    x = g.op("Transpose", g.conv("x", 18), perm=[0, 2, 3, 1])
    for _ in range(4):
        windows = g.op("Transpose", g.reshape(rolled(g, x, 1), [0, 0, -1, 2, 18]), perm=[0, 2, 1, 3, 4])
        made = g.op("Transpose", g.op("MatMul", windows, g.weights((18, 18), 18)), perm=[0, 2, 1, 3, 4])
        x = g.op("Add", x, rolled(g, g.op("Reshape", made, g.op("Shape", x)), -1))
    return x


@pattern(2, sizes=[(1, 3, 5), (1, 2, 12), (1, 1, 1)])
def padded_again_to_whole_windows(g):
    y = "x"
    for window in map(g.integers, ([12], [12], [4], [8])):
        missing = g.op("Mod", g.op("Sub", window, g.op("Mod", g.op("Shape", y, start=3), window)), window)
        y = g.op("Pad", y, g.op("Concat", g.integers([0] * 7), missing, axis=0), mode="edge")
    return y


def rotary_attention(g, interleaved):
    def heads(count):
        return g.op(
            "Transpose",
            g.reshape(g.op("MatMul", x, g.weights((32, count * 16), 32)), [0, 0, count, 16]),
            perm=[0, 2, 1, 3],
        )

    def rotated(y):
        if interleaved:
            a, b = (g.op("Unsqueeze", g.slice(y, 3, first, 16, 2), g.integers([4])) for first in (0, 1))
            turned = g.reshape(g.op("Concat", g.op("Neg", b), a, axis=4), [0, 0, 0, 16])
        else:
            turned = g.op("Concat", g.op("Neg", g.slice(y, 3, 8, 16)), g.slice(y, 3, 0, 8), axis=3)
        return g.op("Add", g.op("Mul", y, np.cos(angles)), g.op("Mul", turned, np.sin(angles)))

    angles = g.random.uniform(0, 6, (12, 16))
    x = g.op("Transpose", g.reshape("x", [0, 0, 12]), perm=[0, 2, 1])
    scores = g.op("MatMul", rotated(heads(2)), g.op("Transpose", rotated(heads(2)), perm=[0, 1, 3, 2]))
    return g.op("MatMul", g.op("Softmax", g.op("Div", scores, 16)), heads(2))


for real in (np.float32, np.float16):
    for interleaved in (False, True):
        label = f"rotary_{'pairs' if interleaved else 'halves'}_{np.dtype(real)}"
        pattern(6, 32, [(2, 3, 4)], label, tf32=True, real=real)(lambda g, i=interleaved: rotary_attention(g, i))


@pattern(3, sizes=[(2, 6, 10), (1, 1, 2)])
def convolution_in_time_alone(g):
    clip = g.reshape("x", [0, 0, 0, 2, -1])
    y = g.op("Conv", clip, g.weights((8, 8, 3, 1, 1), 24), pads=[2, 0, 0, 0, 0, 0])
    return g.op("ConvTranspose", g.op("Relu", y), g.weights((8, 3, 2, 1, 1), 8), strides=[2, 1, 1])


@pattern(1, channels=3, sizes=[(2, 10, 16)], tf32=True)
@pattern(1, channels=3, sizes=[(2, 10, 16)], name="half_attention_with_two_biases", real=np.float16)
def attention_with_two_biases(g):
    x = g.reshape("x", [2, 3, 10, 16])
    scores = g.op("MatMul", x, g.op("Transpose", x, perm=[0, 1, 3, 2]))
    scores = g.op("Add", g.op("Add", g.op("Div", scores, 16), g.weights((3, 10, 10))), g.weights((2, 1, 10, 10)))
    return g.op("MatMul", g.op("Softmax", scores), x)


@pattern(1, channels=3, sizes=[(2, 10, 16)], tf32=True)
@pattern(1, channels=3, sizes=[(2, 10, 16)], name="half_attention_with_a_bias_after_its_mask", real=np.float16)
def attention_with_a_bias_after_its_mask(g):
    """The first row sees no key, so the later bias alone weighs its values."""
    x = g.reshape("x", [2, 3, 10, 16])
    scores = g.op("Div", g.op("MatMul", x, g.op("Transpose", x, perm=[0, 1, 3, 2])), 16)
    masked = g.op("Where", g.constant(np.tri(10, k=-1), bool), g.op("Add", scores, g.weights((3, 10, 10))), -30)
    return g.op("MatMul", g.op("Softmax", g.op("Add", masked, g.weights((2, 1, 1, 10)))), x)


@pattern(5, channels=32, sizes=[(2, 4, 5), (1, 3, 3)], tf32=True)
def attention_with_channels_first(g):
    """As YOLO has it from version 10 on."""
    parts = g.reshape(g.conv("x", 64), [0, 2, 32, -1])
    queries, keys, values = (g.slice(parts, 2, *ends) for ends in ((0, 8), (8, 16), (16, 32)))
    scores = g.op("Mul", g.op("MatMul", g.op("Transpose", queries, perm=[0, 1, 3, 2]), keys), 0.3)
    mixed = g.op("MatMul", values, g.op("Transpose", g.op("Softmax", scores), perm=[0, 1, 3, 2]))
    return g.conv(g.op("Reshape", mixed, g.op("Shape", "x"), channels=32), 8)


@pattern(4, channels=2, sizes=[(5, 3, 32), (9, 1, 32)], tf32=True)
def attention_whose_heads_join_the_batch(g):
    """As torch.nn.MultiheadAttention has it: positions first, and the heads of all sequences along one axis."""
    x = g.reshape("x", [0, -1, 64])
    projected = g.op("MatMul", x, g.weights((64, 192), 64))
    parts = (g.reshape(g.slice(projected, 2, first, first + 64), [0, -1, 16]) for first in (0, 64, 128))
    orders = [1, 0, 2], [1, 2, 0], [1, 0, 2]
    queries, keys, values = (g.op("Transpose", part, perm=order) for part, order in zip(parts, orders, strict=True))
    mixed = g.op("MatMul", g.op("Softmax", g.op("MatMul", g.op("Mul", queries, 0.25), keys)), values)
    return g.op("MatMul", g.reshape(g.op("Transpose", mixed, perm=[1, 0, 2]), [-1, 64]), g.weights((64, 8), 64))


@pytest.mark.parametrize("name", PATTERNS)
def test_a_pattern_agrees_with_onnxruntime_in_few_steps(name):
    make, steps, tf32 = PATTERNS[name]
    model, inputs = make()
    session, stock = on_engine(model, tf32), on_stock(model)
    for x in inputs:
        assert_agrees(session.run({"x": x}), stock.run(None, {"x": x}), tolerance(x.dtype, tf32), f"at {x.shape}")
    layers = session.describe()["fusion"]["layers"]
    assert steps is None or 0 < len(layers) <= steps, [(layer["kind"], layer["operators"]) for layer in layers]


def test_elu_and_long_formulas_stay_on_the_fast_maps():
    g = Graph()
    y = g.op("Elu", g.input("x", [3, 50]))
    for _ in range(14):
        y = g.op("Sin", y)
    model, feeds = g.model(y), {"x": g.random.normal(size=(3, 50)).astype(np.float32)}
    session = on_engine(model)
    assert_agrees(session.run(feeds), on_stock(model).run(None, feeds), 1e-6)
    kernels = [each["kernel"] for each in session.profile(values=feeds)["kernels"]]
    assert 0 < len(kernels) <= 3 and all("map" in name for name in kernels), kernels


def test_concatenations_may_nest_to_any_depth():
    g = Graph()
    y = part = g.op("Abs", g.input("x", [4]))
    for _ in range(20000):
        y = g.op("Concat", y, part, axis=0)
    (made,) = on_engine(g.model(y)).run({"x": np.float32([1, -2, 3, -4])}).values()
    np.testing.assert_array_equal(made, np.tile([1, 2, 3, 4], 20001))


def global_response_norm(g):
    lengths = g.op("ReduceL2", "x", g.integers([2, 3]))
    mean = g.op("Add", g.op("ReduceMean", lengths, g.integers([1])), 0.5)
    return g.op("Mul", "x", g.op("Div", lengths, mean))


for real in (np.float32, np.float16):
    pattern(4, name=f"response_{real.__name__}", sizes=[(2, 6, 10), (1, 150, 70)], real=real)(global_response_norm)


@pattern(1)
def root_of_a_greatest(g):
    greatest = g.op("ReduceMax", "x", g.integers([3]))
    return g.op("Sub", 1, g.op("Sqrt", g.op("Add", g.op("Mul", greatest, 0.25), 2)))


def test_a_mask_that_a_graph_makes_beside_the_projections_is_ready_and_whole():
    g = Graph()
    x, order = g.input("x", [2, 2, "n", 32]), g.input("order", ["n"], np.int64)
    mask = g.input("mask", [2, 1, 1, "n"])
    for _ in range(12):
        mask = g.op("Gather", g.op("Sin", g.op("Mul", mask, 3)), order, axis=3)
    hidden = g.op("MatMul", g.op("Relu", g.op("MatMul", x, g.weights((32, 32), 32))), g.weights((32, 32), 32))
    mask = g.op("Add", mask, g.op("Transpose", g.slice(hidden, 3, 0, 1), perm=[0, 1, 3, 2]))
    scores = g.op("Add", g.op("MatMul", hidden, g.op("Transpose", x, perm=[0, 1, 3, 2])), mask)
    model = g.model(g.op("MatMul", g.op("Softmax", scores), x))
    replayed, plain = (on_engine(model, True, graphs=graphs) for graphs in ("required", "off"))
    for _ in range(6):
        feeds = {"x": g.random.normal(size=(2, 2, 40, 32)), "mask": g.random.normal(size=(2, 1, 1, 40))}
        feeds = {name: each.astype(np.float32) for name, each in feeds.items()} | {"order": g.random.permutation(40)}
        made = replayed.run(feeds)
        assert_agrees(made, plain.run(feeds).values(), 0)
    assert made.report.path != "plain"


def test_a_grid_that_is_rounded_only_for_sampling_keeps_its_precision():
    g = Graph(np.float16)
    grid = g.op("Transpose", g.cast(g.input("grid", [1, 2, 1, "w"], np.float32), np.float16), perm=[0, 2, 3, 1])
    session = on_engine(g.model(g.op("GridSample", g.input("x", [1, 1, 1, "w"]), grid, align_corners=1)))
    x = g.random.normal(size=(1, 1, 1, 1920)).astype(np.float16)
    unmoved = np.float32([np.linspace(-1, 1, 1920), np.zeros(1920)]).reshape(1, 2, 1, -1)
    assert_agrees(session.run({"x": x, "grid": unmoved}), [x], 1e-3)
    assert len(session.describe()["fusion"]["layers"]) == 1


def test_external_weights_are_not_needed_after_loading(tmp_path):
    model, (x, *_) = PATTERNS["long_sums"][0]()
    expected = on_stock(model).run(None, {"x": x})
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, location="weights", size_threshold=256)
    session = indwell.Session(tmp_path / "model.onnx", device="cuda", executor="engine", tf32=False)
    (tmp_path / "weights").write_bytes(b"")
    (tmp_path / "model.onnx").write_bytes(b"")
    assert_agrees(session.run({"x": x}), expected, 1e-4)
    assert session.run({"x": x[:0]})[model.graph.output[0].name].shape == (0, 200, 3, 4)  # this is compiled anew
