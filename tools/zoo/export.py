"""Writes a network's ONNX files, and the outputs that every side is compared with."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.export._patches import register_lstm_while_loop_decomposition
from transformers import PreTrainedModel

from zoo import weights
from zoo.catalog import Arrays, Subject, converted, make_inputs
from zoo.networks.parts import Adapter

SCRIPT_OPSET = 17


def as_tuple(outputs: Any) -> tuple[Tensor, ...]:
    return outputs if isinstance(outputs, tuple) else (outputs,)


def avoid_mixed_types(model: nn.Module) -> None:
    """The script exporter spells addcmul and attention's boolean masks in fp32, which makes an fp16 file invalid."""

    def addcmul(graph: Any, addend: Any, left: Any, right: Any, _factor_of_one: Any) -> Any:
        return graph.op("Add", addend, graph.op("Mul", left, right))

    torch.onnx.register_custom_op_symbolic("aten::addcmul", addcmul, 9)
    for part in model.modules():
        if isinstance(part, PreTrainedModel):
            part.config._attn_implementation = "eager"


def export(subject: Subject, precision: str, exporter: str) -> None:
    form, model = subject.form, weights.build(subject)
    if precision == "fp16":
        model.half()
        if exporter == "script":
            avoid_mixed_types(model)
    sizes = form.traced if exporter == "dynamo" or len(form.traced) > 1 else {"batch": 1}
    examples = weights.tensors(converted(make_inputs(form.inputs, sizes), precision))
    open_sizes = {
        given.name: {axis: size for axis, size in enumerate(given.dimensions) if isinstance(size, str)}
        for given in form.inputs
    }
    options: dict[str, Any]
    if exporter == "dynamo":
        each_input = tuple(open_sizes.values())
        shapes = (each_input,) if isinstance(model, Adapter) else each_input
        options = {"dynamo": True, "dynamic_shapes": shapes, "external_data": False, "verbose": False}
    else:
        options = {"dynamo": False, "dynamic_axes": open_sizes, "opset_version": SCRIPT_OPSET}
    target = subject.model_file(precision, exporter)
    unfinished = target.with_suffix(".part")
    # Without this, dynamo unrolls an LSTM over the example's steps to find its output's shape.
    with torch.no_grad(), register_lstm_while_loop_decomposition():
        torch.onnx.export(
            model, examples, unfinished, input_names=list(open_sizes), output_names=list(form.outputs), **options
        )
    unfinished.rename(target)


def save(file: Path, arrays: Arrays) -> None:
    unfinished = file.with_suffix(".part")
    with unfinished.open("wb") as opened:
        np.savez(opened, allow_pickle=False, **arrays)
    unfinished.rename(file)


def write_truth(subject: Subject, device: str) -> None:
    """In fp32 without TF32."""
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    form = subject.form
    model: nn.Module = weights.build(subject).to(device)

    def evaluate(inputs: Arrays) -> Arrays:
        # The fused attention kernels use tensor cores even for fp32.
        with torch.no_grad(), torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
            outputs = as_tuple(model(*weights.tensors(inputs, device)))
        return {name: each.contiguous().cpu().numpy() for name, each in zip(form.outputs, outputs, strict=True)}

    if form.decoded_tokens:
        save(subject.truth_file("decoded"), {"logits": evaluate(subject.whole_text("fp32"))["logits"][:, -1:]})
    for shape in reversed(range(len(form.sizes))):  # the first file says that all are there
        save(subject.truth_file(shape), evaluate(subject.inputs(shape, "fp32")))
