"""Networks that are not the project's own, and their benchmark against ONNX Runtime and torch.compile."""
