"""The real module has its own copy of the runtime, which must not disturb indwell's use of the CUDA provider."""

import subprocess
import sys
from importlib.util import find_spec

import pytest

import indwell
from samples import needs_gpu

PRELUDE = """
import numpy as np
import onnx.parser

# The provider runs each of these with help from the copy of the runtime that loaded it.
MODEL = onnx.parser.parse_model('''<ir_version: 10, opset_import: ["" : 21]>
g (float[n] x, bool flag) => (float[m] y) <int64[1] one = {1}, int64[1] end = {3}> {
    part = Slice(x, one, end)
    item = Gather(part, one)
    y = If(flag) <then_branch = a () => (float[m] t) { t = Identity(item) },
                  else_branch = b () => (float[m] e) { e = Identity(part) }>
}''').SerializeToString()
FEED = {"x": np.float32([1, 2, 3, 4]), "flag": np.array(True)}

def real():
    import onnxruntime
    assert onnxruntime.InferenceSession(MODEL, providers=["CPUExecutionProvider"]).run(None, FEED)[0] == 3

def look():
    import indwell
    assert indwell.diagnose()["ready"]["cuda"]

def ours():
    import indwell
    assert indwell.Session(MODEL, "cuda", executor="onnxruntime").run(FEED)["y"].shape == (1,)
"""


@needs_gpu
@pytest.mark.parametrize("order", ["real ours real", "ours real ours", "look real ours"])
def test_either_may_come_first(order):
    if not find_spec("onnxruntime") or not indwell.diagnose()["ready"]["onnxruntime_cuda"]:
        pytest.skip("needs the real module, and the CUDA provider")
    program = PRELUDE + "".join(f"{step}()\n" for step in order.split())
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
