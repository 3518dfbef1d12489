"""Quantise an fp32 model with ONNX Runtime's tools, then check and time each form on the engine beside the original.

Run as `python -m zoo.quantised`, with tools/ and indwell's package on PYTHONPATH and `indwell` on PATH. The 4-bit form
needs onnx-ir. Each error is the norm of the first output's difference, over that output's norm.
"""

import argparse
import json
import logging
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnxruntime import quantization

import indwell

Feeds = dict[str, NDArray[Any]]
FORMS = ["dynamic", "qdq", "qlinear", "4bit"]
COLUMNS = {
    "steps": "the engine's",
    "weights MiB": "on the device",
    "engine error": "against ONNX Runtime's CPU provider with no rewrites",
    "peer error": "of its CUDA provider against the same, or of its CPU provider with rewrites",
    "quantising error": "of that reference against the original's",
    "ms": "the median run",
}


class Samples:
    def __init__(self, feeds: Feeds) -> None:
        self.rest = [feeds]

    def get_next(self) -> Feeds | None:
        return self.rest.pop() if self.rest else None


def make_feeds(model: Path, shapes: dict[str, str]) -> Feeds:
    random, feeds = np.random.default_rng(0), {}
    for port in onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"]).get_inputs():
        shape = [int(size) for size in shapes[port.name].split("x")] if port.name in shapes else port.shape
        if not all(isinstance(size, int) for size in shape):
            raise SystemExit(f"the input '{port.name}' has the open shape {shape}: give it a --shape")
        if port.type == "tensor(float)":
            feeds[port.name] = random.normal(size=shape).astype(np.float32)
        else:
            low, high = (1, 2) if "mask" in port.name else (0, 100 if port.name == "input_ids" else 1)
            feeds[port.name] = random.integers(low, high, shape).astype(port.type.removeprefix("tensor(")[:-1])
    return feeds


def quantise(model: Path, form: str, feeds: Feeds, target: Path) -> Path:
    # Weights of 7 bits keep the CPU's sums from saturating where it lacks VNNI.
    options = {"per_channel": True, "reduce_range": True}
    if form == "dynamic":
        quantization.quantize_dynamic(model, target, op_types_to_quantize=["MatMul", "Gather"], **options)
    elif form == "4bit":
        from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

        quantiser = MatMulNBitsQuantizer(onnx.load(model), block_size=32, is_symmetric=True)
        quantiser.process()
        onnx.save(quantiser.model.model, target)
    else:
        layout = quantization.QuantFormat.QDQ if form == "qdq" else quantization.QuantFormat.QOperator
        unsigned = quantization.QuantType.QUInt8
        quantization.quantize_static(model, target, Samples(feeds), layout, activation_type=unsigned, **options)
    return target


def on_cpu(model: Path, feeds: Feeds, *, rewrites: bool = False) -> Any:
    options = onnxruntime.SessionOptions()
    if not rewrites:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"]).run(None, feeds)[0]


def measure(model: Path, feeds: Feeds, original: Any, inputs: list[str], options: argparse.Namespace) -> list[str]:
    def error(actual: Any, expected: Any) -> str:
        return f"{np.linalg.norm(actual - expected) / np.linalg.norm(expected):.1e}"

    def first_output(session: indwell.Session) -> Any:
        return next(iter(session.run(feeds).values()))

    session, reference = indwell.Session(model, "cuda", executor="engine"), on_cpu(model, feeds)
    peer = (
        first_output(indwell.Session(model, "cuda", fusion=False))
        if options.cuda_peer
        else on_cpu(model, feeds, rewrites=True)
    )
    time = "-"
    if options.seconds > 0:
        command = [
            "indwell",
            "bench",
            str(model),
            "--executor=engine",
            "--json",
            f"--seconds={options.seconds}",
            *inputs,
        ]
        time = f"{json.loads(subprocess.check_output(command))['median_ms']:.3f}"
    return [
        str(session.describe()["engine"]["steps"]),
        f"{session.stats()['by_purpose']['weights'] / 2**20:.1f}",
        error(first_output(session), reference),
        error(peer, reference),
        error(reference, original),
        time,
    ]


def main() -> None:
    epilog = "; ".join(f"{name}: {meaning}" for name, meaning in COLUMNS.items())
    parser = argparse.ArgumentParser("zoo.quantised", description=__doc__, epilog=epilog)
    parser.add_argument("model", type=Path)
    parser.add_argument("--shape", action="append", default=[], metavar="NAME=1x128", help="of each open input")
    parser.add_argument("--form", action="append", default=[], choices=FORMS, help="quantise it so")
    parser.add_argument("--file", action="append", default=[], type=Path, help="a form that is quantised already")
    parser.add_argument("--cuda-peer", action="store_true", help="run ONNX Runtime's CUDA provider too")
    parser.add_argument("--seconds", type=float, default=0.2, help="to time each for, or 0 (%(default)s)")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    onnxruntime.set_default_logger_severity(3)

    feeds = make_feeds(options.model, dict(each.rsplit("=", 1) for each in options.shape))
    original = on_cpu(options.model, feeds)
    print("| form |", " | ".join(COLUMNS), f"|\n|{'---|' * (len(COLUMNS) + 1)}")
    with tempfile.TemporaryDirectory() as folder:
        inputs = []
        for index, (name, values) in enumerate(feeds.items()):
            np.save(f"{folder}/{index}.npy", values)
            inputs.append(f"--input={name}={folder}/{index}.npy")
        models = {"fp32": options.model, **{file.name: file for file in options.file}}
        models |= {form: quantise(options.model, form, feeds, Path(folder, f"{form}.onnx")) for form in options.form}
        for name, model in models.items():
            print(f"| {name} |", " | ".join(measure(model, feeds, original, inputs, options)), "|", flush=True)


if __name__ == "__main__":
    main()
