import os
from pathlib import Path

import numpy as np
import onnx.parser
import pytest

import indwell.compat

BUILD = Path(os.environ.get("INDWELL_BUILD", ""))
MODELS = Path(os.environ.get("INDWELL_TEST_MODELS") or BUILD / "test-models")
CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
X = np.float32([1, 2, 3, 4])
needs_gpu = pytest.mark.skipif(
    "INDWELL_REQUIRE_GPU" not in os.environ and indwell.compat.get_device() != "GPU", reason="no GPU"
)


def model(text):
    header = '<ir_version: 10, opset_import: ["" : 21, "ai.onnx.ml" : 3, "example" : 1]>'
    return onnx.parser.parse_model(f"{header} sample {text}").SerializeToString()


def load(ort, source, options=None, **keywords):
    return ort.InferenceSession(source, options, providers=[CPU], **keywords)


def exceptions(ort):
    return ort.capi.onnxruntime_pybind11_state if ort.__name__ == "onnxruntime" else ort


TWO_OUTPUTS = model("(float[n] x) => (float[n] twice, float[n] minus) { twice = Add(x, x) minus = Neg(x) }")
SCALED = model("(float[n] x, float[1] w) => (float[n] y) <float[1] w = {2}> { y = Mul(x, w) }")
