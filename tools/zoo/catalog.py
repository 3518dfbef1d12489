"""Which networks there are, and what they are given. Imports no PyTorch, since indwell's side must load none."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]
Sizes = Mapping[str, int]
Content = Literal["noise", "picture", "smooth picture", "tokens", "padding mask", "ones", "positions", "time step"]

PRECISIONS = {"fp32": np.float32, "fp16": np.float16}
EXPORTERS = ("script", "dynamo")
SMALLEST_VOCABULARY = 256


@dataclass(frozen=True)
class Input:
    """A dimension is a number, or the name of an open size."""

    name: str
    dimensions: tuple[int | str, ...]
    content: Content = "noise"

    def shape(self, sizes: Sizes) -> tuple[int, ...]:
        return tuple(sizes[each] if isinstance(each, str) else each for each in self.dimensions)


@dataclass(frozen=True)
class Form:
    """A network at full size, or cut down. The first of `sizes` is the usual one."""

    inputs: Sequence[Input]
    sizes: Sequence[Sizes]
    #: Exporters run the network on the CPU, so these are small. None is 1, which dynamo would take for a constant.
    traced: Sizes
    outputs: Sequence[str] = ("output",)
    decoded_tokens: int = 0

    @property
    def feedback(self) -> dict[str, str]:
        """Each output of a decoder's cache, and the input that takes it in the next step."""
        return {name: name.replace("present", "past_key_values") for name in self.outputs if "present" in name}


@dataclass(frozen=True)
class Network:
    name: str
    #: The module and the function that build it.
    builder: str
    full: Form
    small: Form

    @property
    def model_name(self) -> str:
        """Networks that differ only in their shapes share their files."""
        return self.builder.partition(".")[2]


def form(inputs: Sequence[Input], names: str, sizes: str, traced: str, outputs: Sequence[str] = ("output",)) -> Form:
    def parse(text: str) -> Sizes:
        return dict(zip(names.split(), map(int, text.split("x")), strict=True))

    return Form(inputs, [parse(each) for each in sizes.split()], parse(traced), outputs)


def pictures(sizes: str, traced: str, *, outputs: Sequence[str] = ("output",)) -> Form:
    return form(
        [Input("input", ("batch", 3, "height", "width"), "picture")], "batch height width", sizes, traced, outputs
    )


def batches(dimensions: tuple[int, ...], content: Content, sizes: str) -> Form:
    return form([Input("input", ("batch", *dimensions), content)], "batch", sizes, "2")


def sequences(features: int, sizes: str) -> Form:
    return form([Input("input", ("batch", "length", features))], "batch length", sizes, "2x11")


def frame_pairs(sizes: str, traced: str) -> Form:
    frames = [Input(name, ("batch", 3, "height", "width"), "smooth picture") for name in ("first", "second")]
    return form(frames, "batch height width", sizes, traced)


def latents(context_width: int, sizes: str, traced: str) -> Form:
    inputs = [
        Input("sample", ("batch", 4, "height", "width")),
        Input("timestep", ("batch",), "time step"),
        Input("context", ("batch", "tokens", context_width)),
    ]
    return form(inputs, "batch height width tokens", sizes, traced)


def texts(sizes: str, *, token_types: bool) -> Form:
    rows = ("batch", "length")
    inputs = [Input("input_ids", rows, "tokens"), Input("attention_mask", rows, "padding mask")]
    if token_types:
        inputs.append(Input("token_type_ids", rows, "padding mask"))
    return form(inputs, "batch length", sizes, "2x11", ("last_hidden_state",))


def decoder(layers: int, heads: int, head_size: int, sizes: str, tokens: int) -> Form:
    parts = [f"{layer}.{part}" for layer in range(layers) for part in ("key", "value")]
    inputs = [
        Input("input_ids", ("batch", "length"), "tokens"),
        Input("attention_mask", ("batch", "total"), "ones"),
        Input("position_ids", ("batch", "length"), "positions"),
        *(Input(f"past_key_values.{part}", ("batch", heads, "past", head_size)) for part in parts),
    ]
    outputs = ["logits", *(f"present.{part}" for part in parts)]
    return replace(form(inputs, "batch length past total", sizes, "2x3x5x8", outputs), decoded_tokens=tokens)


AT_224 = pictures("1x224x224 1x256x192 2x160x288", "2x64x96")
AT_256 = pictures("1x256x256 1x320x192 2x192x256", "2x128x192")
AT_512 = pictures("1x512x512 1x384x640 2x256x320", "2x64x96")
AT_720P = pictures("1x720x1280 1x540x960 2x270x482", "2x64x96")
AT_32 = pictures("1x32x32 2x16x48 1x48x32", "2x64x96")
AT_16 = pictures("1x16x16 2x8x12 1x12x20", "2x32x48")
SMALL_DEIT = batches((3, 32, 32), "picture", "1 2 3")
# Weights are scaled at the traced size. Chains of SiLUs magnify a wrong scale, so theirs is not mostly padding.
ROOMY = {"batch": 2, "height": 256, "width": 320}
DETECTIONS = ("logits", "boxes")

NETWORKS = {
    network.name: network
    for network in [
        Network("mobilenet", "convolutional.mobilenet", replace(AT_224, traced=ROOMY), AT_32),
        Network("efficientnet", "convolutional.efficientnet", replace(AT_224, traced=ROOMY), AT_32),
        Network("resnet50", "convolutional.resnet50", AT_224, AT_32),
        Network("unet", "convolutional.unet", replace(AT_256, traced=AT_224.traced), AT_16),
        Network(
            "yolo",
            "convolutional.yolo",
            pictures("1x640x640 1x480x736 2x320x416", "2x256x320"),
            pictures("1x64x64 2x32x64 1x96x32", "2x64x96"),
        ),
        Network(
            "resnet50-b16",
            "convolutional.resnet50",
            pictures("16x224x224 12x224x224 5x256x192", "2x64x96"),
            pictures("3x32x32 2x16x48 1x48x32", "2x64x96"),
        ),
        Network("lraspp", "convolutional.lraspp", replace(AT_720P, traced=ROOMY), AT_32),
        Network("convnext", "convolutional.convnext", AT_224, pictures("1x32x32 2x32x64 1x64x32", "2x64x96")),
        Network("span", "image_to_image.span", AT_720P, AT_16),
        Network("nafnet", "image_to_image.nafnet", AT_512, AT_16),
        Network("cyclegan", "image_to_image.cyclegan", AT_512, AT_16),
        Network(
            "rife",
            "image_to_image.rife",
            frame_pairs("1x720x1280 1x544x960 2x272x480", "2x64x96"),
            frame_pairs("1x32x32 2x16x48 1x48x32", "2x64x96"),
        ),
        Network(
            "sdunet",
            "diffusion.sdunet",
            latents(768, "1x64x64x77 2x48x64x77 1x40x56x20", "2x16x24x7"),
            latents(32, "1x8x8x5 2x4x6x7 1x6x10x3", "2x16x24x7"),
        ),
        Network("deit", "vision_transformers.deit", batches((3, 224, 224), "picture", "1 2 3"), SMALL_DEIT),
        Network(
            "deit-b16",
            "vision_transformers.deit",
            batches((3, 224, 224), "picture", "16 12 5"),
            batches((3, 32, 32), "picture", "4 2 3"),
        ),
        Network(
            "swin2sr",
            "vision_transformers.swin2sr",
            pictures("1x128x128 1x96x160 2x64x72", "2x24x40"),
            pictures("1x8x8 2x8x12 1x16x12", "2x12x20"),
        ),
        Network(
            "mobilevit", "vision_transformers.mobilevit", AT_256, pictures("1x64x64 2x64x64 1x64x128", "2x128x192")
        ),
        Network(
            "dpt",
            "vision_transformers.dpt",
            pictures("1x384x384 1x320x448 2x256x288", "2x64x96"),
            pictures("1x32x32 2x32x32 1x32x64", "2x64x96"),
        ),
        Network(
            "detr",
            "vision_transformers.detr",
            pictures("1x640x640 1x480x736 2x320x416", "2x64x96", outputs=DETECTIONS),
            pictures("1x64x64 2x32x64 1x96x32", "2x64x96", outputs=DETECTIONS),
        ),
        Network(
            "bert", "text.bert", texts("8x128 3x200 5x37", token_types=True), texts("2x16 3x9 1x33", token_types=True)
        ),
        Network(
            "mpnet",
            "text.mpnet",
            texts("1x64 1x100 4x23", token_types=False),
            texts("1x16 3x9 2x33", token_types=False),
        ),
        Network(
            "distilgpt2",
            "text.distilgpt2",
            decoder(6, 12, 64, "1x1x64x65 1x24x0x24 2x3x200x203", 128),
            decoder(2, 2, 16, "1x1x7x8 1x5x0x5 2x3x9x12", 8),
        ),
        Network("whisper", "audio.whisper", batches((80, 3000), "noise", "1 2 3"), batches((16, 48), "noise", "1 2 3")),
        Network(
            "hifigan",
            "audio.hifigan",
            sequences(80, "1x200 1x157 2x64"),
            sequences(16, "1x8 1x13 2x5"),
        ),
        Network(
            "lstm",
            "audio.lstm",
            sequences(80, "1x200 1x157 4x64"),
            sequences(16, "1x12 1x7 3x5"),
        ),
    ]
}
SLOWEST_TO_EXPORT = ("swin2sr", "nafnet", "sdunet", "dpt", "mobilevit", "detr")


def waves(shape: tuple[int, ...], random: np.random.Generator) -> NDArray[Any]:
    """Planes that differ from each other even after pooling, which noise alone does not."""
    *planes, height, width = shape
    values = random.normal(0, 0.4, (*planes, 1, 1))
    for steps in (np.arange(height)[:, None], np.arange(width)):
        rate, phase = random.uniform(0.02, 0.2, (*planes, 1, 1)), random.uniform(0, 6, (*planes, 1, 1))
        values = values + 0.7 * np.sin(rate * steps + phase)
    return np.asarray(values, np.float32)


def make_input(given: Input, sizes: Sizes, random: np.random.Generator) -> NDArray[Any]:
    shape = given.shape(sizes)
    match given.content:
        case "noise":
            return random.standard_normal(shape, np.float32)
        case "picture":
            return np.asarray(waves(shape, random) + 0.5 * random.standard_normal(shape, np.float32), np.float32)
        case "smooth picture":
            return waves(shape, random)
        case "tokens":
            return random.integers(3, SMALLEST_VOCABULARY, shape, np.int64)
        case "padding mask":
            lengths = random.integers(shape[1] // 2, shape[1], (shape[0], 1))
            lengths[0] = shape[1]
            return (np.arange(shape[1]) < lengths).astype(np.int64)
        case "ones":
            return np.ones(shape, np.int64)
        case "positions":
            return np.tile(np.arange(sizes["past"], sizes["total"], dtype=np.int64), (shape[0], 1))
        case "time step":
            return random.integers(1, 1000, shape).astype(np.float32)


def make_inputs(inputs: Sequence[Input], sizes: Sizes) -> Arrays:
    random = np.random.default_rng(list(sizes.values()))
    return {given.name: make_input(given, sizes, random) for given in inputs}


def converted(arrays: Arrays, precision: str) -> Arrays:
    return {
        name: each.astype(PRECISIONS[precision]) if each.dtype.kind == "f" else each for name, each in arrays.items()
    }


@dataclass(frozen=True)
class Subject:
    """One form of a network, and the folder of its files."""

    network: Network
    small: bool
    folder: Path

    @property
    def form(self) -> Form:
        return self.network.small if self.small else self.network.full

    def model_file(self, precision: str, exporter: str) -> Path:
        return self.folder / f"{self.network.model_name}.{precision}.{exporter}.onnx"

    def truth_file(self, shape: int | Literal["decoded"]) -> Path:
        return self.folder / f"{self.network.name}.truth.{shape}.npz"

    def inputs(self, shape: int, precision: str) -> Arrays:
        return converted(make_inputs(self.form.inputs, self.form.sizes[shape]), precision)

    def truth(self, shape: int | Literal["decoded"]) -> Arrays:
        with np.load(self.truth_file(shape)) as file:
            return dict(file)

    def whole_text(self, precision: str) -> Arrays:
        """A decoder's inputs for all its tokens in one run, from an empty cache."""
        count = self.form.decoded_tokens
        sizes = {"batch": 1, "length": count, "past": 0, "total": count}
        return converted(make_inputs(self.form.inputs, sizes), precision)

    def decoding_steps(self) -> list[Arrays]:
        """The same a token at a time, less the cache. The tokens are fixed, so that every side decodes the same."""
        text = self.whole_text("fp32")
        return [
            {
                "input_ids": text["input_ids"][:, step : step + 1],
                "attention_mask": text["attention_mask"][:, : step + 1],
                "position_ids": text["position_ids"][:, step : step + 1],
            }
            for step in range(self.form.decoded_tokens)
        ]
