"""Write into a PyTorch tensor, on PyTorch's stream. Usage: torch_stream.py add_one.onnx"""

import sys

import torch

import indwell

session = indwell.Session(sys.argv[1], device="cuda")
with torch.cuda.stream(torch.cuda.Stream()):
    x = torch.arange(1.0, 5.0, device="cuda")
    y = torch.empty(4, device="cuda")
    session.run({"x": x}, {"y": y})  # queued after arange, and before the product
    print(f"2y = {(2 * y).tolist()}")
