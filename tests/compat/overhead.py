"""Prints what one call on a tiny model costs on the CPU, with onnxruntime and with indwell.compat."""

import math
import time

import numpy as np
import onnx.parser
import onnxruntime

import indwell.compat

MODEL = '<ir_version: 10, opset_import: ["" : 21]> g (float[n] x) => (float[n] y) { y = Add(x, x) }'
CALLS, ROUNDS = 200, 300


def measure():
    """Microseconds for stock and for indwell. The best of many short rounds in turn bears a busy machine."""
    model = onnx.parser.parse_model(MODEL).SerializeToString()
    sessions = [
        ort.InferenceSession(model, providers=["CPUExecutionProvider"]) for ort in (onnxruntime, indwell.compat)
    ]
    feed = {"x": np.ones(4, np.float32)}
    best = [math.inf, math.inf]
    for _ in range(ROUNDS):
        for which, session in enumerate(sessions):
            start = time.perf_counter()
            for _ in range(CALLS):
                session.run(None, feed)
            best[which] = min(best[which], (time.perf_counter() - start) / CALLS * 1e6)
    return best


if __name__ == "__main__":
    stock, ours = measure()
    print(f"onnxruntime {stock:.2f} us, indwell {ours:.2f} us, ratio {ours / stock:.2f}")
