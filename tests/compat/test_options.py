import json
import logging
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_array_equal

import indwell
import indwell.compat
from indwell.compat import _process
from samples import BUILD, CPU, SCALED, TWO_OUTPUTS, X, exceptions, load, model

OPERATORS = BUILD / "lib" / "libindwell-test-operators.so"
TRIPLE = model("(float[n] x) => (float[n] y) { t = example.Triple(x) y = Add(t, x) }")
WEIGHTS = np.arange(512, dtype="f")


@pytest.fixture(autouse=True)
def fresh_defaults():
    yield
    _process.defaults.__init__()


@pytest.fixture
def split_model(tmp_path):
    """y = x + w, with w in a file of its own."""
    proto = onnx.load_from_string(model("(float[1] x) => (float[512] y) { y = Add(x, w) }"))
    proto.graph.initializer.append(onnx.numpy_helper.from_array(WEIGHTS, "w"))
    onnx.save(proto, tmp_path / "split.onnx", save_as_external_data=True, location="w.bin", size_threshold=0)
    return tmp_path / "split.onnx"


def weights_of(session):
    return session.run(None, {"x": np.float32([0])})[0]


def test_every_attribute_can_be_set(ort):
    options = ort.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = -1
    options.execution_mode, options.execution_order = ort.ExecutionMode.ORT_PARALLEL, ort.ExecutionOrder.PRIORITY_BASED
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_LAYOUT
    options.enable_cpu_mem_arena = options.enable_mem_pattern = options.enable_mem_reuse = False
    options.use_deterministic_compute, options.logid, options.log_severity_level = True, "mine", 4
    options.add_session_config_entry("session.use_env_allocators", "1")
    session = load(ort, TWO_OUTPUTS, options)
    assert session.get_session_options().get_session_config_entry("session.use_env_allocators") == "1"
    assert_array_equal(session.run(["twice"], {"x": X})[0], X * 2)
    with pytest.raises(AttributeError):
        options.intra_op_threads = 1
    with pytest.raises(RuntimeError, match="absent"):
        options.get_session_config_entry("absent")


def test_an_unknown_key_warns():
    options = indwell.compat.SessionOptions()
    options.add_session_config_entry("session.misspelt", "1")
    with pytest.warns(UserWarning, match="session.misspelt") as caught:
        assert load(indwell.compat, TWO_OUTPUTS, options).get_providers() == [CPU]
    assert Path(caught[0].filename).name == "samples.py"


def test_optimisers_can_be_disabled():
    folds = model("(float[1] x) => (float[1] y) <float[1] w = {4}> { root = Sqrt(w) y = Add(x, root) }")
    for disabled, operators in [(None, ["Add"]), (["ConstantFolding"], ["Add", "Sqrt"])]:
        assert load(indwell.compat, folds, disabled_optimizers=disabled).session.describe()["operators"] == operators


def test_open_dimensions_can_be_fixed(ort):
    proto = onnx.load_from_string(model("(float[n, m] x) => (float[n, m] y) { y = Neg(x) }"))
    proto.graph.input[0].type.tensor_type.shape.dim[1].denotation = "DATA_CHANNEL"
    options = ort.SessionOptions()
    options.add_free_dimension_override_by_name("n", 200)
    options.add_free_dimension_override_by_denotation("data_channel", 3)
    session = load(ort, proto.SerializeToString(), options)
    assert session.get_inputs()[0].shape == session.get_outputs()[0].shape == [200, 3]
    with pytest.raises(exceptions(ort).InvalidArgument):
        session.run(None, {"x": np.ones((1, 3), "f")})


def test_an_initializer_can_be_replaced(ort):
    options, five = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(np.float32([5]))
    options.add_initializer("w", five)
    assert_array_equal(load(ort, SCALED, options).run(None, {"x": X})[0], X * 5)


def test_an_initializer_of_another_shape_is_refused():
    options = indwell.compat.SessionOptions()
    options.add_initializer("w", indwell.compat.OrtValue.ortvalue_from_numpy(X))
    with pytest.raises(indwell.compat.InvalidArgument, match=r"'w'.*\[4\].*\[1\]"):
        load(indwell.compat, SCALED, options)
    with pytest.raises(indwell.compat.NoSuchFile):
        load(indwell.compat, "absent.onnx", options)


def test_external_weights_come_from_a_folder_from_values_or_from_memory(ort, split_model):
    source, options = split_model.read_bytes(), [ort.SessionOptions() for _ in range(3)]
    options[0].add_session_config_entry("session.model_external_initializers_file_folder_path", str(split_model.parent))
    value, file = ort.OrtValue.ortvalue_from_numpy(WEIGHTS * 2), (WEIGHTS * 3).tobytes()
    options[1].add_external_initializers(["w"], [value])
    options[2].add_external_initializers_from_files_in_memory(["w.bin"], [file], [len(file)])
    for factor, each in enumerate(options, 1):
        assert_array_equal(weights_of(load(ort, source, each)), WEIGHTS * factor)


def test_a_short_weight_file_in_memory_is_named(split_model):
    options = indwell.compat.SessionOptions()
    options.add_external_initializers_from_files_in_memory(["w.bin"], [bytes(100)], [100])
    with pytest.raises(indwell.compat.InvalidArgument, match=r"w\.bin, which has 100"):
        load(indwell.compat, split_model, options)


def test_the_saved_model_stands_alone(split_model, tmp_path_factory):
    options = indwell.compat.SessionOptions()
    options.optimized_model_filepath = saved = str(tmp_path_factory.mktemp("elsewhere") / "saved.onnx")
    load(indwell.compat, split_model, options)
    assert_array_equal(weights_of(load(onnxruntime, saved)), WEIGHTS)
    options.optimized_model_filepath = saved.replace(".onnx", ".ort")
    with pytest.raises(indwell.compat.NotImplemented, match=r"\.ort"):
        load(indwell.compat, split_model, options)


def test_a_model_in_the_ort_format_loads_with_a_seed_set(tmp_path):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "m.ort")
    load(onnxruntime, TWO_OUTPUTS, options)
    indwell.compat.set_seed(1)
    assert_array_equal(load(indwell.compat, tmp_path / "m.ort").run(["minus"], {"x": X})[0], -X)


def test_a_seed_gives_onnxruntimes_numbers():
    noise = model("(float[4] x) => (float[4] a, float[4] b) { a = RandomNormalLike(x) b = RandomUniformLike(x) }")

    def draw(ort, seed):
        ort.set_seed(seed)
        session = load(ort, noise)
        return np.array([session.run(None, {"x": X}) for _ in range(2)])

    assert_array_equal(draw(indwell.compat, 11), draw(onnxruntime, 11))
    assert (draw(indwell.compat, 11) != draw(indwell.compat, 12)).all()


def test_profiling_writes_a_trace(ort, tmp_path):
    options = ort.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "trace")
    session = load(ort, TWO_OUTPUTS, options)
    for _ in range(3):
        session.run(None, {"x": X})
    path = Path(session.end_profiling())
    names = [event["name"] for event in json.loads(path.read_text()) if event["dur"] >= 0]
    assert (path.parent, names.count("model_run"), names.count("session_initialization")) == (tmp_path, 3, 1)
    assert session.get_profiling_start_time_ns() > 0
    assert load(ort, TWO_OUTPUTS).end_profiling() == ""


def test_a_cancelled_load_fails(ort):
    options = ort.SessionOptions()
    options.set_load_cancellation_flag(True)
    with pytest.raises(exceptions(ort).ModelLoadCanceled):
        load(ort, TWO_OUTPUTS, options)


def test_providers_can_be_chosen_in_the_options(ort):
    options = ort.SessionOptions()
    options.add_provider_for_devices([each for each in ort.get_ep_devices() if each.ep_name == CPU], {})
    assert options.has_providers()
    assert ort.InferenceSession(TWO_OUTPUTS, options).get_providers() == [CPU]


def test_the_severity_decides_what_is_logged(caplog):
    caplog.set_level(logging.DEBUG, "indwell")
    indwell.compat.set_default_logger_severity(3)
    load(indwell.compat, TWO_OUTPUTS)
    assert not caplog.records
    load(indwell.compat, TWO_OUTPUTS, indwell.compat.SessionOptions(log_severity_level=1))
    assert {record.levelno for record in caplog.records} == {logging.INFO}


def test_a_shared_arenas_limit_is_a_budget_and_shrinking_trims():
    ort = indwell.compat
    memory = ort.OrtMemoryInfo("Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT)
    ort.create_and_register_allocator(memory, ort.OrtArenaCfg({"max_mem": 32 << 20}))
    session = load(ort, TWO_OUTPUTS, ort.SessionOptions(config={"session.use_env_allocators": "1"}))
    with pytest.raises(ort.RuntimeException, match="budget"):
        session.run(None, {"x": np.ones(8 << 20, "f")})
    session.run(None, {"x": np.ones(2 << 20, "f")})
    assert session.session.device.stats()["reserved"] >= 16 << 20
    shrink = ort.RunOptions()
    shrink.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
    session.run(None, {"x": X}, shrink)
    assert session.session.device.stats()["reserved"] < 8 << 20


def test_custom_operators_load(ort):
    options = ort.SessionOptions()
    options.register_custom_ops_library(str(OPERATORS))
    for _ in range(2):
        assert_array_equal(load(ort, TRIPLE, options).run(None, {"x": X})[0], X * 4)


def test_custom_operators_are_a_session_option():
    assert_array_equal(indwell.Session(TRIPLE, operator_libraries=[OPERATORS]).run({"x": X})["y"], X * 4)
    faults = {
        "/absent/operators.so": "is not a file",
        __file__: "could not be loaded",
        BUILD / "lib" / "libindwell.so": "lacks RegisterCustomOps",
    }
    for library, words in faults.items():
        with pytest.raises(indwell.Error, match=f"{Path(library).name}' .*{words}"):
            indwell.Session(TRIPLE, operator_libraries=[library])
    with pytest.raises(indwell.Error, match="Triple"):
        indwell.Session(TRIPLE)
