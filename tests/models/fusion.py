"""Models for the fusion tests, and cases.txt, which lists them: name;type;input shapes;expected kinds of layer.

A second argument asks for more random networks than the usual run has.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

from _fusion_graph import ACTIVATIONS, Graph
from _fusion_page import LINES, render
from _fusion_random import RandomNetwork

FOLDER = Path(sys.argv[1], "fusion")
RANDOM_NETWORKS = int(sys.argv[2]) if len(sys.argv) > 2 else 60
CONV, DEPTHWISE, TRANSPOSED = "convolution", "depthwise convolution", "transposed convolution"
POOLED, POOL, MAP, RESIZE = "pooled convolution", "pool", "element-wise", "resize"
lines = []


def save(name, model, half, shapes, layers=()):
    external = {"save_as_external_data": True, "location": f"{name}.data", "size_threshold": 256}
    onnx.save(model, FOLDER / f"{name}.onnx", **(external if "external" in name else {}))
    sizes = ",".join("x".join(map(str, shape)) for shape in shapes)
    lines.append(f"{name};{'half' if half else 'float'};{sizes};{','.join(layers)}\n")


def pattern(*layers, channels=8, sizes=((2, 6, 10),), name=None, edit=None, **options):
    def register(build):
        g = Graph(channels, **options)
        outputs = build(g)
        model = g.model([outputs] if isinstance(outputs, str) else outputs, ["n", channels, "h", "w"])
        if edit:
            edit(model)
        shapes = [(n, channels, h, w) for n, h, w in sizes]
        save(f"pattern_{name or build.__name__}", model, g.half, shapes, layers)

    return register


FOLDER.mkdir(exist_ok=True)

for label, activation in ACTIVATIONS.items():
    pattern(CONV, name=f"activation_{label}")(lambda g, f=activation: f(g, g.op("Mul", g.same("x", 5), 3)))


def residual_block(g):
    inner = g.op("Relu", g.normalise(g.same("x", 12)))
    return g.op("Relu", g.op("Add", "x", g.normalise(g.same(inner, 8))))


pattern(CONV, CONV, sizes=[(2, 6, 10), (0, 4, 4), (1, 1, 1)])(residual_block)
pattern(CONV, CONV, name="half_residual_block", half=True)(residual_block)
pattern(CONV, CONV, name="external_weights")(lambda g: g.op("Where", g.op("Less", "x", 0), "x", residual_block(g)))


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


pattern(CONV, CONV, name="weights_as_inputs", edit=list_weights_as_inputs, opset=9)(residual_block)
pattern(CONV, CONV, name="unsorted", edit=reverse_nodes)(residual_block)
pattern(CONV, CONV, name="constant_nodes", edit=use_constant_nodes)(residual_block)
pattern(CONV, CONV, name="half_constant_nodes", edit=use_constant_nodes, half=True)(residual_block)
pattern(CONV, name="unknown_fields", edit=add_unknown_fields)(lambda g: g.op("Abs", g.conv("x", 4)))
pattern(CONV, name="open_input", channels=3, edit=drop_shape)(lambda g: g.conv("x", 4, (3, 3)))


@pattern(CONV, edit=fix_shape)
def fixed_shape(g):
    y = g.op("Abs", g.same("x", 5, stride=2))
    return [y, g.op("Cast", g.op("Shape", y), to=1)]


@pattern(CONV, POOL, MAP, opset=9)
def old_opset(g):
    y = g.op("Clip", g.conv(g.op("Pad", "x", pads=[0, 0, 1, 0, 0, 0, 2, 1]), 4, (3, 3)), min=-0.5, max=0.5)
    return g.op("Upsample", g.op("ReduceMean", y, axes=[-1, 2]), [1, 1, 2, 3])


@pattern(CONV, half=True)
def constants_behind_reshapes_and_casts(g):
    weights = g.op("Cast", g.constant(g.weights((4, 8, 1, 1), 8), np.float32), to=onnx.TensorProto.FLOAT16)
    y = g.op("Conv", "x", g.op("Identity", weights), channels=4)
    y = g.op("Add", y, g.op("Reshape", [1, 2, 3, 4], g.integers([1, -1, 1, 1])))
    return g.op("Mul", g.op("Unsqueeze", [1, -2, 0.5, 1], g.integers([1, -1])), y)


@pattern(CONV, MAP, half=True)
def scale_that_would_overflow_the_weights(g):
    y = g.op("Conv", g.op("Mul", "x", 1e-3), np.full((2, 8, 1, 1), 400), channels=2)
    return g.op("Mul", y, [[[200]], [[1]]])


@pattern(CONV, CONV, CONV, sizes=[(1, 7, 8), (1, 4, 5)])
def automatic_padding(g):
    y = g.conv(g.conv("x", 4, (2, 3), strides=[1, 2], auto_pad="SAME_UPPER"), 4, (4, 2), auto_pad="SAME_LOWER")
    return g.conv(y, 4, (2, 2), auto_pad="VALID")


@pattern(CONV, POOL, POOL, POOL, sizes=[(1, 7, 8), (1, 2, 5)])
def pools_that_overhang(g):
    y = g.conv("x", 5)
    return [
        g.op("MaxPool", y, kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1], ceil_mode=1),
        g.op("AveragePool", y, kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1),
        g.op("MaxPool", y, kernel_shape=[3, 2], strides=[2, 2], auto_pad="SAME_UPPER"),
    ]


@pattern(DEPTHWISE, POOLED, POOLED, MAP, POOL, channels=20, sizes=[(2, 3, 3), (1, 40, 41)])
def squeeze_excite_with_shortcut(g):
    y = g.same("x", 20, group=20)
    return [g.op("Add", y, g.excite(y, 5)), g.op("GlobalAveragePool", y)]


@pattern(DEPTHWISE, DEPTHWISE, channels=68, sizes=[(2, 41, 43)])
def large_depthwise(g):
    return g.same(g.same("x", 68, 3, group=68), 68, 5, group=68)


@pattern(CONV, CONV, channels=200, sizes=[(1, 3, 4)])
def long_sums(g):
    return g.op("Relu", g.op("Add", g.same(g.same("x", 40), 200, group=2), "x"))


@pattern(CONV, CONV, TRANSPOSED, channels=64, sizes=[(2, 9, 11)])
def whole_steps_of_channels(g):
    y = g.conv(g.same("x", 64), 32, (2, 3), dilations=[2, 1], pads=[0, 2, 1, 0], group=2)
    return g.conv(y, 3, (3, 3), strides=[2, 2], transposed=True)


@pattern(CONV, CONV)
def upsample_add(g):
    coarse = g.enlarge(g.same("x", 12, stride=2), coordinate_transformation_mode="asymmetric", nearest_mode="floor")
    return g.op("Add", g.conv("x", 12), coarse)


@pattern(CONV, POOLED, POOLED, MAP, TRANSPOSED)
def upsample_concat(g):
    joined = g.concat(g.enlarge(g.excite(g.same("x", 12, stride=2), 3)), "x")
    return g.op("Sigmoid", g.conv(joined, 1, (2, 2), strides=[2, 2], transposed=True))


@pattern(CONV, CONV, MAP)
def split_and_join(g):
    first, second = g.split(g.conv("x", 14), [8, 6])
    return g.concat(first, g.op("Add", second, ACTIVATIONS["silu"](g, g.same(second, 6))))


@pattern(CONV, CONV)
def residual_larger_than_the_result(g):
    y = g.conv("x", 4, (6, 1))
    return g.op("Relu", g.op("Add", g.op("Identity", "x"), "x")), g.op("Relu", g.op("Add", g.conv(y, 8), "x"))


@pattern(CONV, MAP, MAP)
def several_readers(g):
    y = g.conv("x", 6)
    return [y, g.op("Relu", y), g.op("Add", g.op("Abs", y), g.normalise(y))]


@pattern(CONV, MAP)
def read_by_a_subgraph(g):
    y = g.conv("x", 6)
    result = [helper.make_tensor_value_info("inner", g.element, None)]
    branch = helper.make_graph([helper.make_node("Mul", [y, g.constant(2)], ["inner"])], "branch", [], result)
    condition = g.op("Less", g.op("ReduceMax", "x", keepdims=0), 9)
    return [g.op("Relu", y), g.op("If", condition, then_branch=branch, else_branch=branch)]


@pattern(CONV)
def constants_that_are_not_per_channel(g):
    y = g.conv("x", 10)
    return [g.op("Mul", y, np.arange(10)), g.op("Add", y, np.ones((1, 1, 1, 1, 1))), g.op("Div", 1, g.op("Exp", y))]


pattern(name="computed_weights")(lambda g: g.op("Conv", "x", g.op("Abs", g.weights((4, 8, 1, 1), 8))))
pattern(name="no_convolution")(lambda g: g.op("Relu", "x"))


@pattern()
def one_dimensional(g):
    return g.op("Conv", g.op("Reshape", "x", g.integers([0, 0, -1])), g.weights((4, 8, 3), 24))


for half in (False, True):
    g = Graph(64, half=half)
    y = g.conv(g.op("Relu", g.same("x", 256)), 200, (3, 2), group=2, dilations=[2, 1], pads=[1, 0, 3, 1])
    y = g.op("Relu", g.op("Add", g.conv(g.same(y, 136), 64), "x"))
    outputs = [g.conv(y, 36, (4, 4), strides=[2, 2], pads=[1] * 4, transposed=True), g.same(y, 5, 5)]
    model = g.model([g.same(output, 2, stride=2) for output in outputs], ["n", 64, "h", "w"])
    save(f"tiles_{int(half)}", model, half, [(1, 64, 5, 7), (2, 64, 23, 19)])

for seed in range(RANDOM_NETWORKS):
    half = seed % 4 == 3
    model, shapes = RandomNetwork(seed, half).build()
    save(f"random_{seed}", model, half, shapes)

(FOLDER / "page.grey").write_bytes(render().tobytes())
(FOLDER / "page.txt").write_text("\n".join(LINES))
(FOLDER / "cases.txt").write_text("".join(lines))
