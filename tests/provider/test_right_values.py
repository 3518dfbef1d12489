"""Models that ONNX Runtime gets wrong when it is left to itself."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from text_models import model, needs_gpu, numbers

import indwell


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def load(request):
    return lambda source, **options: indwell.Session(source, request.param, executor="onnxruntime", **options)


@pytest.mark.parametrize("size", ["H, W", "20, 24"])
@pytest.mark.parametrize("stale", ["value_info", "output"])
def test_stale_sizes_are_not_believed(load, size, stale):
    """The input was edited after the model's shapes were inferred."""
    old = "float[1, 2, 16, 16] a"
    ports = f", {old})" if stale == "output" else f") <{old}>"
    text = (
        f"(float[1, 2, {size}] x) => (int64[4] shape{ports} {{ a = Conv<pads = [1, 1, 1, 1]>(x, w)  shape = Shape(a) }}"
    )
    session = load(model(text, w=numbers(2, 2, 3, 3)))
    assert_array_equal(session.run({"x": numbers(1, 2, 20, 24)})["shape"], [1, 2, 20, 24])
    if stale == "output":
        assert session.run({"x": numbers(1, 2, 20, 24)}, {"a": np.empty((1, 2, 20, 24), "f")})["a"].any()
        assert size == "H, W" or session.outputs[1].shape == (1, 2, 20, 24)


def test_stale_sizes_in_a_branch_are_not_believed(load):
    text = """(bool flag, float[N] x) => (int64[1] y) {
        chosen = If(flag) <then_branch = a () => (float[16] t) { t = Identity(x) },
                           else_branch = b () => (float[16] e) { e = Identity(x) }>
        y = Shape(chosen) }"""
    assert_array_equal(load(model(text)).run({"flag": np.array(True), "x": numbers(5)})["y"], [5])


def test_padded_zeros_count_in_a_max_pool(load):
    text = """(float[1, 1, 2, 2] x) => (float[1, 1, 3, 3] y) <int64[8] pads = {0, 0, 1, 1, 0, 0, 1, 1}> {
        p = Pad(x, pads)  y = MaxPool<kernel_shape = [2, 2]>(p) }"""
    y = load(model(text)).run({"x": np.full((1, 1, 2, 2), -1, "f")})["y"]
    assert_array_equal(y[0, 0], [[0, 0, 0], [0, -1, 0], [0, 0, 0]])
    assert "Pad" in load(model(text), fusion=False).describe()["operators"]


SCALINGS = {
    "Mul": ("Conv", (1, 1, 1, 1), "Mul(c, factor)", (1, 1, 1)),
    "BatchNormalization": ("Conv", (1, 1, 1, 1), "BatchNormalization(c, factor, zero, zero, one)", (1,)),
    "MatMul": ("MatMul", (1, 1), "BatchNormalization(c, factor, zero, zero, one)", (1,)),
}


@pytest.mark.parametrize(("x", "factor"), [(2.0**-12, 2.0**10), (2.0**15, 2.0**-13)], ids=["overflow", "underflow"])
@pytest.mark.parametrize("kind", SCALINGS)
def test_a_factor_is_not_folded_into_fp16_weights(load, kind, x, factor):
    product, shape, scaling, factors = SCALINGS[kind]
    port = f"float16{list(shape)}"
    source = model(
        f"({port} x) => ({port} y) {{ c = {product}(x, w)  y = {scaling} }}",
        w=np.full(shape, factor, np.float16),
        factor=np.full(factors, factor, np.float16),
        zero=np.float16([0]),
        one=np.float16([1]),
    )
    assert_allclose(load(source).run({"x": np.full(shape, x, np.float16)})["y"], x * factor * factor, rtol=2e-3)
    assert scaling.partition("(")[0] in load(source, fusion=False).describe()["operators"]


def test_an_fp16_mean_is_summed_in_fp32(load):
    source = model("(float16[256, 256] x) => (float16[1, 1] y) { y = ReduceMean(x) }")
    assert_array_equal(load(source).run({"x": np.full((256, 256), 3, np.float16)})["y"], [[3]])


@needs_gpu
@pytest.mark.parametrize("layout", [{"nhwc": True}, {"provider_options": {"prefer_nhwc": "1"}}], ids=str)
@pytest.mark.parametrize(
    ("node", "obstacle"),
    [
        ("RandomUniformLike(c)", "RandomUniformLike draws new random numbers on each run"),
        ("Dropout(c, ratio, training)", "Dropout draws new random numbers on each run"),
        ("Dropout(c)", ""),
    ],
)
def test_random_numbers_are_not_replayed_in_nhwc(layout, node, obstacle):
    source = model(
        f"(float[1,8,4,4] x) => (float[1,8,4,4] y) {{ c = Conv(x, w)  r = {node}  y = Mul(c, r) }}",
        w=numbers(8, 8, 1, 1),
        ratio=np.array(0.5, np.float32),
        training=np.array(True),
    )
    described = indwell.Session(source, "cuda", fusion=False, **layout).describe()
    assert {"Transpose", "Conv", "Mul"} <= set(described["operators"])
    assert described["replay"] == {"possible": not obstacle, "reason": obstacle}
