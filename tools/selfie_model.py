"""Convert MediaPipe's selfie segmenter from TensorFlow Lite to ONNX: selfie_model.py FILE.tflite FOLDER

The result takes RGB from 0 to 1 as [1, 3, 256, 256], and gives each place's probability of showing a person.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import tflite

from onnx_builder import Builder, save

PLAIN = {"ADD": "Add", "MUL": "Mul", "RELU": "Relu", "LOGISTIC": "Sigmoid", "HARD_SWISH": "HardSwish"}
OPTIONS = {
    "CONV_2D": tflite.Conv2DOptions,
    "DEPTHWISE_CONV_2D": tflite.DepthwiseConv2DOptions,
    "RESIZE_BILINEAR": tflite.ResizeBilinearOptions,
    "ADD": tflite.AddOptions,
    "MUL": tflite.MulOptions,
}


class Segmenter(Builder):
    """Knows the forms of operators that this model has, and puts channels first."""

    def __init__(self, file: Path) -> None:
        super().__init__({})
        self.source = tflite.Model.GetRootAsModel(file.read_bytes())
        self.graph = self.source.Subgraphs(0)
        #: By the source's index of a tensor: its name, or for a weight its array.
        self.values: dict[int, Any] = {self.graph.Inputs(0): "pixels"}

    def shape(self, index: int) -> list[int]:
        return [int(size) for size in self.graph.Tensors(index).ShapeAsNumpy()]

    def convert(self, operator: Any) -> Any:
        code = self.source.OperatorCodes(operator.OpcodeIndex())
        kind = (code.CustomCode() or b"").decode() or tflite.opcode2name(code.BuiltinCode())
        first, result = operator.Inputs(0), self.shape(operator.Outputs(0))
        if kind == "DEQUANTIZE":
            halves = self.source.Buffers(self.graph.Tensors(first).Buffer()).DataAsNumpy().view(np.float16)
            return halves.reshape(result)

        x: str = self.values[first]
        rest: list[Any] = [self.values.get(index) for index in operator.InputsAsNumpy()[1:]]
        options: Any = None
        if kind in OPTIONS and (table := operator.BuiltinOptions()):
            options = OPTIONS[kind]()
            options.Init(table.Bytes, table.Pos)
        if hasattr(options, "FusedActivationFunction") and options.FusedActivationFunction():
            raise ValueError(f"{kind} has an activation of its own")
        if kind in PLAIN:
            return self.add(PLAIN[kind], x, *rest)
        if kind == "AVERAGE_POOL_2D" and result[1:3] == [1, 1]:
            return self.add("GlobalAveragePool", x)
        if kind == "RESIZE_BILINEAR" and options.HalfPixelCenters():
            return self.add("Resize", x, "", "", self.integers([1, result[3], *result[1:3]]), mode="linear")
        if kind == "Convolution2DTransposeBias":
            kernel = np.transpose(rest[0], (3, 0, 1, 2))
            bias = self.constant(rest[1])
            return self.add("ConvTranspose", x, self.constant(kernel), bias, strides=kernel.shape[2:])
        if kind in ("CONV_2D", "DEPTHWISE_CONV_2D"):
            depthwise = kind != "CONV_2D"
            return self.add(
                "Conv",
                x,
                self.constant(np.transpose(rest[0], (3, 0, 1, 2) if depthwise else (0, 3, 1, 2))),
                self.constant(rest[1]),
                strides=[options.StrideH(), options.StrideW()],
                auto_pad="SAME_UPPER" if options.Padding() == tflite.Padding.SAME else "VALID",
                group=result[3] if depthwise else 1,
            )
        raise ValueError(f"this form of {kind} is not converted")

    def build(self) -> onnx.ModelProto:
        for index in range(self.graph.OperatorsLength()):
            operator = self.graph.Operators(index)
            self.values[operator.Outputs(0)] = self.convert(operator)
        self.add("Identity", self.values[self.graph.Outputs(0)], output="person")
        _, height, width, _ = self.shape(self.graph.Inputs(0))
        return self.model("selfie", {"pixels": [1, 3, height, width]}, {"person": [1, 1, height, width]})


if __name__ == "__main__":
    save(Segmenter(Path(sys.argv[1])).build(), Path(sys.argv[2]))
