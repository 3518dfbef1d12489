"""Quantised operators one at a time. NumPy checks sums of int8, since ONNX Runtime's saturate on AVX2."""

import math

import ml_dtypes
import numpy as np
import pytest
from model_builder import EMULATED, MICROSOFT, Graph, assert_agrees, element_type, needs_gpu, on_engine, on_stock, run
from numpy.testing import assert_array_equal

import indwell

pytestmark = needs_gpu
LEVELS = [np.uint8, np.int8, np.uint16, np.int16, ml_dtypes.uint4, ml_dtypes.int4]


def levels(g, shape, dtype=np.uint8):
    bounds = ml_dtypes.iinfo(dtype)
    return g.random.integers(int(bounds.min), int(bounds.max) + 1, shape).astype(dtype)


def weights(g, shape, dtype=np.uint8):
    return g.constant(levels(g, shape, dtype), dtype)


def scales(g, shape=(), size=0.05):
    return g.constant(g.random.uniform(size / 2, size, shape))


def kinds(session):
    return [layer["kind"] for layer in session.describe()["fusion"]["layers"]]


def compare(model, feeds, bound=0, **options):
    session = on_engine(model, **options)
    assert_agrees(session.run(feeds), on_stock(model).run(None, feeds), bound)
    return session


def assert_within_a_level(model, feeds, share=0.01):
    session = on_engine(model, tf32=True)
    (actual,), (expected,) = session.run(feeds).values(), on_stock(model).run(None, feeds)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert len(np.unique(expected)) > 4
    assert np.abs(actual.astype(int) - expected).max() <= 1
    assert np.mean(actual != expected) <= share
    return session


@pytest.mark.parametrize("dtype", LEVELS)
@pytest.mark.parametrize(
    ("shape", "form"), [((), {}), ((21,), {"axis": -2}), ((2, 6, 5), {"axis": 1, "block_size": 4})]
)
def test_a_round_trip_is_exact(dtype, shape, form):
    g = Graph()
    grid = scales(g, shape, 8 / 2 ** ml_dtypes.iinfo(dtype).bits), weights(g, shape, dtype)
    y = g.op("DequantizeLinear", g.op("QuantizeLinear", g.input("x", [2, 21, 5]), *grid, **form), *grid, **form)
    session = compare(g.model(y), {"x": g.random.normal(0, 3, (2, 21, 5)).astype(np.float32)})
    outgrows_one_fast_map = ml_dtypes.iinfo(dtype).bits == 16 and shape != ()
    assert len(kinds(session)) == 1 + outgrows_one_fast_map


@pytest.mark.parametrize("dtype", LEVELS[:4])
@pytest.mark.parametrize("scale", [6, 2 / 255, 0.1, 1e-20])
def test_ties_go_to_even_and_the_rest_saturates(dtype, scale):
    g = Graph()
    ties = (np.arange(-140, 140, dtype=np.float32) + 0.5) * np.float32(scale)
    x = np.float32(
        [*ties, *np.nextafter(ties, 0), *np.nextafter(ties, 1e9), math.inf, -math.inf, 3e38, -3e38, math.nan]
    )
    bounds, zero = np.iinfo(dtype), 3
    with np.errstate(over="ignore"):
        expected = np.fmin(np.fmax(np.rint(x / np.float32(scale)) + zero, bounds.min), bounds.max).astype(dtype)
    y = g.op("QuantizeLinear", g.input("x", ["n"]), scale, g.constant(zero, dtype))
    assert_array_equal(run(g.model((y, dtype)), x=x), expected)


def test_four_bits_as_the_output_dtype_saturate():
    g = Graph()
    y = g.op("QuantizeLinear", g.input("x", [4]), 1, output_dtype=element_type(ml_dtypes.int4))
    assert_array_equal(
        run(g.model(g.op("DequantizeLinear", y, 2)), x=np.float32([-100, -7.5, 2.5, 9])), [-16, -16, 4, 14]
    )


@pytest.mark.parametrize("shape", [(0, 3), (1, 1), (7, 33), (130, 301)])
@pytest.mark.parametrize(("centre", "spread"), [(0.3, 1), (9, 1), (0, 0)])
def test_dynamic_quantisation_is_exact(shape, centre, spread):
    g = Graph()
    x = g.op("Transpose", g.slice(g.input("x", ["n", "m"]), 0, 1, 1000))
    y, scale, zero = g.several(3, "DynamicQuantizeLinear", x)
    feeds = {"x": g.random.normal(centre, spread, (shape[0] + 1, shape[1])).astype(np.float32)}
    compare(g.model((y, np.uint8), scale, (zero, np.uint8)), feeds)


@pytest.mark.parametrize("shape", [(1, 8), (7, 33), (96, 32), (97, 33), (130, 301), (3, 9000)])
def test_the_range_of_a_norms_result_is_that_of_its_rows(shape):
    g = Graph()
    normal = g.op("LayerNormalization", g.input("x", ["n", shape[1]]), g.weights(shape[1]), g.weights(shape[1]))
    y, scale, zero = g.several(3, "DynamicQuantizeLinear", normal)
    session = on_engine(g.model(normal, (y, np.uint8), scale, (zero, np.uint8)))
    hidden = on_engine(g.model((y, np.uint8), scale, (zero, np.uint8)))
    alone = Graph()
    y, scale, zero = alone.several(3, "DynamicQuantizeLinear", alone.input("x", shape))
    feeds = {"x": g.random.normal(size=shape).astype(np.float32)}
    normal, *_ = session.run(feeds).values()
    expected = on_stock(alone.model((y, np.uint8), scale, (zero, np.uint8))).run(None, {"x": normal})
    assert_agrees(hidden.run(feeds), expected, 0)


def integer_layer(g, x):
    y, scale, zero = g.several(3, "DynamicQuantizeLinear", x)
    sums = g.cast(g.op("MatMulInteger", y, weights(g, (8, 68), np.int8), zero), np.float32)
    return g.op("Relu", g.op("Mul", sums, g.op("Mul", scale, scales(g, 68))))


def attention_layer(g, x):
    return g.op("Attention", x, x, x)


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (integer_layer, (1, 1, 0, 8)),
        (integer_layer, (1, 1, 37, 8)),
        (integer_layer, (1, 3, 37, 8)),
        (attention_layer, (0, 1, 3, 8)),
        (attention_layer, (2, 5, 70, 8)),
        (attention_layer, (1, 2050, 1, 8)),
    ],
)
def test_the_range_of_a_result_is_gathered_as_it_is_made(layer, shape):
    g = Graph(opset=23)
    made = layer(g, g.input("x", ["n", "heads", "rows", 8]))
    y, scale, zero = g.several(3, "DynamicQuantizeLinear", made)
    alone = Graph()
    results = alone.several(3, "DynamicQuantizeLinear", alone.input("x", None))
    feeds = {"x": g.random.normal(size=shape).astype(np.float32)}
    (values,) = on_engine(g.model(made), tf32=True).run(feeds).values()
    stock = on_stock(alone.model((results[0], np.uint8), results[1], (results[2], np.uint8)))
    session = on_engine(g.model((y, np.uint8), scale, (zero, np.uint8)), tf32=True)
    assert_agrees(session.run(feeds), stock.run(None, {"x": values}), 0)


@pytest.mark.parametrize("seed", range(16))
def test_products_of_integers_are_exact(seed):
    g = Graph(seed=seed)
    left, right = (np.uint8, np.int8)[seed % 2], (np.uint8, np.int8)[seed // 2 % 2]
    rows, depth, columns = [(1, 5, 3), (19, 300, 21), (3, 1100, 8), (70, 128, 70)][seed // 4]
    a, b = levels(g, (2, rows, depth), left), levels(g, (depth, columns), right)
    a[0, 0], b[:, 0] = np.iinfo(left).max, np.iinfo(right).max
    a_zero = np.array(np.iinfo(left).min + seed, left)
    b_zero = [np.zeros((), right), levels(g, (), right), levels(g, columns, right)][seed % 3]
    zeros = g.input("a_zero", [], left), g.constant(b_zero, right)
    x = g.input("a", [2, "m", depth], left)
    known, given = (
        g.op("MatMulInteger", x, each, *zeros) for each in (g.constant(b, right), g.input("b", b.shape, right))
    )
    session = on_engine(g.model((known, np.int32), (given, np.int32), g.cast(known, np.float32)), tf32=True)
    expected = (a.astype(np.int32) - a_zero) @ (b.astype(np.int32) - b_zero)
    assert_agrees(session.run({"a": a, "b": b, "a_zero": a_zero}), [expected, expected, expected.astype(np.float32)], 0)
    assert kinds(session).count("product of integers") == 2


def test_products_of_integers_take_batches_open_depths_and_zeros_for_rows():
    g = Graph()
    a, b, zero = levels(g, (2, 3, 7)), levels(g, (2, 7, 4), np.int8), levels(g, (2, 3, 1))
    y = g.op(
        "MatMulInteger",
        g.input("a", [2, 3, "k"], np.uint8),
        g.input("b", [2, "k", 4], np.int8),
        g.constant(zero, np.uint8),
    )
    assert_array_equal(run(g.model((y, np.int32)), a=a, b=b), (a.astype(np.int32) - zero) @ b)


@pytest.mark.parametrize(("channels", "groups"), [(3, 1), (8, 8), (16, 2), (96, 1)])
def test_convolutions_of_integers_are_exact(channels, groups):
    g = Graph()
    x = g.input("x", [1, channels, "h", "w"], np.uint8)
    w = g.constant(levels(g, (8, channels // groups, 3, 3)) | 0xC0, np.uint8)
    y = g.op("ConvInteger", x, w, g.constant(2, np.uint8), g.constant(1, np.uint8), pads=[1, 0, 1, 1], group=groups)
    compare(g.model((y, np.int32)), {"x": levels(g, (1, channels, 4, 5)) | 0xC0}, tf32=True)


def grid(g, size=0.05):
    return scales(g, (), size), g.constant(g.random.integers(100, 150), np.uint8)


def qlinear_softmax(g, x, opset):
    return g.op("QLinearSoftmax", x, *grid(g), 1 / 256, g.constant(0, np.uint8), axis=2, opset=opset, domain=MICROSOFT)


def qlinear_gemm(g, x):
    b = weights(g, (9, 30)), scales(g, 9), weights(g, 9)
    bias = g.constant(g.random.integers(-9999, 9999, 9), np.int32)
    return g.op(
        "QGemm",
        g.reshape(x, [30, -1]),
        *grid(g),
        *b,
        bias,
        *grid(g, 2),
        alpha=0.5,
        transA=1,
        transB=1,
        domain=MICROSOFT,
    )


def qlinear_conv(g, x):
    w = weights(g, (6, 4, 3, 3)), scales(g, 6), g.constant([120] * 6, np.uint8)
    bias = g.constant(g.random.integers(-9999, 9999, 6), np.int32)
    return g.op("QLinearConv", x, *grid(g), *w, *grid(g, 2), bias, group=2, pads=[1] * 4)


def qlinear_where(g, x):
    chosen, other = g.constant([1, 0, 0, 1, 1], bool), weights(g, (6, 1))
    return g.op("QLinearWhere", chosen, x, *grid(g), other, *grid(g), *grid(g), domain=MICROSOFT)


def unary(name, size=0.05, **attributes):
    return lambda g, x: g.op(name, x, *grid(g), *grid(g, size), domain=MICROSOFT, **attributes)


def binary(name):
    return lambda g, x: g.op(name, x, *grid(g), weights(g, (8, 1, 1)), *grid(g), *grid(g, 0.2), domain=MICROSOFT)


QLINEAR = {
    "add": binary("QLinearAdd"),
    "mul": binary("QLinearMul"),
    "sigmoid": unary("QLinearSigmoid", 0.01),
    "leaky": unary("QLinearLeakyRelu", alpha=0.3),
    "pool": unary("QLinearAveragePool", kernel_shape=[3, 2], pads=[1, 0, 1, 0]),
    "global": unary("QLinearGlobalAveragePool", 0.02),
    "global_channels_last": unary("QLinearGlobalAveragePool", 0.02, channels_last=1),
    "softmax_11": lambda g, x: qlinear_softmax(g, x, 11),
    "softmax_13": lambda g, x: qlinear_softmax(g, x, 13),
    "concat": lambda g, x: g.op("QLinearConcat", *grid(g), x, *grid(g), x, *grid(g), axis=1, domain=MICROSOFT),
    "where": qlinear_where,
    "matmul": lambda g, x: g.op(
        "QLinearMatMul", x, *grid(g), weights(g, (5, 7)), scales(g, 7), weights(g, 7), *grid(g, 1)
    ),
    "matmul_of_two": lambda g, x: g.op(
        "QLinearMatMul", x, *grid(g), g.op("Transpose", x, perm=[0, 1, 3, 2]), *grid(g), *grid(g, 1)
    ),
    "gemm": qlinear_gemm,
    "conv": qlinear_conv,
}


@pytest.mark.parametrize("from_floats", [False, True])
@pytest.mark.parametrize("name", QLINEAR)
def test_a_qlinear_operator_agrees_with_onnxruntime(name, from_floats):
    g = Graph()
    x = g.input("x", ["n", 8, 6, 5], np.float32 if from_floats else np.uint8)
    y = QLINEAR[name](g, g.op("QuantizeLinear", x, 1, g.constant(7, np.uint8)) if from_floats else x)
    assert_within_a_level(
        g.model((y, np.uint8)), {"x": levels(g, (2, 8, 6, 5)).astype(np.float32 if from_floats else np.uint8)}
    )


def test_the_fused_dynamic_products_take_one_step_each():
    g = Graph()
    x, b = g.input("x", ["n", 48]), (weights(g, (48, 20)), scales(g, 20), weights(g, 20), g.weights(20))
    a, scale, zero = g.several(3, "DynamicQuantizeLinear", x)
    first = g.op("DynamicQuantizeMatMul", x, *b, domain=MICROSOFT)
    second = g.op("MatMulIntegerToFloat", a, weights(g, (48, 20)), scale, b[1], zero, *b[2:], domain=MICROSOFT)
    session = compare(
        g.model(first, g.op("Relu", second)), {"x": g.random.normal(size=(5, 48)).astype(np.float32)}, 1e-6
    )
    assert kinds(session) == ["dynamic quantisation", "product of integers", "product of integers"]


@pytest.mark.parametrize("also", ["nothing", "sums", "levels", "scale"])
@pytest.mark.parametrize("rows", [1, 19, 96, 97])
def test_products_quantise_a_small_input_themselves_unless_more_reads_it(also, rows):
    g = Graph()
    x = g.reshape(g.slice(g.input("x", ["n"]), 0, 1, 1 << 20), [-1, 32])  # not aligned
    y, scale, zero = g.several(3, "DynamicQuantizeLinear", x)
    sums = g.op("MatMulInteger", y, weights(g, (32, 150)), zero)
    scaled = g.op("MatMulIntegerToFloat", y, weights(g, (32, 20)), scale, scales(g, 20), zero, domain=MICROSOFT)
    more = {"nothing": [], "sums": [(sums, np.int32)], "levels": [(y, np.uint8)], "scale": [g.op("Neg", scale)]}
    feeds = {"x": g.random.normal(0.5, 1, 32 * rows + 1).astype(np.float32)}
    session = compare(g.model(scaled, *more[also]), feeds, 1e-6)
    kernels = [each["kernel"] for each in session.profile(values=feeds)["kernels"]]
    assert ("quantise_by_range" in kernels) == (rows > 96 or also in ("levels", "scale"))


@pytest.mark.parametrize("by_column", [False, True])
@pytest.mark.parametrize("past", [0, 3])
def test_quantised_attention_agrees_with_onnxruntime(by_column, past):
    g = Graph()
    x, scale, zero = g.several(3, "DynamicQuantizeLinear", g.input("x", ["n", "t", 32]))
    shape = (96,) if by_column else ()
    matrix, zeros = (
        g.constant(g.random.integers(low, 128 - low, size), np.uint8) for low, size in [(0, (32, 96)), (60, shape)]
    )
    inputs = [
        x,
        matrix,
        g.weights(96),
        scale,
        scales(g, shape, 0.005),
        g.input("lengths", ["n"], np.int32),
        zero,
        zeros,
    ]
    if past:
        inputs.append(g.weights((2, 2, 2, past, 16)))
    outputs = g.several(
        2 if past else 1, "QAttention", *inputs, num_heads=2, unidirectional=int(past > 0), domain=MICROSOFT
    )
    feeds = {"x": g.random.normal(size=(2, 5, 32)).astype(np.float32), "lengths": np.array([5, 3], np.int32)}
    assert "product of integers" in kinds(compare(g.model(*outputs), feeds, 1e-5))


@pytest.mark.parametrize("has_segments", [False, True])
def test_quantised_embeddings_agree_with_onnxruntime(has_segments):
    g = Graph()
    names = [g.input(name, ["n", "t"], np.int32) for name in ("words", "segments", "mask")]
    shapes = [(50, 24), (9, 24), (2, 24), 24, 24]
    inputs = [*names[:2], *(weights(g, shape) for shape in shapes), names[2]]
    inputs += [scales(g) for _ in shapes] + [weights(g, ()) for _ in shapes]
    for index in [] if has_segments else [1, 4, 10, 15]:
        inputs[index] = ""
    y, lengths = g.several(2, "QEmbedLayerNormalization", *inputs, epsilon=1e-5, domain=MICROSOFT)
    given = g.random.integers(50, size=(2, 6)), g.random.integers(2, size=(2, 6)), np.arange(6) < [[6], [4]]
    compare(
        g.model(y, (lengths, np.int32)), {name: x.astype(np.int32) for name, x in zip(names, given, strict=True)}, 1e-5
    )


def matmul_bits(g, x, depth, columns, bits=4, block=32, zeros=None, **more):
    blocks = -(-depth // block)
    zero = {
        "packed": weights(g, (columns, -(-blocks * bits // 8))),
        "real": g.random.uniform(1, 3, (columns, blocks)),
    }.get(zeros, "")
    b = weights(g, (columns, blocks, block * bits // 8)), scales(g, columns * blocks, 0.5 / 2**bits), zero
    return g.op(
        "MatMulNBits",
        x,
        *b,
        "",
        g.weights(columns),
        K=depth,
        N=columns,
        bits=bits,
        block_size=block,
        domain=MICROSOFT,
        **more,
    )


@pytest.mark.parametrize(("real", "tf32"), [(np.float32, False), (np.float32, True), (np.float16, True)])
@pytest.mark.parametrize(
    ("depth", "columns", "bits", "block", "zeros"),
    [
        (96, 70, 4, 32, None),
        (300, 9, 4, 16, "packed"),
        (141, 16, 8, 64, "packed"),
        (64, 5, 2, 16, "packed"),
        (40, 3, 4, 32, "real"),
    ],
)
def test_weights_of_few_bits_agree_with_onnxruntime(real, tf32, depth, columns, bits, block, zeros):
    g = Graph(real)
    model = g.model(g.op("Relu", matmul_bits(g, g.input("x", [1, "n", depth]), depth, columns, bits, block, zeros)))
    session, stock = on_engine(model, tf32), on_stock(model)
    for rows in (1, 3, 37, 390):  # so many that the weights are unpacked first
        feeds = {"x": g.random.normal(size=(1, rows, depth)).astype(real)}
        assert_agrees(session.run(feeds), stock.run(None, feeds), 2e-3 if tf32 else 1e-5, f"with {rows} rows")
    assert kinds(session)[-1] == "product with quantised weights" or columns % 16 != 0


@pytest.mark.parametrize("rows", [1, 2, 5, 9, 16])
def test_few_rows_keep_all_their_bits_under_tf32(rows):
    g = Graph()
    model = g.model(matmul_bits(g, g.input("x", ["n", 96]), 96, 40))
    compare(model, {"x": g.random.normal(size=(rows, 96)).astype(np.float32)}, 2e-6, tf32=True)


@pytest.mark.parametrize(
    ("real", "kernel"), [(np.float32, "levels_wide_tf32"), (np.float16, "levels_wide_f16"), (np.uint8, "integers_wide")]
)
def test_wide_tiles_agree_with_onnxruntime(real, kernel):
    g, (rows, depth, columns) = Graph(real), (381, 32, 2570)
    x = g.input("x", [rows, depth])
    if real == np.uint8:
        model, given = (
            g.model((g.op("MatMulInteger", x, weights(g, (depth, columns))), np.int32)),
            levels(g, (rows, depth)),
        )
    else:
        model, given = g.model(matmul_bits(g, x, depth, columns)), g.random.normal(size=(rows, depth)).astype(real)
    session = compare(model, {"x": given}, 2e-3, tf32=True)
    if not EMULATED:  # a profile repeats each launch, which is slow to emulate
        assert kernel in [each["kernel"] for each in session.profile(values={"x": given})["kernels"]]


def test_weights_stay_four_bits_and_nans_stay_in_their_rows():
    g = Graph()
    session = on_engine(g.model(matmul_bits(g, g.input("x", [2, 1000]), 1000, 512)))
    assert session.stats()["in_use"] < 1000 * 512
    x = np.ones((2, 1000), np.float32)
    x[1, 0] = math.nan
    (y,) = session.run({"x": x}).values()
    assert np.isfinite(y[0]).all()
    assert np.isnan(y[1]).all()


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize("flips", [False, True])
@pytest.mark.parametrize("form", ["tensor", "columns", "blocks", "rows"])
def test_a_dequantised_matrix_stays_quantised(dtype, flips, form):
    g = Graph()
    order = slice(None, None, -1 if flips else 1)
    shape, attributes = {
        "tensor": ((), {}),
        "columns": ((12,), {"axis": 1 - flips}),
        "blocks": ((3, 12)[order], {"axis": int(flips), "block_size": 16}),
        "rows": ((40,), {"axis": int(flips)}),
    }[form]
    w = g.op(
        "DequantizeLinear", weights(g, (40, 12)[order], dtype), scales(g, shape), weights(g, shape, dtype), **attributes
    )
    y = g.op("Gemm", g.input("x", ["n", 40]), w, g.weights(12), transB=int(flips))
    session = compare(g.model(y), {"x": g.random.normal(size=(6, 40)).astype(np.float32)}, 1e-5)
    assert kinds(session) == ["product with weights" if form == "rows" else "product with quantised weights"]


@pytest.mark.parametrize("dtype", [np.uint8, ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize("has_zeros", [False, True])
def test_a_table_of_blocks_is_gathered(dtype, has_zeros):
    g = Graph()
    packed = dtype == np.uint8
    zeros = weights(g, (9, 2 if packed else 3), dtype) if has_zeros else ""
    table, chosen = weights(g, (9, 24 if packed else 48), dtype), g.input("x", ["n", 2], np.int64)
    y = g.op("GatherBlockQuantized", table, chosen, scales(g, (9, 3)), zeros, block_size=16, domain=MICROSOFT)
    compare(g.model(y), {"x": np.array([[8, 0], [-2, 3]])})


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda g, x: g.op("QuantizeLinear", x, scales(g, 5)), "a scale or zero point has shape 5, and should have 32"),
        (lambda g, x: g.op("QuantizeLinear", x, scales(g, (2, 2)), block_size=8), r"should have \[2, 4\]"),
        (lambda g, x: g.op("DequantizeLinear", x, 1), "cannot dequantise float32"),
        (lambda g, x: g.op("MatMulInteger", x, weights(g, (32, 2))), "takes int8 or uint8"),
        (lambda g, x: matmul_bits(g, x, 64, 4), "cannot multiply"),
        (lambda g, x: matmul_bits(g, x, 32, 4, weight_prepacked=1), "packed for ONNX Runtime"),
        (lambda g, x: g.cast(weights(g, 3, ml_dtypes.int4), np.float32), "no int4 tensors"),
    ],
)
def test_a_wrong_or_uncovered_form_is_named(build, message):
    g = Graph()
    with pytest.raises(indwell.Error, match=message):
        on_engine(g.model(build(g, g.input("x", [2, 32]))))
