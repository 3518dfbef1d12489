"""NumPy in and out, on a GPU if there is one. Usage: numpy_arrays.py add_one.onnx"""

import sys

import numpy as np

import indwell

session = indwell.Session(sys.argv[1])
outputs = session.run({"x": np.array([1, 2, 3, 4], np.float32)})
print(f"y = {outputs['y']} on {session.device.name}, by the {outputs.report.path} path")
