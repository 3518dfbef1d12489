"""What must not kill the process. Each case has one of its own."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

PRODUCT = """
<ir_version: 10, opset_import: ["" : 21]>
product (float[N, 256] x) => (float[N, 256] y) { shifted = Add(x, b) y = MatMul(shifted, w) }
"""


@pytest.fixture
def model(tmp_path):
    made = onnx.parser.parse_model(PRODUCT)
    weights = {"b": np.ones((256, 256), np.float32), "w": np.eye(256, dtype=np.float32) * 2}
    made.graph.initializer.extend(numpy_helper.from_array(values, name) for name, values in weights.items())
    onnx.save(made, tmp_path / "model.onnx", save_as_external_data=True, location="weights")
    return tmp_path / "model.onnx"


def run(script, model, device):
    start = (
        "import sys, threading, indwell, numpy as np\n"
        "session = indwell.Session(sys.argv[1], device=sys.argv[2])\n"
        "x = np.ones((256, 256), np.float32)\n"
    )
    command = [sys.executable, "-c", start + script, model, device]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")


def test_leaving_while_daemon_threads_run(model, device):
    script = """
began = threading.Semaphore(0)
def work():
    while True:
        session.run({"x": x})
        began.release()
for _ in range(3):
    threading.Thread(target=work, daemon=True).start()
for _ in range(4):
    began.acquire()
class Slow:
    def __del__(self, sleep=__import__("time").sleep):
        sleep(0.1)
slow = Slow()
"""
    run(script, model, device)


def test_files_can_be_overwritten_once_the_model_is_loaded(model, device):
    script = """
import pathlib
for file in pathlib.Path(sys.argv[1]).parent.iterdir():
    file.write_bytes(b"")
assert (np.asarray(session.run({"x": x})["y"]) == 4).all()
"""
    run(script, model, device)
