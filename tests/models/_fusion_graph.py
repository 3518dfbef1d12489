"""Builds small convolutional graphs with seeded weights."""

import math

import numpy as np
from onnx import TensorProto, helper, numpy_helper


class Graph:
    def __init__(self, channels, *, half=False, seed=0, opset=20):
        self.random = np.random.default_rng(seed)
        self.half, self.opset = half, opset
        self.dtype = np.float16 if half else np.float32
        self.element = TensorProto.FLOAT16 if half else TensorProto.FLOAT
        self.nodes, self.initializers = [], []
        self.channels = {"x": channels}

    def constant(self, value, dtype=None):
        name = f"k{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(np.asarray(value, dtype or self.dtype), name))
        return name

    def integers(self, values):
        return self.constant(values, np.int64)

    def op(self, kind, *inputs, channels=None, **attributes):
        """Inputs that are not names become constants."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        output = f"t{len(self.channels)}"
        self.nodes.append(helper.make_node(kind, names, [output], **attributes))
        self.channels[output] = channels or next((self.channels[n] for n in names if n in self.channels), None)
        return output

    def weights(self, shape, fan_in):
        return self.random.normal(0, 1 / math.sqrt(fan_in), shape)

    def conv(self, x, outputs, kernel=(1, 1), *, group=1, bias=True, transposed=False, **attributes):
        inputs = self.channels[x]
        shape = (inputs, outputs // group, *kernel) if transposed else (outputs, inputs // group, *kernel)
        constants = [self.weights(shape, inputs // group * math.prod(kernel)), *([self.weights(outputs, 4)] * bias)]
        kind = "ConvTranspose" if transposed else "Conv"
        return self.op(kind, x, *constants, channels=outputs, group=group, **attributes)

    def same(self, x, outputs, size=3, stride=1, **attributes):
        return self.conv(x, outputs, (size, size), pads=[size // 2] * 4, strides=[stride] * 2, **attributes)

    def per_channel(self, x, low=0.5, high=1.5):
        return self.random.uniform(low, high, (self.channels[x], 1, 1))

    def normalise(self, x):
        ranges = [(0.5, 1.5), (-1, 1), (-1, 1), (0.5, 2)]
        return self.op("BatchNormalization", x, *(self.per_channel(x, *each).ravel() for each in ranges))

    def enlarge(self, x, y_scale=2, x_scale=2, **attributes):
        return self.op("Resize", x, "", self.constant([1, 1, y_scale, x_scale], np.float32), **attributes)

    def concat(self, *parts):
        return self.op("Concat", *parts, axis=1, channels=sum(self.channels[part] for part in parts))

    def slice(self, x, begin, end):
        return self.op("Slice", x, *(self.integers([i]) for i in (begin, end, 1)), channels=end - begin)

    def excite(self, x, hidden, gate="HardSigmoid"):
        squeezed = self.op("Relu", self.conv(self.op("GlobalAveragePool", x), hidden))
        return self.op("Mul", x, self.op(gate, self.conv(squeezed, self.channels[x])))

    def model(self, outputs, input_shape):
        graph = helper.make_graph(
            self.nodes,
            "fusion",
            [helper.make_tensor_value_info("x", self.element, input_shape)],
            [helper.make_tensor_value_info(name, self.element, None) for name in outputs],
            self.initializers,
        )
        return helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", self.opset)])
