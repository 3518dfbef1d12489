"""Models laid out as hubs and exporters do. Each computes y = x + [10, 20, 30, 40], but for files/survey.onnx."""

import sys
from pathlib import Path

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

FOLDER = Path(sys.argv[1]) / "files"
WEIGHTS = np.array([10, 20, 30, 40], np.float32)
PADDING = 64


def port(name, shape=(4,), kind=TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, kind, shape)


def external(name, location, offset=0, length=True):
    tensor = TensorProto(name=name, data_type=TensorProto.FLOAT, dims=[4], data_location=TensorProto.EXTERNAL)
    entries = {"location": location, "offset": offset, **({"length": WEIGHTS.nbytes} if length else {})}
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


def save(name, nodes, weights, inputs=(), outputs=None, ir_version=8, opset=17):
    graph = helper.make_graph(nodes, "g", [port("x"), *inputs], outputs or [port("y")], weights)
    model = helper.make_model(graph, ir_version=ir_version, opset_imports=[helper.make_opsetid("", opset)])
    (FOLDER / name).write_bytes(model.SerializeToString())


def add(a="x", b="w", out="y"):
    return helper.make_node("Add", [a, b], [out])


def branch(name, offset):
    weights = [external(name, "weights.bin", offset)]
    return helper.make_graph([add("x", name, f"{name}_y")], name, [], [port(f"{name}_y")], weights)


FOLDER.mkdir(parents=True, exist_ok=True)
inline = numpy_helper.from_array(WEIGHTS, "w")
save("plain.onnx", [add()], [inline])
save("weights_as_inputs.onnx", [add()], [inline], inputs=[port("w")])
save("ir_99.onnx", [add()], [inline], ir_version=99)
save("opset_99.onnx", [add()], [inline], opset=99)
save("unknown_operator.onnx", [helper.make_node("Frobnicate", ["x"], ["y"], name="clear\x1b[2J")], [])

(FOLDER / "weights.bin").write_bytes(bytes(PADDING) + WEIGHTS.tobytes())
for name, location in {
    "beside": "weights.bin",
    "dotted": "./weights.bin",
    "subfolder": "data/weights.bin",
    "backslash": "data\\weights.bin",
    "parent": "../weights.bin",
    "absolute": "/weights.bin",
}.items():
    save(f"external_{name}.onnx", [add()], [external("w", location, PADDING)])
save("external_no_length.onnx", [add()], [external("w", "weights.bin", PADDING, length=False)])
save(
    "external_two_files.onnx",
    [add(out="t"), add("t", "zero")],
    [external("w", "weights.bin", PADDING), external("zero", "data/weights.bin")],
)
constant = helper.make_node("Constant", [], ["w"], value=external("c", "weights.bin", PADDING))
save("external_constant.onnx", [constant, add()], [])
save(
    "external_subgraph.onnx",
    [
        helper.make_node("ReduceMax", ["x"], ["top"]),
        helper.make_node("Cast", ["top"], ["any"], to=TensorProto.BOOL),
        helper.make_node("If", ["any"], ["y"], then_branch=branch("tens", PADDING), else_branch=branch("zeros", 0)),
    ],
    [],
)

options = onnxruntime.SessionOptions()
options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
options.optimized_model_filepath = str(FOLDER / "plain.ort")
onnxruntime.InferenceSession(FOLDER / "plain.onnx", options, providers=["CPUExecutionProvider"])

save(
    "survey.onnx",
    [
        helper.make_node("Shape", ["x"], ["shape"], name="shape"),
        helper.make_node("Mul", ["shape", "one"], ["scaled"], name="scale"),
        helper.make_node("Abs", ["scaled"], ["target"]),
        helper.make_node("Reshape", ["x", "target"], ["y"], name="reshape"),
        helper.make_node("Cast", ["kernel"], ["half"], to=TensorProto.FLOAT16),
        helper.make_node("Relu", ["unranked"], ["positive"]),
        helper.make_node("Cast", ["positive"], ["image"], name="narrow", to=TensorProto.FLOAT16),
        helper.make_node("Conv", ["image", "half"], ["z"], name="conv"),
    ],
    [
        numpy_helper.from_array(np.array([1]), "one"),
        numpy_helper.from_array(np.ones((1, 1, 1, 1), np.float32), "kernel"),
    ],
    inputs=[port("scalar", ()), port("unranked", None)],
    outputs=[port("y"), port("z", None, TensorProto.FLOAT16)],
)
