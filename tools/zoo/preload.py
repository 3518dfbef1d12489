"""Imported once by the process that PyTorch's workers are forked from. Nothing here may start CUDA."""

import contextlib
import gc
import importlib
import warnings

from zoo.catalog import NETWORKS

# What the exporters and the compiler import on their first use, which takes longer than most exports.
IMPORTED_LATE = [
    "torch._dynamo",
    "torch._inductor.compile_fx",
    "torch.export._trace",
    "torch.onnx._internal.exporter._compat",
    "torch.onnx._internal.exporter._torchlib.ops",
    "onnxscript.function_libs.torch_lib.ops",
    "onnxscript.optimizer",
    "transformers.models.resnet.modeling_resnet",
]
BUILDERS = {f"zoo.networks.{network.builder.partition('.')[0]}" for network in NETWORKS.values()}

warnings.simplefilter("ignore")
for module in ["zoo.export", *sorted(BUILDERS), *IMPORTED_LATE]:
    with contextlib.suppress(Exception):  # a worker that needs it will say what is wrong
        importlib.import_module(module)
gc.freeze()  # or each worker's collections would copy every page of the parent's
