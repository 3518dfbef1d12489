"""Models for api/engine_test.cpp."""

import sys
from pathlib import Path

import onnx

SCATTER_ROWS = """
<ir_version: 10, opset_import: ["" : 21]>
scatter_rows (int64[1, 1] row) => (float[8, 8] y)
<int64[2] shape = {8, 8}, float[1, 8] ones = {1, 1, 1, 1, 1, 1, 1, 1}> {
  zeros = ConstantOfShape(shape)
  y = ScatterND(zeros, row, ones)
}
"""

onnx.save(onnx.parser.parse_model(SCATTER_ROWS), Path(sys.argv[1], "scatter_rows.onnx"))
