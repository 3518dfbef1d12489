"""The model of driver/faults_test.cpp: small, but with packed weights, checked indices and several families."""

import sys
from pathlib import Path

import onnx

LAYERS = """
<ir_version: 10, opset_import: ["" : 21]>
layers (float[1, 2, 2, W] x, int64[2] rows) => (float[1, 2, 2, 1] y)
<float[2, 2, 1, 1] w = {1, 2, -3, 4}, int64[1] last = {3}, int64 two = {2}> {
  c = Conv(x, w)
  g = Gather <axis = 2> (c, rows)
  s = Softmax <axis = 1> (g)
  m = ReduceMax(s, last)
  y = CumSum(m, two)
}
"""

onnx.save(onnx.parser.parse_model(LAYERS), Path(sys.argv[1], "layers.onnx"))
