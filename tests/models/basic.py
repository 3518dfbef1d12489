"""Models for the examples, the command line's tests and the `call` benchmark."""

import sys
from pathlib import Path

import onnx

HEADER = '<ir_version: 10, opset_import: ["" : 21]>'
MODELS = {
    "add_one": "add_one (float[4] x) => (float[4] y) <float[4] one = {1, 1, 1, 1}> { y = Add(x, one) }",
}

for name, text in MODELS.items():
    onnx.save(onnx.parser.parse_model(HEADER + text), Path(sys.argv[1], f"{name}.onnx"))
