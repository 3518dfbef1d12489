import gc
import logging
import queue
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_array_equal

import indwell
import indwell.compat
from samples import CPU, CUDA, MODELS, SCALED, TWO_OUTPUTS, X, exceptions, load, model

without_gpu = pytest.mark.skipif(indwell.compat.get_device() == "GPU", reason="there is a GPU")


def described(arguments):
    return [(each.name, each.type, each.shape) for each in arguments]


@pytest.mark.parametrize(
    "path", [*MODELS.glob("value_*.onnx"), *MODELS.glob("type_*.onnx")], ids=lambda path: path.stem
)
def test_types_are_spelt_alike(path):
    ours, theirs = load(indwell.compat, path), load(onnxruntime, path)
    assert described(ours.get_inputs() + ours.get_outputs()) == described(theirs.get_inputs() + theirs.get_outputs())


def test_a_zip_map_gives_dicts(ort):
    session = load(ort, MODELS / "value_zip_map.onnx")
    assert session.get_outputs()[0].type == "seq(map(string,tensor(float)))"
    assert session.run(None, {"x": np.float32([[0.25, 0.75]])}) == [[{"cat": 0.25, "dog": 0.75}]]


def test_metadata(ort, tmp_path):
    proto = onnx.load_from_string(TWO_OUTPUTS)
    proto.graph.doc_string, proto.doc_string, proto.producer_name, proto.model_version = "of it", "a model", "me", 3
    onnx.helper.set_model_props(proto, {"k": "v"})
    onnx.save(proto, path := tmp_path / "m.onnx")
    session = load(ort, path)
    path.unlink()
    about = session.get_modelmeta()
    assert (about.graph_description, about.description, about.producer_name) == ("of it", "a model", "me")
    assert (about.graph_name, about.version, about.custom_metadata_map) == ("sample", 3, {"k": "v"})
    assert (session._model_path, session.get_provider_options()) == (str(path), {CPU: {}})


@pytest.mark.parametrize("names", [None, [], ["minus"], ("minus", "twice"), ["twice", "twice"]])
@pytest.mark.parametrize("x", [X, np.repeat(X, 2)[::2], X[::-1], X[:0], X.tolist(), np.arange(300_000, dtype="f")])
def test_outputs_come_in_the_order_asked_for(ort, names, x):
    expected = {"twice": np.float32(x) * 2, "minus": -np.float32(x)}
    outputs = load(ort, TWO_OUTPUTS).run(output_names=names, input_feed={"x": x})
    for output, name in zip(outputs, names or expected, strict=True):
        assert_array_equal(output, expected[name], strict=True)
        assert output.flags.writeable


@pytest.mark.parametrize("dtype", [bool, np.longlong, "float16", ">f4", ml_dtypes.bfloat16, ml_dtypes.int4])
@pytest.mark.parametrize("shape", [(), (3, 5)])
def test_any_type_and_layout(dtype, shape):
    x = np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(dtype).T
    name = onnx.TensorProto.DataType.Name(onnx.helper.np_dtype_to_tensor_dtype(x.dtype.newbyteorder("="))).lower()
    session = load(indwell.compat, model(f"({name}[] x) => ({name}[] y) {{ y = Transpose(x) }}"))
    (y,) = session.run(None, {"x": x})
    assert (y.dtype, y.tolist()) == (x.dtype.newbyteorder("="), x.T.tolist())


def test_kept_outputs_outlive_the_session_and_hold_bounded_memory():
    session = load(indwell.compat, TWO_OUTPUTS)
    device, x = session.session.device, np.ones(4 << 20, "f")
    kept = [session.run(["minus"], {"x": x * count})[0] for count in range(24)]
    del session
    gc.collect()
    assert [(each.min(), each.max()) for each in kept] == [(-count, -count) for count in range(24)]
    assert device.stats()["in_use"] < 20 * x.nbytes
    del kept
    assert device.stats()["in_use"] < x.nbytes


def test_threads_share_a_session():
    session = load(indwell.compat, TWO_OUTPUTS)
    with ThreadPoolExecutor(8) as pool:
        sums = pool.map(lambda n: session.run(["twice"], {"x": np.ones(n * 97, "f")})[0].sum(), range(400))
    assert list(sums) == [n * 194 for n in range(400)]


def test_failures_have_their_classes(ort, tmp_path):
    errors, session = exceptions(ort), load(ort, TWO_OUTPUTS)
    for names, feed in [(["z"], {"x": X}), (None, {"x": X, "z": X}), (None, {"x": np.ones(4)}), (None, {"x": X[None]})]:
        with pytest.raises(errors.InvalidArgument):
            session.run(names, feed)
    with pytest.raises(ValueError, match="'x'"):
        session.run(None, {})
    with pytest.raises(errors.NoSuchFile):
        load(ort, tmp_path / "absent.onnx")
    with pytest.raises(errors.InvalidProtobuf):
        load(ort, TWO_OUTPUTS[:-9])
    with pytest.raises(errors.InvalidGraph):
        load(ort, model("(bool[1] x) => (bool[1] y) { y = Sqrt(x) }"))
    with pytest.raises(TypeError):
        load(ort, 7)
    assert session.run(["minus"], {"x": X})[0][0] == -1


def test_terminate_stops_runs_until_it_is_cleared(ort):
    session, options = load(ort, TWO_OUTPUTS), ort.RunOptions()
    options.terminate = True
    with pytest.raises(exceptions(ort).Fail, match="terminate"):
        session.run(None, {"x": X}, options)
    options.terminate = False
    assert_array_equal(session.run(["twice"], {"x": X}, run_options=options)[0], X * 2)


def test_run_async_reports_results_and_failures(ort):
    options, calls = ort.SessionOptions(), queue.Queue()
    options.intra_op_num_threads = 2
    session = load(ort, TWO_OUTPUTS, options)
    session.run_async(["minus"], {"x": X}, lambda *given: calls.put(given), "mine")
    (minus,), data, failure = calls.get(timeout=20)
    assert (minus.tolist(), data, failure) == ((-X).tolist(), "mine", "")
    session.run_async(None, {"x": X[None]}, lambda *given: calls.put(given), None)
    outputs, _, failure = calls.get(timeout=20)
    assert (outputs, "rank" in failure) == ([], True)


def test_a_weight_that_is_an_input_can_be_overridden(ort):
    session = load(ort, SCALED)
    assert described(session.get_inputs()) == [("x", "tensor(float)", ["n"])]
    assert described(session.get_overridable_initializers()) == [("w", "tensor(float)", [1])]
    for feed, factor in [({}, 2), ({"w": np.float32([5])}, 5), ({"w": np.float32([7])}, 7), ({}, 2)]:
        assert_array_equal(session.run(None, {"x": X, **feed})[0], X * factor)


@pytest.mark.parametrize("absent", ["CoreMLExecutionProvider", pytest.param(CUDA, marks=without_gpu)])
def test_an_absent_provider_warns_and_leaves_the_cpu(ort, absent):
    with pytest.warns(UserWarning, match=absent):
        session = ort.InferenceSession(TWO_OUTPUTS, providers=[(absent, {"device_id": 0})])
    assert session.get_providers() == [CPU]
    session.set_providers([CPU])
    assert_array_equal(session.run(["minus"], {"x": X})[0], -X)


@pytest.mark.parametrize("providers", [[7], [(CPU,)], [(CPU, "fast")], CPU])
def test_malformed_providers_are_refused(providers):
    with pytest.raises(ValueError, match=r"provider|dict"):
        indwell.compat.InferenceSession(TWO_OUTPUTS, providers=providers)


def test_the_messages_of_a_run_reach_the_logger(caplog):
    session = load(indwell.compat, model("(float[n] x) => (float[n] y) { s = Shape(x) y = Reshape(x, s) }"))
    failing = load(indwell.compat, model("(float[n] x) => (float[3] y) <int64[1] s = {3}> { y = Reshape(x, s) }"))
    with caplog.at_level(logging.WARNING, "indwell"):
        session.run(None, {"x": X})
        assert not caplog.records
        with pytest.raises(indwell.compat.Fail):
            failing.run(None, {"x": X})
    assert "Reshape" in caplog.text
