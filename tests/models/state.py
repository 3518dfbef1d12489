"""Models whose outputs feed their inputs."""

import sys
from pathlib import Path

import onnx

HEADER = '<ir_version: 10, opset_import: ["" : 21]>'
MODELS = {
    "running_sum": """running_sum (float[n] x, float[n] total) => (float[n] doubled, float[n] next) {
        next = Add(total, x)
        doubled = Add(next, next)
    }""",
    "fibonacci": """fibonacci (int64[1] a, int64[1] b) => (int64[1] next_a, int64[1] next_b, float[1] y) {
        next_a = Identity(b)
        next_b = Add(a, b)
        y = Cast<to = 1>(b)
    }""",
    "growing_cache": """growing_cache (float[1] x, float[n] past) => (float[1] y, float[m] present) {
        present = Concat<axis = 0>(past, x)
        y = ReduceSum(present)
    }""",
}

for name, text in MODELS.items():
    onnx.save(onnx.parser.parse_model(HEADER + text), Path(sys.argv[1], f"{name}.onnx"))
