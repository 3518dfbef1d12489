import gc
import logging
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from conftest import needs_gpu
from numpy.testing import assert_array_equal
from onnx import helper

import indwell
import indwell.compat

MODELS = Path(os.environ.get("INDWELL_TEST_MODELS") or Path(os.environ["INDWELL_BUILD"], "test-models"))
ADD_ONE = MODELS / "add_one.onnx"
X = np.float32([1, 2, 3, 4])


def transpose(dtype):
    x, y = (helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), None) for name in "xy")
    graph = helper.make_graph([helper.make_node("Transpose", ["x"], ["y"])], "g", [x], [y])
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)]).SerializeToString()


def test_numpy_in_and_out(device):
    session = indwell.Session(ADD_ONE, device=device)
    assert session.inputs == [indwell.Port("x", "tensor", np.dtype("float32"), (4,))]
    for given in (X, X.astype(">f4"), np.repeat(X, 2)[::2], [1, 2, 3, 4]):
        outputs = session.run({"x": given})
        assert list(outputs) == ["y"]
        assert_array_equal(outputs["y"], X + 1, strict=True)
    assert outputs.report.replayed == (device == "cuda")


@pytest.mark.parametrize("dtype", [bool, "int64", "float16", ml_dtypes.bfloat16, ml_dtypes.float8_e5m2, ml_dtypes.int4])
@pytest.mark.parametrize("shape", [(), (0, 2), (3, 5)])
def test_types_and_shapes(device, dtype, shape):
    array = (np.arange(np.prod(shape, dtype=int)) - 7).reshape(shape).astype(dtype)
    result = indwell.Session(transpose(array.dtype), device).run({"x": array})["y"]
    assert (result.dtype, result.tolist()) == (array.dtype, array.T.tolist())


def test_outputs_written_in_place(device):
    session = indwell.Session(ADD_ONE, device)
    y = np.zeros(6, "float32")
    session.run({"x": X}, {"y": y[1:5]})
    assert y.tolist() == [0, 2, 3, 4, 5, 0]
    for unfit in (np.zeros(8, "float32")[::2], np.frombuffer(bytes(16), "float32"), [0.0] * 4):
        with pytest.raises(ValueError, match="'y' must be a writable, contiguous array"):
            session.run({"x": X}, {"y": unfit})
    with pytest.raises(indwell.Error, match="overlaps"):
        session.run({"x": y[:4]}, {"y": y[2:]})


def test_tensors_stay_on_the_device(device):
    session = indwell.Session(ADD_ONE, device)
    streams = [session.device.create_stream(), session.device.create_stream(), None]
    state = indwell.Tensor.from_numpy(session.device, X)
    for step in range(30):
        state = session.run({"x": state}, stream=streams[step % 3])["y"]
    assert_array_equal(state.numpy(), X + 30)


def test_dlpack_shares_memory_and_keeps_it_alive():
    tensor = indwell.Tensor.from_numpy(indwell.Device("cpu"), X)
    view = np.from_dlpack(tensor)
    assert view.ctypes.data == tensor.data_ptr()
    device = tensor.device
    del tensor
    gc.collect()
    indwell.Tensor.from_numpy(device, -X)
    assert_array_equal(view, X)


def test_state(device):
    session = indwell.Session(ADD_ONE, device)
    given, zeros = session.create_state({"y": "x"}, {"x": X}), session.create_state({"y": "x"})
    assert [session.run({}, state=state)["y"][0] for state in (given, zeros, given)] == [2, 1, 3]
    given.reset()
    assert session.run({}, state=given)["y"][0] == 2


def test_values(device):
    def run(name, **inputs):
        return indwell.Session(MODELS / f"value_{name}.onnx", device).run(inputs)

    assert run("strings", x=["é\0", ""])["y"].tolist() == ["é\0", ""] * 2
    assert [item.tolist() for item in run("sequence", s=[], x=X)["longer"]] == [[2, 4, 6, 8]]
    assert run("optional", x=None) == {"present": False, "y": None}
    assert_array_equal(run("optional", x=X)["y"], X)
    assert run("zip_map", x=[[0.25, 0.75]])["y"] == [{"cat": 0.25, "dog": 0.75}]
    assert run("map", x={"c": 3, "a": 1})["y"].tolist() == [[1, 0, 3]]


@pytest.mark.parametrize(
    ("inputs", "error", "message"),
    [
        ({}, indwell.Error, "'x' is missing"),
        ({"z": X}, indwell.Error, "no input 'z'"),
        ({"x\0z": X}, ValueError, "cannot name"),
        ({"x": X.astype("float64")}, indwell.Error, "float64"),
        ({"x": X[:3]}, indwell.Error, "shape"),
        ({"x": "text"}, TypeError, "takes numbers"),
        ({"x": None}, TypeError, "takes numbers"),
    ],
)
def test_bad_inputs(inputs, error, message):
    session = indwell.Session(ADD_ONE, "cpu")
    with pytest.raises(error, match=message):
        session.run(inputs)
    assert_array_equal(session.run({"x": X})["y"], X + 1)


def test_lists_are_not_rounded_or_wrapped():
    session = indwell.Session(transpose(np.dtype("uint8")), "cpu")
    with pytest.raises(indwell.Error, match="float64"):
        session.run({"x": [1.5]})
    with pytest.raises(OverflowError):
        session.run({"x": [256]})


def test_bad_options():
    with pytest.raises(ValueError, match="graphs is 'of'"):
        indwell.Session(ADD_ONE, graphs="of")
    with pytest.raises(indwell.Error, match="Ask us"):
        indwell.Session("absent.onnx", missing_hint="Ask us.")
    with pytest.raises(indwell.Error) as caught:
        indwell.Tensor.empty(indwell.Device("cpu", budget=1 << 20), [1 << 20])
    assert caught.value.bytes_needed >= 4 << 20


def test_messages_reach_logging(caplog):
    with caplog.at_level(logging.DEBUG, "indwell"):
        indwell.Session(ADD_ONE, "cpu")
    assert caplog.records


def test_log_level_overrides_the_loggers(caplog):
    with caplog.at_level(logging.DEBUG, "indwell"):
        indwell.Session(ADD_ONE, "cpu", log_level="error")
        assert not caplog.records
        indwell.Session(ADD_ONE, "cpu", log_level="verbose")
    assert caplog.records


@pytest.mark.parametrize(("option", "offered"), [("executor", "onnxruntime"), ("log_level", "verbose")])
def test_a_misspelt_choice_lists_the_right_ones(option, offered):
    with pytest.raises(ValueError, match=f"{option}.*{offered}"):
        indwell.Session(ADD_ONE, "cpu", **{option: "other"})
    assert_array_equal(indwell.Session(ADD_ONE, "cpu", **{option: offered}).run({"x": X})["y"], X + 1)


def test_warm_up_takes_values_and_a_state_that_it_does_not_advance():
    session = indwell.Session(ADD_ONE)
    session.warm_up({}, values={"x": X})
    with pytest.raises(indwell.Error, match="'x'"):
        session.warm_up({}, values={"x": X[:3]})
    state = session.create_state({"y": "x"})
    session.warm_up({}, state=state)
    assert session.run({}, state=state)["y"].tolist() == [1] * 4


def test_only_the_engine_profiles():
    session = indwell.Session(ADD_ONE, executor="onnxruntime")
    state = session.create_state({"y": "x"})
    for arguments in ({"shapes": {"x": [4]}}, {"values": {"x": X}}, {"state": state}):
        with pytest.raises(indwell.Error, match="only the engine profiles"):
            session.profile(**arguments)
    with pytest.raises(indwell.Error, match="'x'"):
        session.profile({"x": [5]})
    assert session.run({}, state=state)["y"].tolist() == [1] * 4


@needs_gpu
def test_a_profile_lists_kernels_on_the_gpu():
    profile = indwell.Session(ADD_ONE, "cuda", executor="engine").profile({"x": [4]})
    assert profile["microseconds"] > 0
    assert [kernel["operators"] for kernel in profile["kernels"]] == [["Add"]]


def test_a_file_is_examined_with_no_device(tmp_path):
    (path := tmp_path / "modèle.onnx").write_bytes(ADD_ONE.read_bytes())
    assert indwell.examine_model(path)["engine"]["covered"]
    assert [each["op"] for each in indwell.examine_model(MODELS / "determinant.onnx")["engine"]["uncovered"]] == ["Det"]
    with pytest.raises(indwell.Error, match="absent"):
        indwell.examine_model(tmp_path / "absent.onnx")


def test_a_gpu_opens_with_no_library_but_the_driver():
    report = indwell.diagnose()
    recorded = {"INDWELL_CUDA_DRIVER": str(MODELS.parent / "lib" / "libindwell-recording-driver.so")}
    script = """if True:
        import indwell
        device = indwell.Device("auto")
        assert device.is_gpu, device.fallback_reason
        indwell.Tensor.empty(device, (4,))
        print(open("/proc/self/maps").read())"""
    env = {**os.environ, **({} if report["ready"]["engine"] else recorded)}
    mapped = subprocess.run(
        [sys.executable, "-c", script], env=env, stdout=subprocess.PIPE, text=True, check=True
    ).stdout
    assert "libindwell" in mapped
    assert not [name for name in ("libonnxruntime", "libcublas", "libcudnn", "libcudart") if name in mapped]


def test_other_threads_run_during_a_run():
    session = indwell.Session(MODELS / "det.onnx", "cpu", intra_op_threads=1)
    worker = threading.Thread(target=session.run, args=[{"x": np.zeros((1, 3, 736, 736), "float32")}])
    ticks = [time.monotonic()]
    worker.start()
    while worker.is_alive():
        time.sleep(0.001)
        ticks.append(time.monotonic())
    assert max(np.diff(ticks)) < (ticks[-1] - ticks[0]) / 2


def test_a_script_changes_only_its_import():
    import onnxruntime

    def script(ort):
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        session = ort.InferenceSession(MODELS / "rec.onnx", options, providers=["CPUExecutionProvider"])
        (port,) = session.get_inputs()
        image = np.random.default_rng(0).random((1, 3, 48, 64), "float32")
        (result,) = session.run([session.get_outputs()[0].name], {port.name: image})
        return (port.name, port.type, port.shape, session.get_modelmeta().custom_metadata_map), result

    (ours, result), (theirs, expected) = script(indwell.compat), script(onnxruntime)
    assert ours == theirs
    np.testing.assert_allclose(result, expected, atol=1e-4)


def test_providers_that_cannot_run_are_reported():
    with pytest.warns(UserWarning, match="Nowhere"):
        indwell.InferenceSession(ADD_ONE, providers=["Nowhere", "CPUExecutionProvider"])
    with pytest.raises(indwell.Error, match="Nowhere"):
        indwell.InferenceSession(ADD_ONE, providers=["Nowhere"])


def test_example_exits_cleanly_and_silently():
    example = Path(__file__).parents[2] / "examples/python/numpy_arrays.py"
    done = subprocess.run([sys.executable, example, ADD_ONE], capture_output=True, text=True, check=True)
    assert (done.stdout.startswith("y = [2. 3. 4. 5.]"), done.stderr) == (True, "")


@needs_gpu
@pytest.mark.parametrize("own_stream", [False, True])
def test_gpu_torch_keeps_stream_order(own_stream):
    torch = pytest.importorskip("torch")
    session = indwell.Session(ADD_ONE, "cuda")
    stream = session.device.create_stream() if own_stream else None
    results = []
    with torch.cuda.stream(torch.cuda.Stream()):
        for frame in range(200):
            torch.cuda._sleep(200_000)  # a slow producer
            x = torch.full((4,), float(frame), device="cuda")
            results.append(torch.from_dlpack(session.run({"x": x}, stream=stream)["y"]) * 2)
        assert torch.stack(results)[:, 0].tolist() == [2 * frame + 2 for frame in range(200)]


@needs_gpu
def test_gpu_writes_into_torch_without_waiting():
    torch = pytest.importorskip("torch")
    session = indwell.Session(ADD_ONE, "cuda")
    x, y = torch.zeros(4, device="cuda"), torch.zeros(4, device="cuda")
    for _ in range(4):
        session.run({"x": x.add_(1)}, {"y": y})
    torch.cuda._sleep(2_000_000_000)
    report = session.run({"x": x.add_(1)}, {"y": y}).report
    assert not torch.cuda.current_stream().query()
    assert (report.path, report.waited, report.bytes_copied, y.tolist()) == ("replay", False, 0, [6] * 4)
    with pytest.raises(ValueError, match="not contiguous"):
        session.run({"x": torch.zeros(8, device="cuda")[::2]})
    example = Path(__file__).parents[2] / "examples/python/torch_stream.py"
    assert "[4.0, 6.0, 8.0, 10.0]" in subprocess.check_output([sys.executable, example, ADD_ONE], text=True)


@needs_gpu
def test_gpu_cupy():
    cupy = pytest.importorskip("cupy")
    session = indwell.Session(ADD_ONE, "cuda")
    with cupy.cuda.Stream(non_blocking=True):
        y = cupy.from_dlpack(session.run({"x": cupy.asarray(X)})["y"])
        assert_array_equal(y.get(), X + 1)


def test_a_missing_plugin_is_named():
    with pytest.raises(indwell.Error, match=r"absent-plugin\.so"):
        indwell.Session(ADD_ONE, "cpu", plugin_library=Path("absent-plugin.so"))
