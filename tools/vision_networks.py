"""Well-known convolutional networks with open sizes and random weights, spelt as PyTorch exports them.

Each reads `input` (N x 3 x H x W) and writes `output`. They are built directly, which takes a second and no PyTorch.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx
from onnx import helper, numpy_helper


class Net:
    def __init__(self, *, half: bool = False) -> None:
        self.random = np.random.default_rng(0)
        self.half = half
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[onnx.TensorProto] = []
        self.channels = {"input": 3}

    def constant(self, value: npt.NDArray[Any]) -> str:
        self.initializers.append(numpy_helper.from_array(value, f"k{len(self.initializers)}"))
        return self.initializers[-1].name

    def weights(self, shape: Sequence[int], deviation: float) -> str:
        values = self.random.standard_normal(shape, np.float32) * np.float32(deviation)
        return self.constant(values.astype(np.float16) if self.half else values)

    def op(self, kind: str, *inputs: str, channels: int = 0, **attributes: Any) -> str:
        output = f"t{len(self.channels)}"
        self.nodes.append(helper.make_node(kind, inputs, [output], **attributes))
        self.channels[output] = channels or self.channels[inputs[0]]
        return output

    def activate(self, x: str, kind: str) -> str:
        if kind == "SiLU":
            return self.op("Mul", x, self.op("Sigmoid", x))
        return self.op(kind, x) if kind else x

    def conv(self, x: str, outputs: int, size: int = 1, stride: int = 1, *, then: str = "", groups: int = 1) -> str:
        """With its batch normalisation folded in. The weights keep activations of order one."""
        inputs = self.channels[x] // groups
        weights = self.weights((outputs, inputs, size, size), math.sqrt((2 if then else 0.5) / (inputs * size * size)))
        window = {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [size // 2] * 4, "group": groups}
        return self.activate(
            self.op("Conv", x, weights, self.weights([outputs], 0.1), channels=outputs, **window), then
        )

    def concat(self, *parts: str, axis: int = 1) -> str:
        return self.op("Concat", *parts, axis=axis, channels=sum(self.channels[part] for part in parts))

    def max_pool(self, x: str, size: int, stride: int, pad: int) -> str:
        return self.op("MaxPool", x, kernel_shape=[size] * 2, strides=[stride] * 2, pads=[pad] * 4)

    def linear(self, x: str, outputs: int) -> str:
        weights = self.weights((outputs, self.channels[x]), self.channels[x] ** -0.5)
        return self.op("Gemm", x, weights, self.weights([outputs], 0.1), channels=outputs, transB=1)

    def pooled(self, x: str) -> str:
        return self.op("Flatten", self.op("GlobalAveragePool", x))

    def inverted_residual(
        self, x: str, wide: int, outputs: int, size: int, stride: int, *, then: str, squeeze: int
    ) -> str:
        y = x if wide == self.channels[x] else self.conv(x, wide, then=then)
        y = self.conv(y, wide, size, stride, then=then, groups=wide)
        if squeeze:
            inner, gate = ("SiLU", "Sigmoid") if then == "SiLU" else ("Relu", "HardSigmoid")
            squeezed = self.conv(self.op("GlobalAveragePool", y), squeeze, then=inner)
            y = self.op("Mul", self.conv(squeezed, wide, then=gate), y)
        y = self.conv(y, outputs)
        return self.op("Add", y, x) if stride == 1 and outputs == self.channels[x] else y

    def model(self) -> onnx.ModelProto:
        """The last node makes the output."""
        self.nodes[-1].output[0] = "output"
        element = onnx.TensorProto.FLOAT16 if self.half else onnx.TensorProto.FLOAT
        given = helper.make_tensor_value_info("input", element, ["batch", 3, "height", "width"])
        made = helper.make_tensor_value_info("output", element, None)
        graph = helper.make_graph(self.nodes, "network", [given], [made], self.initializers)
        return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def mobilenet(net: Net) -> None:
    """MobileNetV3-Large."""
    x = net.conv("input", 16, 3, 2, then="HardSwish")
    # expanded channels, outputs, window, stride, squeezed channels
    blocks = [(16, 16, 3, 1, 0), (64, 24, 3, 2, 0), (72, 24, 3, 1, 0), (72, 40, 5, 2, 24), *[(120, 40, 5, 1, 32)] * 2]
    blocks += [(240, 80, 3, 2, 0), (200, 80, 3, 1, 0), *[(184, 80, 3, 1, 0)] * 2, (480, 112, 3, 1, 120)]
    blocks += [(672, 112, 3, 1, 168), (672, 160, 5, 2, 168), *[(960, 160, 5, 1, 240)] * 2]
    for i, (wide, outputs, size, stride, squeeze) in enumerate(blocks):
        x = net.inverted_residual(
            x, wide, outputs, size, stride, then="Relu" if i < 6 else "HardSwish", squeeze=squeeze
        )
    net.linear(net.op("HardSwish", net.linear(net.pooled(net.conv(x, 960, then="HardSwish")), 1280)), 1000)


def efficientnet(net: Net) -> None:
    """EfficientNet-B0."""
    x = net.conv("input", 32, 3, 2, then="SiLU")
    # outputs, window, stride, blocks
    stages = [
        (16, 3, 1, 1),
        (24, 3, 2, 2),
        (40, 5, 2, 2),
        (80, 3, 2, 3),
        (112, 5, 1, 3),
        (192, 5, 2, 4),
        (320, 3, 1, 1),
    ]
    for stage, (outputs, size, stride, blocks) in enumerate(stages):
        for block in range(blocks):
            inputs = net.channels[x]
            wide = inputs * (6 if stage else 1)
            x = net.inverted_residual(x, wide, outputs, size, 1 if block else stride, then="SiLU", squeeze=inputs // 4)
    net.linear(net.pooled(net.conv(x, 1280, then="SiLU")), 1000)


def resnet50(net: Net) -> None:
    x = net.max_pool(net.conv("input", 64, 7, 2, then="Relu"), 3, 2, 1)
    for width, blocks in [(64, 3), (128, 4), (256, 6), (512, 3)]:
        for block in range(blocks):
            stride = 2 if block == 0 and width > 64 else 1
            y = net.conv(net.conv(net.conv(x, width, then="Relu"), width, 3, stride, then="Relu"), 4 * width)
            x = net.op("Relu", net.op("Add", y, x if block else net.conv(x, 4 * width, 1, stride)))
    net.linear(net.pooled(x), 1000)


def unet(net: Net) -> None:
    """The original's five levels of 64 to 1,024 channels, padded so that sizes are kept."""

    def twice(x: str, width: int) -> str:
        return net.conv(net.conv(x, width, 3, then="Relu"), width, 3, then="Relu")

    levels = [twice("input", 64)]
    for width in (128, 256, 512, 1024):
        levels.append(twice(net.max_pool(levels[-1], 2, 2, 0), width))
    x = levels.pop()
    for skip in reversed(levels):
        width = net.channels[skip]
        constants = net.weights((2 * width, width, 2, 2), (2 * width) ** -0.5), net.weights([width], 0.1)
        x = twice(net.concat(skip, net.op("ConvTranspose", x, *constants, channels=width, strides=[2, 2])), width)
    net.conv(x, 2)


def yolo(net: Net) -> None:
    """YOLOv8n's backbone, neck and head. The output is N x 144 x anchors, before boxes are decoded."""

    def conv(x: str, outputs: int, size: int = 1, stride: int = 1) -> str:
        return net.conv(x, outputs, size, stride, then="SiLU")

    def c2f(x: str, outputs: int, blocks: int = 1, *, shortcut: bool = False) -> str:
        half, both = outputs // 2, conv(x, outputs)
        parts = [f"{both}a", f"{both}b"]
        net.nodes.append(helper.make_node("Split", [both, net.constant(np.array([half, half]))], parts, axis=1))
        net.channels.update(dict.fromkeys(parts, half))
        for _ in range(blocks):
            y = conv(conv(parts[-1], half, 3), half, 3)
            parts.append(net.op("Add", parts[-1], y) if shortcut else y)
        return conv(net.concat(*parts), outputs)

    def enlarge(x: str) -> str:
        scales = net.constant(np.array([1, 1, 2, 2], np.float32))
        return net.op("Resize", x, "", scales, coordinate_transformation_mode="asymmetric", nearest_mode="floor")

    levels = [conv("input", 16, 3, 2)]
    for width, blocks in [(32, 1), (64, 2), (128, 2), (256, 1)]:
        levels.append(c2f(conv(levels[-1], width, 3, 2), width, blocks, shortcut=True))
    pyramid = [conv(levels[4], 128)]
    for _ in range(3):
        pyramid.append(net.max_pool(pyramid[-1], 5, 1, 2))
    top = conv(net.concat(*pyramid), 256)
    between = c2f(net.concat(enlarge(top), levels[3]), 128)
    fine = c2f(net.concat(enlarge(between), levels[2]), 64)
    middle = c2f(net.concat(conv(fine, 64, 3, 2), between), 128)
    coarse = c2f(net.concat(conv(middle, 128, 3, 2), top), 256)
    heads = []
    for x in (fine, middle, coarse):
        branches = [net.conv(conv(conv(x, width, 3), width, 3), width) for width in (64, 80)]
        heads.append(net.op("Reshape", net.concat(*branches), net.constant(np.array([0, 0, -1]))))
    net.concat(*heads, axis=2)


def decoding_yolo(net: Net) -> None:
    """YOLOv8n as Ultralytics exports it for 640x640. The output is N x 84 x 8400: boxes, and then scores."""

    def part(x: str, start: int, end: int) -> str:
        return net.op("Slice", x, *(net.constant(np.array([each])) for each in (start, end, 1)))

    # With no biases, stronger weights and a grey of zero, what it finds depends on the picture, and not on its borders.
    centred = net.op("Sub", "input", net.constant(np.array(114 / 255, np.float32)))
    yolo(net)
    net.nodes[1].input[0] = centred
    for tensor in net.initializers:
        if tensor.data_type == onnx.TensorProto.FLOAT and list(tensor.dims) not in ([], [4]):
            gain = 1.15 if len(tensor.dims) == 4 else 0
            tensor.raw_data = (numpy_helper.to_array(tensor) * np.float32(gain)).tobytes()
    raw = net.nodes[-1].output[0]
    bins = net.op("Reshape", part(raw, 0, 64), net.constant(np.array([0, 4, 16, -1])))
    shares = net.op("Softmax", net.op("Transpose", bins, perm=[0, 2, 1, 3]), axis=1)
    means = net.op("Conv", shares, net.constant(np.arange(16, dtype=np.float32).reshape(1, 16, 1, 1)))
    reach = net.op("Reshape", means, net.constant(np.array([0, 4, -1])))
    grids = {stride: np.mgrid[: 640 // stride, : 640 // stride][::-1].reshape(2, -1) + 0.5 for stride in (8, 16, 32)}
    anchors = net.constant(np.concatenate(list(grids.values()), axis=1).astype(np.float32))
    strides = np.concatenate([np.full(grid.shape[1], stride, np.float32) for stride, grid in grids.items()])
    low, high = net.op("Sub", anchors, part(reach, 0, 2), channels=2), net.op("Add", part(reach, 2, 4), anchors)
    centre = net.op("Div", net.op("Add", low, high), net.constant(np.array(2, np.float32)))
    boxes = net.op("Mul", net.concat(centre, net.op("Sub", high, low)), net.constant(strides))
    net.concat(boxes, net.op("Sigmoid", part(raw, 64, 144)))


def upscaler(net: Net) -> None:
    """Real-ESRGAN's compact network at 2x: eighteen 3x3 convolutions of 64 channels, which see 18 pixels far."""
    x = "input"
    for _ in range(17):
        kernel = net.weights((64, net.channels[x], 3, 3), math.sqrt(2 / (9 * net.channels[x])))
        x = net.op("Conv", x, kernel, net.weights([64], 0.02), channels=64, pads=[1] * 4)
        x = net.op("PRelu", x, net.weights((64, 1, 1), 0.1))
    detail = net.op("Conv", x, net.weights((12, 64, 3, 3), 0.005), net.weights([12], 0.01), pads=[1] * 4)
    scales = net.constant(np.array([1, 1, 2, 2], np.float32))
    coarse = net.op("Resize", "input", "", scales, coordinate_transformation_mode="asymmetric", nearest_mode="floor")
    net.op("Add", net.op("DepthToSpace", detail, blocksize=2, mode="CRD"), coarse)


NETWORKS: dict[str, Callable[[Net], None]] = {
    "mobilenet": mobilenet,
    "efficientnet": efficientnet,
    "resnet50": resnet50,
    "unet": unet,
    "yolo": yolo,
    "decoding_yolo": decoding_yolo,
    "upscaler": upscaler,
}


def build(name: str, *, half: bool = False) -> onnx.ModelProto:
    net = Net(half=half)
    NETWORKS[name](net)
    return net.model()
