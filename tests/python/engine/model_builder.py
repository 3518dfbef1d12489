"""Builds small models, and runs them on the engine and on ONNX Runtime's CPU provider."""

import math
import os

import numpy as np
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import indwell

EMULATED = "INDWELL_CUDA_DRIVER" in os.environ
HAS_GPU = "INDWELL_REQUIRE_GPU" in os.environ or EMULATED or indwell.diagnose()["ready"]["cuda"]
needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="no GPU, and no emulator")
MICROSOFT = "com.microsoft"
onnxruntime.set_default_logger_severity(4)


def element_type(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def declare(name, dtype, shape=None):
    return helper.make_tensor_value_info(name, element_type(dtype), shape)


class Graph:
    """Values are names. Wherever an operator is given something else, that becomes a weight of the type `real`."""

    def __init__(self, real=np.float32, seed=0, opset=21):
        self.real, self.opset = np.dtype(real), opset
        self.random = np.random.default_rng(seed)
        self.nodes, self.inputs, self.functions = [], [], []
        self.constants = {}
        self.named = 0

    def name(self, prefix):
        self.named += 1
        return f"{prefix}{self.named}"

    def input(self, name, shape, dtype=None):
        self.inputs.append(declare(name, dtype or self.real, shape))
        return name

    def constant(self, value, dtype=None):
        name = self.name("k")
        self.constants[name] = numpy_helper.from_array(np.asarray(value, dtype or self.real), name)
        return name

    def integers(self, values):
        return self.constant(values, np.int64)

    def weights(self, shape, fan_in=1):
        return self.constant(self.random.normal(0, 1 / math.sqrt(fan_in), shape))

    def several(self, count, kind, *inputs, **attributes):
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        outputs = [self.name("t") for _ in range(count)]
        self.nodes.append(helper.make_node(kind, names, outputs, **attributes))
        return outputs

    def op(self, kind, *inputs, **attributes):
        return self.several(1, kind, *inputs, **attributes)[0]

    def cast(self, x, dtype):
        return self.op("Cast", x, to=element_type(dtype))

    def reshape(self, x, shape):
        return self.op("Reshape", x, self.integers(shape))

    def slice(self, x, axis, start, end, step=1):
        return self.op("Slice", x, *(self.integers([each]) for each in (start, end, axis, step)))

    def branch(self, build):
        """The nodes that `build` adds, as a subgraph whose output is what it returns."""
        outer, self.nodes = self.nodes, []
        try:
            output = self.op("Identity", build())
            return helper.make_graph(self.nodes, "branch", [], [helper.make_empty_tensor_value_info(output)])
        finally:
            self.nodes = outer

    def assemble(self, nodes, inputs, outputs):
        read = names_read(nodes) | {output.name for output in outputs}
        weights = [tensor for name, tensor in self.constants.items() if name in read]
        opsets = [helper.make_opsetid(*each) for each in (("", self.opset), (MICROSOFT, 1), ("local", 1))]
        graph = helper.make_graph(nodes, "test", inputs, outputs, weights)
        return helper.make_model(graph, ir_version=10, opset_imports=opsets, functions=self.functions)

    def model(self, *outputs):
        """Each output is a name, or a name and its type."""
        typed = [(each, self.real) if isinstance(each, str) else each for each in outputs]
        return self.assemble(self.nodes, self.inputs, [declare(*each) for each in typed])


def names_read(nodes):
    inner = [attribute.g.node for node in nodes for attribute in node.attribute if attribute.HasField("g")]
    return {name for node in nodes for name in node.input}.union(*map(names_read, inner))


def on_engine(model, tf32=False, **options):
    return indwell.Session(model.SerializeToString(), device="cuda", executor="engine", tf32=tf32, **options)


def on_stock(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def run(model, **feeds):
    """The engine's only output."""
    (output,) = on_engine(model).run(feeds).values()
    return output


def error_between(actual, expected):
    """The largest difference over the largest magnitude. Infinite where shapes, integers, NaNs or Infs differ."""
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return math.inf
    if expected.dtype.kind != "f":
        return 0 if np.array_equal(actual, expected) else math.inf
    finite = np.isfinite(expected)
    if not np.array_equal(actual[~finite], expected[~finite], equal_nan=True) or not np.isfinite(actual[finite]).all():
        return math.inf
    wanted = expected[finite].astype(np.float64)
    # Tensors are of order one, so a small result is a difference of larger ones.
    return np.abs(actual[finite] - wanted).max(initial=0) / np.abs(wanted).max(initial=1)


def tolerance(real, tf32=False):
    return 1e-2 if tf32 or real == np.float16 else 1e-4


def assert_agrees(actual, expected, bound, note=""):
    for (name, given), wanted in zip(actual.items(), expected, strict=True):
        if (error := error_between(given, wanted)) > bound:
            assert (given.dtype, given.shape) == (wanted.dtype, wanted.shape), f"'{name}' {note}"
            scale = np.abs(np.nan_to_num(wanted.astype(np.float64), posinf=0, neginf=0)).max(initial=1)
            np.testing.assert_allclose(given, wanted, 0, bound * scale, err_msg=f"'{name}' {note}")
            pytest.fail(f"'{name}' is off by {error} {note}")
