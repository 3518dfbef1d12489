"""Builds a network with seeded random weights that keep its activations of order 1."""

import importlib
import math
from typing import Any

import torch
from torch import Tensor, nn
from transformers.initialization import no_init_weights
from transformers.pytorch_utils import Conv1D

from zoo.catalog import Arrays, Subject, make_inputs

PRODUCTS = (nn.Conv1d, nn.Conv2d, nn.ConvTranspose1d, nn.ConvTranspose2d, nn.Linear, Conv1D)


def tensors(arrays: Arrays, device: str = "cpu") -> tuple[Tensor, ...]:
    return tuple(torch.from_numpy(each).to(device) for each in arrays.values())


def randomize(layer: nn.Module) -> None:
    """Libraries start biases at 0 and norms at 1, which would hide a kernel that ignores them."""
    is_norm = "Norm" in type(layer).__name__ and "Response" not in type(layer).__name__
    for name, values in [*layer.named_parameters(recurse=False), *layer.named_buffers(recurse=False)]:
        if name == "running_var" or (is_norm and name == "weight"):
            values.uniform_(0.7, 1.3)
        elif ("bias" in name and values.is_floating_point()) or name == "running_mean":
            values.normal_(0, 0.3)  # large enough to keep a long chain of SiLUs from running away
        elif not isinstance(values, nn.Parameter) or name == "logit_scale":
            continue
        elif isinstance(layer, nn.PReLU):
            values.uniform_(0.1, 0.4)
        elif isinstance(layer, (*PRODUCTS, nn.LSTM)):
            bound = math.sqrt(3 / values[0].numel())
            values.uniform_(-bound, bound)
        else:  # embeddings, class tokens and the scales of branches
            values.uniform_(-0.5, 0.5)


def calibrate(model: nn.Module, inputs: tuple[Tensor, ...]) -> None:
    """Scale each product's weights, in the order that they run, so that its results have a mean square near 1."""
    embeddings = {id(layer.weight) for layer in model.modules() if isinstance(layer, nn.Embedding)}

    def rescale(layer: Any, arguments: tuple[Tensor, ...], output: Tensor) -> Tensor:
        hooks.pop(layer).remove()
        # In steps, so that a processor's rounding is unlikely to change the weights.
        size = output.square().mean().sqrt().clamp(min=0.1).item()
        layer.weight *= 2 ** (-round(8 * math.log2(size)) / 8)
        return layer.forward(*arguments)

    hooks = {
        layer: layer.register_forward_hook(rescale)
        for layer in model.modules()
        if isinstance(layer, PRODUCTS) and id(layer.weight) not in embeddings
    }
    model(*inputs)
    for unused in hooks.values():
        unused.remove()


def build(subject: Subject) -> nn.Module:
    """In fp32, on the CPU. Every process gets the same weights."""
    module, function = subject.network.builder.split(".")
    with no_init_weights():
        model = getattr(importlib.import_module(f"zoo.networks.{module}"), function)(subject.small)
    model.eval().requires_grad_(False)
    torch.manual_seed(0)
    for layer in model.modules():
        randomize(layer)
    sizes = {**subject.form.traced, "batch": 1}
    calibrate(model, tensors(make_inputs(subject.form.inputs, sizes)))
    return model
