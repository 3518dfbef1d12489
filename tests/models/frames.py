"""Image-to-image models for the graphics examples and the `frame` benchmark."""

import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

HEADER = '<ir_version: 10, opset_import: ["" : 21]>'
SAME = "<pads = [1, 1, 1, 1]>"


def save(name, text, **weights):
    model = onnx.parser.parse_model(HEADER + text)
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(v), key) for key, v in weights.items())
    onnx.save(model, Path(sys.argv[1], f"{name}.onnx"))


# Each pixel becomes the negative of its left neighbour.
left = np.zeros((3, 3, 3, 3), np.float32)
left[range(3), range(3), 1, 0] = -1
save(
    "negative",
    f"negative (float[1, 3, H, W] x) => (float[1, 3, H, W] y) {{ c = Conv {SAME} (x, w, b) y = Relu(c) }}",
    w=left,
    b=np.ones(3, np.float32),
)

random = np.random.default_rng(5)
weights = {
    name: (random.standard_normal((outputs, inputs, 3, 3)) / np.sqrt(9 * inputs)).astype(np.float32)
    for name, outputs, inputs in [("w1", 8, 3), ("w2", 8, 8), ("w3", 3, 8)]
}
network = f"""
    c1 = Conv {SAME} (x, w1) r1 = Relu(c1)
    c2 = Conv {SAME} (r1, w2) r2 = Relu(c2)
    c3 = Conv {SAME} (r2, w3) y = Sigmoid(c3)
"""
save("frame", f"frame (float[1, 3, 1080, 1920] x) => (float[1, 3, 1080, 1920] y) {{ {network} }}", **weights)

# The same network between RGBA8 pixels, so that a baseline can convert them on the GPU.
save(
    "frame_rgba8",
    f"""frame (uint8[1, 1080, 1920, 4] pixels) => (uint8[1, 1080, 1920, 4] result) {{
    rgba = Cast <to = 1> (pixels) rgb = Slice(rgba, zero, three, three) planes = Transpose <perm = [0, 3, 1, 2]> (rgb)
    x = Div(planes, white)
    {network}
    scaled = Mul(y, white) rounded = Round(scaled) packed = Transpose <perm = [0, 2, 3, 1]> (rounded)
    alpha = Expand(white, plane) opaque = Concat <axis = 3> (packed, alpha) result = Cast <to = 2> (opaque)
    }}""",
    **weights,
    zero=[0],
    three=[3],
    white=np.float32(255),
    plane=[1, 1080, 1920, 1],
)
