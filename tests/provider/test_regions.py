"""The engine's regions inside ONNX Runtime's CUDA provider. What is left to that only copies or runs on the CPU, as Det
does, so the values are right on the recording driver too."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose
from text_models import model, needs_gpu, numbers, proto

import indwell

pytestmark = needs_gpu
W = numbers(2, 2, 3, 3)
CONV = "Conv<pads = [1, 1, 1, 1]>"
AROUND_DET = f"""(float[N, 2, H, W] x) => (float[N, 2, H, W] y) <int64[2] axes = {{2, 3}}, int64[2] two = {{2, 2}}> {{
    a = {CONV}(x, w)  b = Relu(a)  p = MaxPool<kernel_shape = [2, 2]>(b)
    size = Shape<end = 2>(b)  sizes = Concat<axis = 0>(size, two)  r = Resize(p, , , sizes)
    [det] d = Det(r)  u = Unsqueeze(d, axes)  s = Add(b, u)
    c = {CONV}(s, w)  whole = Shape(x)  y = Reshape(c, whole) }}"""


def agree(source, *runs, **options):
    """Compares each run with the CPU's, and returns the GPU's session and its last outputs."""
    gpu, cpu = (indwell.Session(source, device, tf32=False, **options) for device in ("cuda", "cpu"))
    assert gpu.describe()["executor"] == "onnxruntime"
    for inputs in runs:
        outputs = gpu.run(inputs)
        for name, expected in cpu.run(inputs).items():
            assert_allclose(outputs[name], expected, rtol=1e-4, atol=1e-3, strict=True, err_msg=name)
    return gpu, outputs


def left_to_onnxruntime(session):
    assert session.describe()["fusion"]["active"], session.describe()["fusion"]["reason"]
    return {name for name in session.describe()["operators"] if not name.startswith("Memcpy")} - {"Region"}


def test_an_uncovered_node_costs_only_itself():
    source = model(AROUND_DET, w=W)
    session, _ = agree(source, *({"x": numbers(*shape)} for shape in [(1, 2, 4, 4), (3, 2, 5, 7), (1, 2, 4, 4)]))
    assert left_to_onnxruntime(session) == {"Det"}
    described = session.describe()
    assert described["cpu_nodes"] == [{"name": "det", "operator": "Det"}]
    assert (described["fusion"]["convolutions"], described["fusion"]["fused_convolutions"]) == (2, 2)
    assert ["Conv", "Relu"] in [layer["operators"] for layer in described["fusion"]["layers"]]
    assert session.outputs[0].shape == ("N", 2, "H", "W")
    assert indwell.Session(source, "cpu", fusion=True).describe()["fusion"]["fused_convolutions"] == 2


@pytest.mark.parametrize("options", [{"fusion": False}, {"optimization": "none"}])
def test_options_that_keep_the_engine_out(options):
    described = indwell.Session(model(AROUND_DET, w=W), "cuda", **options).describe()
    assert "Conv" in described["operators"]
    assert "turned off" in described["fusion"]["reason"]


def test_regions_are_replayed():
    source = model(f"(float[1, 2, H, W] x) => (float[1, 2, H, W] y) {{ a = {CONV}(x, w)  y = Relu(a) }}", w=W)
    runs = [{"x": numbers(1, 2, 4 + seed % 2, 4, seed=seed)} for seed in range(12)]
    session, outputs = agree(source, *runs, executor="onnxruntime")
    assert left_to_onnxruntime(session) == set()
    assert outputs.report.replayed


def test_a_region_that_reads_back_is_not_replayed():
    """The engine does not fold a product of matrices on the host, so it waits for this size."""
    text = """(float[N, 2] x) => (float[A, B] y) <float[2, 2] swap = {0, 1, 1, 0}> {
        s = Shape(x)  f = Cast<to = 1>(s)  t = MatMul(f, swap)  i = Cast<to = 7>(t)
        m = MatMul(x, swap)  y = Reshape(m, i) }"""
    session, outputs = agree(
        model(text), *({"x": numbers(3, 2, seed=seed)} for seed in range(6)), executor="onnxruntime"
    )
    assert left_to_onnxruntime(session) == set()
    assert not outputs.report.replayed
    assert "depends on data" in outputs.report.path_reason


def test_values_that_are_read_on_the_host_stay_with_onnxruntime():
    text = f"""(float[1, 2, 4, 4] x, int64[4] shape) => (float[A, B, C, D] y) {{
        a = {CONV}(x, w)  r = Reshape(a, shape)  y = {CONV}(r, w) }}"""
    shapes = 4 * [[1, 2, 4, 4]] + 4 * [[2, 2, 2, 4]] + [[1, 2, 4, 4]]
    runs = [{"x": numbers(1, 2, 4, 4), "shape": np.int64(shape)} for shape in shapes]
    assert left_to_onnxruntime(agree(model(text, w=W), *runs, executor="onnxruntime")[0]) == {"Reshape"}


def test_random_nodes_stay_with_onnxruntime():
    text = f"(float[1, 2, 4, 4] x) => (float[] y) {{ r = RandomUniformLike(x)  s = Add(x, r)  y = {CONV}(s, w) }}"
    session = indwell.Session(model(text, w=W), "cuda", executor="onnxruntime")
    assert left_to_onnxruntime(session) == {"RandomUniformLike"}
    assert "random numbers" in session.describe()["replay"]["reason"]


def test_a_loop_reads_a_regions_value_and_feeds_another():
    text = f"""(int64 n, float[1, 2, H, W] x) => (float[1, 2, H, W] y) <bool go = {{1}}> {{
        a = {CONV}(x, w)
        l = Loop(n, go, x) <body = b (int64 i, bool c, float[1, 2, H, W] v) => (bool d, float[1, 2, H, W] next) {{
            d = Identity(c)  next = Identity(a) }}>
        y = {CONV}(l, w) }}"""
    session, _ = agree(model(text, w=W), *({"n": np.array(n), "x": numbers(1, 2, 3, 5)} for n in (2, 0)))
    assert session.describe()["fusion"]["fused_convolutions"] == 2


def test_a_custom_operator_feeds_a_region():
    library = Path(os.environ["INDWELL_BUILD"]) / "lib" / "libindwell-test-operators.so"
    text = "(float[N] x) => (float[2] y) { t = example.Triple(x)  m = MatMul(t, w)  y = Relu(m) }"
    session, _ = agree(model(text, w=numbers(4, 2)), {"x": numbers(4)}, operator_libraries=[library])
    assert left_to_onnxruntime(session) == {"Triple"}


def test_a_wrong_guess_of_a_rank_is_put_right_by_the_run():
    text = """(float[N, 4, 2, 2] x) => (float[N, 3] y) <float[9, 9, 9] d> {
        d = Det(x)  m = MatMul(d, w)  y = Relu(m) }"""
    session, _ = agree(model(text, w=numbers(4, 3)), *({"x": numbers(n, 4, 2, 2)} for n in (1, 5)))
    assert left_to_onnxruntime(session) == {"Det"}


def test_a_node_in_a_type_that_the_engine_lacks_leaves_its_region():
    text = f"""(float[1, 2, 4, 4] x) => (float[] y, double[] z) {{
        y = {CONV}(x, w)  d = Cast<to = 11>(y)  z = MaxPool<kernel_shape = [2, 2]>(d) }}"""
    assert left_to_onnxruntime(indwell.Session(model(text, w=W), "cuda")) == {"MaxPool"}


@pytest.mark.parametrize("seed", range(20))
def test_random_graphs_are_cut_with_no_cycle(seed):
    """Each covered line ends in a norm, so that it is worth a region wherever the Det nodes leave it."""
    lines = [
        "{v}_ = Add({a}, {b})",
        "{v}_ = MatMul({a}, {b})",
        "{v}s = Shape({b})  {v}_ = Reshape({a}, {v}s)",
        "{v}w = Transpose(w)  {v}_ = MatMul({a}, {v}w)",
        "{v}d = Det({a})  {v}u = Unsqueeze({v}d, axes)  {v}_ = Mul({b}, {v}u)",
    ]
    random = np.random.default_rng(seed)
    names, body = ["x"], ""
    for index in range(16):
        a, b = random.choice(names[-5:], 2)
        body += f"{random.choice(lines)}  {{v}} = Softmax({{v}}_)\n".format(v=f"v{index}", a=a, b=b)
        names.append(f"v{index}")
    outputs = ", ".join(f"float[N, 3, 3] {name}" for name in names[1:])
    text = f"(float[N, 3, 3] x) => ({outputs}) <int64[2] axes = {{1, 2}}> {{ {body} }}"
    runs = [{"x": numbers(n, 3, 3)} for n in (1, 4)]
    session, _ = agree(model(text, w=numbers(3, 3)), *runs, executor="onnxruntime")
    assert left_to_onnxruntime(session) <= {"Det", "Unsqueeze"}


LOOK_UP = """(int64[N] i, float[2, 2] m) => (float[N, 2] y, float d) {
    [look] g = Gather(table, i)  y = MatMul(g, w)  d = Det(m) }"""


def look_up(rows):
    return proto(LOOK_UP, table=numbers(rows, 256), w=numbers(256, 2))


@pytest.mark.parametrize("external", [False, True])
def test_weights_are_on_the_device_once(tmp_path, external):
    onnx.save(look_up(8192), tmp_path / "model.onnx", save_as_external_data=external)
    session, _ = agree(tmp_path / "model.onnx", {"i": np.int64([8191, 0]), "m": numbers(2, 2)})
    assert left_to_onnxruntime(session) == {"Det"}
    assert 8 << 20 <= session.stats()["by_purpose"]["weights"] < 12 << 20


def test_an_index_out_of_range_is_reported():
    session = indwell.Session(look_up(4).SerializeToString(), "cuda")
    with pytest.raises(indwell.Error, match=r"'look' \(Gather\): an index is out of range"):
        session.run({"i": np.int64([4]), "m": numbers(2, 2)})
    assert_allclose(session.run({"i": np.int64([3]), "m": numbers(2, 2)})["y"], numbers(4, 256)[3:] @ numbers(256, 2))


def test_running_out_of_memory_is_not_hidden():
    device = indwell.Device("cuda", budget=16 << 20)
    with pytest.raises(indwell.Error) as loading:
        indwell.Session(look_up(20_000).SerializeToString(), device)
    session = indwell.Session(look_up(4).SerializeToString(), device)
    with pytest.raises(indwell.Error) as running:
        session.run({"i": np.zeros(20_000, np.int64), "m": numbers(2, 2)})
    assert loading.value.code == running.value.code
    assert all(str(each.value).startswith("out of memory") for each in (loading, running))
    assert session.run({"i": np.int64([1]), "m": numbers(2, 2)})["y"].shape == (1, 2)


def test_a_run_that_fails_in_a_region_names_the_models_node():
    text = (
        "(float[N, K] x, float[2, 2] m) => (float[] y, float d) { [product] p = MatMul(x, w)  y = Relu(p)  d = Det(m) }"
    )
    session = indwell.Session(model(text, w=numbers(4, 2)), "cuda")
    with pytest.raises(indwell.Error, match=r"^node 'product' \(MatMul\)"):
        session.run({"x": numbers(1, 5), "m": numbers(2, 2)})
    assert session.run({"x": numbers(0, 4), "m": numbers(2, 2)})["y"].shape == (0, 2)


def test_a_model_that_is_refused_with_regions_loads_without():
    """A region's node would have this one's name."""
    clashing = proto(AROUND_DET, w=W)
    next(node for node in clashing.graph.node if node.name == "det").name = "indwell.engine/0"
    described = indwell.Session(clashing.SerializeToString(), "cuda").describe()
    assert "did not load with the engine's regions" in described["fusion"]["reason"]
    assert "Conv" in described["operators"]
