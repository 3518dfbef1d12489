"""Models for the tests of binding, replay, memory and threads. Each result is easy to work out by hand."""

import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

FOLDER = Path(sys.argv[1])

GRAPHS = [
    "affine (float[N] x) => (float[N] y) <float two = {2}, float one = {1}> { d = Mul(x, two)  y = Add(d, one) }",
    "pair (float[N, 3] a, float[N, 3] b) => (float[N, 3] sum, float[N, 3] product) {"
    " sum = Add(a, b)  product = Mul(a, b) }",
    "wired (float[N] x, float[N] z) => (float[N] x, float[N] z, float[N] y) { y = Neg(x) }",
    "any_rank (float[] x) => (float[] y) { y = Neg(x) }",
    "copy (float[N] x) => (float[N] y) { y = Identity(x) }",
    "square (float[4, 4] x) => (float[4, 4] y) { y = MatMul(x, x) }",
    # Gemm spreads its bias with a vector of ones, which it frees and allocates again for a larger batch.
    "gemm (float[N, 2] x) => (float[N, 2] y) <float[2, 2] w = {1, 2, 3, 4}, float[2] b = {10, 20}> {"
    " y = Gemm(x, w, b) }",
    "positives (float[N] x) => (float[M] y) <float zero = {0}, int64[1] first = {0}> {"
    " keep = Greater(x, zero)  at = NonZero(keep)  flat = Squeeze(at, first)  y = Gather(x, flat) }",
    "top (float[N] x, int64[1] k) => (float[K] y) { y, where = TopK(x, k) }",
    "reshape (float[N] x, int64[2] shape) => (float[A, B] y) { r = Reshape(x, shape)  y = Transpose(r) }",
    "count (float[4] state, float[4] x) => (float[4] next) { next = Add(state, x) }",
    "random (float[64] x) => (float[64] y) { r = RandomUniformLike(x)  y = Add(x, r) }",
    "branch (bool flag, float[N] x) => (float[N] y) { y = If(flag) <"
    " then_branch = a () => (float[N] t) { t = Neg(x) }, else_branch = b () => (float[N] e) { e = Add(x, x) }> }",
    "loop (int64 n, float[N] x) => (float[N] y) <bool go = {1}> { y = Loop(n, go, x) <"
    " body = b (int64 i, bool c, float[N] v) => (bool d, float[N] w) { d = Identity(c)  w = Add(v, v) }> }",
    # Det has no CUDA kernel.
    "determinant (float[N, 2, 2] x) => (float[N] y) { d = Add(x, x)  [det] e = Det(d)  y = Neg(e) }",
    "shape_of (float[N] x) => (int64[1] y) { y = Shape(x) }",
    # Concat of unequal parts, and GatherND, upload tables from the host on every run.
    "tables (float[N, 1] x) => (float[2, 4] y) <int64[2, 1] rows = {1, 0}> {"
    " n = Neg(x)  d = Concat<axis = 1>(n, n)  c = Concat<axis = 1>(x, d, x)  y = GatherND(c, rows) }",
    # Three intermediates of 4 KiB for each row. y = x * (x + 1).
    "hungry (float[N, 1] x) => (float[N, 1] y) <float[1024] ones = {" + ",".join(["1"] * 1024) + "},"
    " int64[1] axis = {1}> { a = Add(x, ones)  b = Mul(a, a)  c = Sub(b, a)  y = ReduceMax(c, axis) }",
    "bytes (uint8[N] x) => (uint8[N] y) { y = Identity(x) }",
]


def save(graph, opset=21, ir_version=10):
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=ir_version)
    model.producer_name = "indwell tests"
    helper.set_model_props(model, {"labels": "cat,dog"})
    onnx.save(model, FOLDER / f"{graph.name}.onnx")


def cast_graph(number):
    """x of that type comes back as it is, as floats, and cast back from those."""
    nodes = [
        helper.make_node("Cast", ["x"], ["wide"], to=TensorProto.FLOAT),
        helper.make_node("Cast", ["wide"], ["back"], to=number),
    ]
    x, wide, back = (
        helper.make_tensor_value_info(name, kind, ["N"])
        for name, kind in [("x", number), ("wide", TensorProto.FLOAT), ("back", number)]
    )
    return helper.make_graph(nodes, f"type_{number}", [x], [wide, back])


def blur_graph():
    """A convolution that sums each pixel's 3x3 neighbourhood over both channels."""
    graph = onnx.parser.parse_graph(
        "blur (float[1, 2, H, W] x) => (float[1, 2, H, W] y) { c = Conv<pads = [1, 1, 1, 1]>(x, w)  y = Relu(c) }"
    )
    graph.initializer.append(numpy_helper.from_array(np.ones((2, 2, 3, 3), np.float32), "w"))
    return graph


def heavy_graph():
    """16 MiB of weights."""
    graph = onnx.parser.parse_graph("heavy (int64[N] x) => (float[N] y) { y = Gather(w, x) }")
    graph.initializer.append(numpy_helper.from_array((np.arange(4 << 20) % 7).astype(np.float32), "w"))
    return graph


for text in GRAPHS:
    save(onnx.parser.parse_graph(text))
save(blur_graph())
save(heavy_graph())
for number in (2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13, 16, 17, 18, 19, 20, 21, 22):
    save(cast_graph(number))
for number in (24, 25, 26):
    save(cast_graph(number), opset=25, ir_version=13)
