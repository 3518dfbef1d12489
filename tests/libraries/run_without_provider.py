"""Uses the device `auto` where there is a GPU, and only ONNX Runtime's CPU build. Takes the folder of test models."""

import sys
from pathlib import Path

import numpy as np
import onnx.parser
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import indwell

models = Path(sys.argv[1])
device = indwell.Device("auto")
assert device.is_gpu

covered = indwell.Session(models / "affine.onnx", device)
assert covered.describe()["executor"] == "engine"
assert_array_equal(indwell.Session(models / "affine.onnx", device, fusion=False).run({"x": np.float32([1])})["y"], [3])

session = indwell.Session(models / "determinant.onnx", device)
described = session.describe()
assert [node["operator"] for node in described["cpu_nodes"]] == ["Add", "Det", "Neg"]
assert "runs on the CPU" in described["replay"]["reason"]
assert "pip install onnxruntime-gpu" in described["replay"]["reason"]
for count in (1, 1, 1, 3, 0):
    x = np.random.default_rng(count).random((count, 2, 2), np.float32)
    outputs = session.run({"x": x})
    assert_allclose(outputs["y"], -np.linalg.det(2 * x), atol=1e-5)
    assert outputs.report.waited
    assert not outputs.report.replayed

# Tensors on the GPU go in and come out, in the order of their stream.
stream = device.create_stream()
text = """<ir_version: 10, opset_import: ["" : 21]> g (float[2, 2] x) => (float[2, 2] y) { y = Add(x, x) }"""
doubled = indwell.Session(onnx.parser.parse_model(text).SerializeToString(), device)
on_gpu = doubled.run({"x": np.float32([[1, 2], [3, 4]])}, stream=stream)["y"]
text = """<ir_version: 10, opset_import: ["" : 21]> g (float[2, 2] x, string[1] s) => (float y, string[1] t) {
    y = Det(x)  t = StringConcat(s, s) }"""
mixed = indwell.Session(onnx.parser.parse_model(text).SerializeToString(), device)
outputs = mixed.run({"x": on_gpu, "s": np.array(["ab"], object)}, stream=stream)
assert_allclose(outputs["y"].numpy(), -8, atol=1e-5)
assert list(outputs["t"]) == ["abab"]

with pytest.raises(indwell.Error, match="Det 'det'"):
    indwell.Session(models / "determinant.onnx", device, refuse_cpu_nodes=True)
