"""Models written as text, with seeded weights."""

import os

import numpy as np
import onnx.parser
import pytest
from onnx import numpy_helper

import indwell

HEADER = '<ir_version: 10, opset_import: ["" : 21, "example" : 1]>'
needs_gpu = pytest.mark.skipif("INDWELL_REQUIRE_GPU" not in os.environ and not indwell.Device().is_gpu, reason="no GPU")


def numbers(*shape, seed=0):
    """Small and whole, so that their sums and products are exact under TF32."""
    return np.random.default_rng([seed, *shape]).integers(-2, 3, shape).astype(np.float32)


def proto(text, **weights):
    parsed = onnx.parser.parse_model(f"{HEADER} sample {text}")
    parsed.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in weights.items())
    return parsed


def model(text, **weights):
    return proto(text, **weights).SerializeToString()
