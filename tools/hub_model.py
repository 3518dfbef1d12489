"""Get a model from huggingface.co into a folder.

With FILEs, just those are fetched. Without, the repository must hold a ResNet in the Transformers format, such as
microsoft/resnet-50, and it is written out as model.onnx and labels.txt.
"""

import argparse
import json
import shutil
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx import helper, numpy_helper
from safetensors.numpy import load_file

NORM_PARTS = ["weight", "bias", "running_mean", "running_var"]


class ResNet:
    """Builds the graph from the weights' names, which spares installing PyTorch to export it."""

    def __init__(self, weights: dict[str, "np.typing.NDArray[Any]"]) -> None:
        self.weights = weights
        self.nodes: list[onnx.NodeProto] = []

    def add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        output = f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], output, **attributes))
        return output

    def convolve(self, x: str, name: str, stride: int) -> str:
        kernel = f"{name}.convolution.weight"
        x = self.add("Conv", x, kernel, strides=[stride] * 2, pads=[self.weights[kernel].shape[2] // 2] * 4)
        return self.add("BatchNormalization", x, *(f"{name}.normalization.{part}" for part in NORM_PARTS))

    def block(self, x: str, name: str, stride: int, config: dict[str, Any]) -> str:
        bottleneck = config["layer_type"] == "bottleneck"
        strided = 1 if bottleneck and not config.get("downsample_in_bottleneck") else 0
        y = x
        for layer in range(3 if bottleneck else 2):
            y = self.add("Relu", y) if layer > 0 else y
            y = self.convolve(y, f"{name}.layer.{layer}", stride if layer == strided else 1)
        if f"{name}.shortcut.convolution.weight" in self.weights:
            x = self.convolve(x, f"{name}.shortcut", stride)
        return self.add("Relu", self.add("Add", y, x))

    def build(self, config: dict[str, Any]) -> onnx.ModelProto:
        x = self.add("Relu", self.convolve("pixels", "resnet.embedder.embedder", 2))
        x = self.add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        for stage, depth in enumerate(config["depths"]):
            for index in range(depth):
                shrinks = index == 0 and (stage > 0 or config["downsample_in_first_stage"])
                x = self.block(x, f"resnet.encoder.stages.{stage}.layers.{index}", 2 if shrinks else 1, config)
        x = self.add("Flatten", self.add("GlobalAveragePool", x))
        self.nodes.append(
            helper.make_node("Gemm", [x, "classifier.1.weight", "classifier.1.bias"], ["logits"], transB=1)
        )
        used = sorted({name for node in self.nodes for name in node.input} & self.weights.keys())
        graph = helper.make_graph(
            self.nodes,
            "resnet",
            [helper.make_tensor_value_info("pixels", onnx.TensorProto.FLOAT, ["batch", 3, 224, 224])],
            [helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, ["batch", len(config["id2label"])])],
            [numpy_helper.from_array(self.weights[name].astype(np.float32), name) for name in used],
        )
        return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])


def write_resnet(repository: str, folder: Path) -> None:
    config = json.loads(Path(hf_hub_download(repository, "config.json")).read_text(encoding="utf-8"))
    if config.get("model_type") != "resnet" or config.get("hidden_act") != "relu":
        raise ValueError("it is no ResNet in the Transformers format. Name the ONNX files to fetch from it")
    model = ResNet(load_file(hf_hub_download(repository, "model.safetensors"))).build(config)
    names = [config["id2label"][str(index)].partition(",")[0] for index in range(len(config["id2label"]))]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "labels.txt").write_text("".join(f"{name}\n" for name in names), encoding="utf-8")
    (folder / "model.part").write_bytes(model.SerializeToString())
    (folder / "model.part").replace(folder / "model.onnx")


def fetch(repository: str, files: list[str], folder: Path) -> None:
    try:
        for file in files:
            cached = hf_hub_download(repository, file)
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(cached, folder / Path(file).name)
        if not files:
            write_resnet(repository, folder)
    except (OSError, ValueError) as error:
        sys.exit(f"cannot get {repository}: {error}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="./dev model", description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("repository", metavar="OWNER/NAME")
    parser.add_argument("files", nargs="*", metavar="FILE")
    options = parser.parse_args()
    fetch(options.repository, options.files, options.folder)
