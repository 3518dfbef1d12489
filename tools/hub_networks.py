"""The networks that `./dev model` converts from the Transformers format, built from their weights' names."""

import math
from typing import Any

import numpy as np
import onnx

from onnx_builder import Builder

Config = dict[str, Any]


class ResNet(Builder):
    @staticmethod
    def takes(config: Config) -> bool:
        return (config.get("model_type"), config.get("hidden_act")) == ("resnet", "relu")

    def convolve(self, x: str, name: str, stride: int) -> str:
        return self.normed_convolution(x, f"{name}.convolution", f"{name}.normalization", stride)

    def block(self, x: str, name: str, stride: int, config: Config) -> str:
        bottleneck = config["layer_type"] == "bottleneck"
        strided = 1 if bottleneck and not config.get("downsample_in_bottleneck") else 0
        y = x
        for layer in range(3 if bottleneck else 2):
            y = self.add("Relu", y) if layer > 0 else y
            y = self.convolve(y, f"{name}.layer.{layer}", stride if layer == strided else 1)
        if f"{name}.shortcut.convolution.weight" in self.weights:
            x = self.convolve(x, f"{name}.shortcut", stride)
        return self.add("Relu", self.add("Add", y, x))

    def build(self, config: Config) -> onnx.ModelProto:
        x = self.add("Relu", self.convolve("pixels", "resnet.embedder.embedder", 2))
        x = self.add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        for stage, depth in enumerate(config["depths"]):
            for index in range(depth):
                shrinks = index == 0 and (stage > 0 or config["downsample_in_first_stage"])
                x = self.block(x, f"resnet.encoder.stages.{stage}.layers.{index}", 2 if shrinks else 1, config)
        x = self.add("Flatten", self.add("GlobalAveragePool", x))
        self.add("Gemm", x, "classifier.1.weight", "classifier.1.bias", output="logits", transB=1)
        classes = len(config["id2label"])
        return self.model("resnet", {"pixels": ["batch", 3, 224, 224]}, {"logits": ["batch", classes]})


class Detr(Builder):
    """For pictures of any size, with no mask of padding."""

    BACKBONE = "model.backbone.conv_encoder.model"

    @staticmethod
    def takes(config: Config) -> bool:
        wanted = {"model_type": "detr", "architectures": ["DetrForObjectDetection"], "activation_function": "relu"}
        wanted |= {"position_embedding_type": "sine"}
        plain_backbone = config.get("backbone") in ("resnet50", "resnet101") and not config.get("dilation")
        return plain_backbone and all(config.get(key) == value for key, value in wanted.items())

    def bottleneck(self, x: str, name: str, stride: int) -> str:
        y = self.add("Relu", self.normed_convolution(x, f"{name}.conv1", f"{name}.bn1"))
        y = self.add("Relu", self.normed_convolution(y, f"{name}.conv2", f"{name}.bn2", stride))
        y = self.normed_convolution(y, f"{name}.conv3", f"{name}.bn3")
        if f"{name}.downsample.0.weight" in self.weights:
            x = self.normed_convolution(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return self.add("Relu", self.add("Add", y, x))

    def backbone(self, x: str) -> str:
        x = self.add("Relu", self.normed_convolution(x, f"{self.BACKBONE}.conv1", f"{self.BACKBONE}.bn1", 2))
        x = self.add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        for stage in range(1, 5):
            index = 0
            while (name := f"{self.BACKBONE}.layer{stage}.{index}") + ".conv1.weight" in self.weights:
                x = self.bottleneck(x, name, 2 if stage > 1 and index == 0 else 1)
                index += 1
        return self.add("Conv", x, "model.input_projection.weight", "model.input_projection.bias")

    def positions(self, features: str, width: int) -> str:
        """For each place, sines and cosines of how far down it lies, and then of how far across."""
        channel = np.arange(width // 2)
        rates = self.constant(2 * math.pi / 10000 ** (channel // 2 * 2 / len(channel)))
        phases = self.constant(channel % 2 * math.pi / 2)
        grid = self.add("Concat", self.add("Shape", features, start=2), self.integers([1]), axis=0)
        ones = self.add("Expand", self.constant(1), grid)
        halves = []
        for axis in (0, 1):
            place = self.add("CumSum", ones, self.integers(axis))
            share = self.add("Div", place, self.add("ReduceSum", ones, self.integers([axis])))
            halves.append(self.add("Sin", self.add("Add", self.add("Mul", share, rates), phases)))
        return self.add("Reshape", self.add("Concat", *halves, axis=2), self.integers([1, -1, width]))

    def linear(self, x: str, name: str, output: str = "") -> str:
        product = self.add("MatMul", x, self.constant(self.weights[f"{name}.weight"].T))
        return self.add("Add", product, f"{name}.bias", output=output)

    def norm(self, x: str, name: str) -> str:
        return self.add("LayerNormalization", x, f"{name}.weight", f"{name}.bias")

    def attend(self, x: str, name: str, heads: int, places: str, other: str, other_places: str) -> str:
        width = len(self.weights[f"{name}.q_proj.bias"])

        def split(tokens: str, part: str, order: list[int]) -> str:
            shape = self.integers([0, 0, heads, width // heads])
            return self.add("Transpose", self.add("Reshape", self.linear(tokens, f"{name}.{part}"), shape), perm=order)

        query = split(self.add("Add", x, places), "q_proj", [0, 2, 1, 3])
        key = split(self.add("Add", other, other_places), "k_proj", [0, 2, 3, 1])
        scores = self.add("Mul", self.add("MatMul", query, key), self.constant((width // heads) ** -0.5))
        mixed = self.add("MatMul", self.add("Softmax", scores), split(other, "v_proj", [0, 2, 1, 3]))
        mixed = self.add("Reshape", self.add("Transpose", mixed, perm=[0, 2, 1, 3]), self.integers([0, 0, width]))
        return self.norm(self.add("Add", x, self.linear(mixed, f"{name}.out_proj")), f"{name}_layer_norm")

    def feed_forward(self, x: str, name: str) -> str:
        y = self.linear(self.add("Relu", self.linear(x, f"{name}.fc1")), f"{name}.fc2")
        return self.norm(self.add("Add", x, y), f"{name}.final_layer_norm")

    def build(self, config: Config) -> onnx.ModelProto:
        width, queries = config["d_model"], config["num_queries"]
        features = self.backbone("pixels")
        places = self.positions(features, width)
        memory = self.add("Transpose", self.add("Reshape", features, self.integers([0, width, -1])), perm=[0, 2, 1])
        for layer in range(config["encoder_layers"]):
            name, heads = f"model.encoder.layers.{layer}", config["encoder_attention_heads"]
            memory = self.feed_forward(self.attend(memory, f"{name}.self_attn", heads, places, memory, places), name)

        slots = "model.query_position_embeddings.weight"
        shape = self.add("Concat", self.add("Shape", "pixels", end=1), self.integers([queries, width]), axis=0)
        x = self.add("ConstantOfShape", shape)
        for layer in range(config["decoder_layers"]):
            name, heads = f"model.decoder.layers.{layer}", config["decoder_attention_heads"]
            x = self.attend(x, f"{name}.self_attn", heads, slots, x, slots)
            x = self.feed_forward(self.attend(x, f"{name}.encoder_attn", heads, slots, memory, places), name)
        x = self.norm(x, "model.decoder.layernorm")

        self.linear(x, "class_labels_classifier", "logits")
        for layer in range(2):
            x = self.add("Relu", self.linear(x, f"bbox_predictor.layers.{layer}"))
        self.add("Sigmoid", self.linear(x, "bbox_predictor.layers.2"), output="boxes")
        logits = len(self.weights["class_labels_classifier.bias"])
        return self.model(
            "detr",
            {"pixels": ["batch", 3, "height", "width"]},
            {"logits": ["batch", queries, logits], "boxes": ["batch", queries, 4]},
        )
