"""Writes ONNX graphs node by node, which spares installing a framework to export a pretrained model."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike, NDArray
from onnx import helper, numpy_helper

Weights = dict[str, NDArray[Any]]
Ports = Mapping[str, Sequence[int | str]]
NORM_PARTS = ["weight", "bias", "running_mean", "running_var"]


class Builder:
    """Values are names: those of `weights`, of inputs, or what a method returned."""

    def __init__(self, weights: Weights) -> None:
        self.weights = {name: array.astype(np.float32) for name, array in weights.items()}
        self.nodes: list[onnx.NodeProto] = []

    def add(self, operator: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        output = output or f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], output, **attributes))
        return output

    def constant(self, value: ArrayLike, dtype: DTypeLike = np.float32) -> str:
        name = f"constant_{len(self.weights)}"
        self.weights[name] = np.asarray(value, dtype)
        return name

    def integers(self, values: ArrayLike) -> str:
        return self.constant(values, np.int64)

    def normed_convolution(self, x: str, convolution: str, norm: str, stride: int = 1) -> str:
        kernel = f"{convolution}.weight"
        x = self.add("Conv", x, kernel, strides=[stride] * 2, pads=[self.weights[kernel].shape[2] // 2] * 4)
        return self.add("BatchNormalization", x, *(f"{norm}.{part}" for part in NORM_PARTS))

    def model(self, name: str, inputs: Ports, outputs: Ports) -> onnx.ModelProto:
        def declared(ports: Ports) -> list[onnx.ValueInfoProto]:
            return [helper.make_tensor_value_info(port, onnx.TensorProto.FLOAT, dims) for port, dims in ports.items()]

        used = sorted({value for node in self.nodes for value in node.input} & self.weights.keys())
        weights = [numpy_helper.from_array(self.weights[value], value) for value in used]
        graph = helper.make_graph(self.nodes, name, declared(inputs), declared(outputs), weights)
        return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])


def save(model: onnx.ModelProto, folder: Path) -> None:
    """As model.onnx, which is whole if it is there."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.part").write_bytes(model.SerializeToString())
    (folder / "model.part").replace(folder / "model.onnx")
