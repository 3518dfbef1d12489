"""The GPU's side. The model only copies, so these pass on the recording driver too, where kernels do nothing."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import indwell.compat as ort
from samples import CPU, CUDA, MODELS, X, load, needs_gpu

pytestmark = needs_gpu
COPY = MODELS / "copy.onnx"


def on_gpu(**options):
    return ort.InferenceSession(COPY, providers=[(CUDA, options), CPU])


@pytest.mark.parametrize("count", [0, 4, 1 << 20, 70 << 20], ids=["empty", "copied", "lent", "too large to lend"])
def test_host_arrays_go_in_and_come_out(count):
    session = on_gpu()
    inputs = [np.arange(count, dtype="f") + turn for turn in range(1 if count > 1 << 20 else 6)]
    outputs = [session.run(None, {"x": x})[0] for x in inputs]
    assert all(np.array_equal(y, x) for x, y in zip(inputs, outputs, strict=True))
    assert_array_equal(session.run(None, {"x": X.tolist()})[0], X, strict=True)


def test_tensorrt_gets_the_gpu_and_its_options_are_accepted():
    tensorrt = ("TensorrtExecutionProvider", {"device_id": 0, "trt_engine_cache_enable": True})
    cuda = (CUDA, {"cudnn_conv_algo_search": "DEFAULT", "enable_cuda_graph": True, "gpu_mem_limit": 2**64 - 1})
    session = ort.InferenceSession(COPY, providers=[tensorrt, cuda, CPU])
    assert session.get_providers() == ["TensorrtExecutionProvider", CUDA, CPU]
    assert session.get_provider_options()[CUDA]["device_id"] == "0"
    assert session.session.device.stats()["budget"] == 0
    assert_array_equal(session.run(None, {"x": X})[0], X)
    session.set_providers([CPU])
    assert not session.session.device.is_gpu


def test_shrinking_after_each_run_trims_only_what_is_worth_it():
    session, shrink = on_gpu(), ort.RunOptions()
    shrink.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0;gpu:0")
    device = session.session.device
    device.trim()
    session.run(None, {"x": X}, shrink)
    assert device.stats()["by_purpose"]["staging"] > 0
    session.run(None, {"x": np.ones(20 << 20, "f")})
    assert device.stats()["reserved"] > 80 << 20
    session.run(None, {"x": X}, shrink)
    assert device.stats()["reserved"] < 16 << 20


def test_bad_provider_options():
    with pytest.warns(UserWarning, match="misspelt"):
        assert on_gpu(misspelt=1).get_providers() == [CUDA, CPU]
    for key in ("device_id", "gpu_mem_limit", "use_tf32"):
        with pytest.raises(ort.InvalidArgument, match=f"{key} is 'much'"):
            on_gpu(**{key: "much"})


def test_a_gpu_that_is_not_there_leaves_the_cpu_unless_that_is_forbidden():
    providers = [(CUDA, {"device_id": 99}), CPU]
    with pytest.warns(UserWarning, match="99"):
        assert ort.InferenceSession(COPY, providers=providers).get_providers() == [CPU]
    with pytest.raises(ort.EPFail, match="99"):
        ort.InferenceSession(COPY, ort.SessionOptions(config={"session.disable_cpu_ep_fallback": "1"}), providers)


def test_the_memory_limit_is_honoured():
    session = on_gpu(gpu_mem_limit=128 << 20)
    with pytest.raises(ort.RuntimeException, match="budget"):
        session.run(None, {"x": np.zeros(40 << 20, "f")})
    assert_array_equal(session.run(None, {"x": ort.OrtValue.ortvalue_from_numpy(X, "cuda")})[0], X)


@pytest.mark.parametrize("own_stream", [False, True])
def test_bound_memory_stays_on_the_gpu(own_stream):
    stream = on_gpu().session.device.create_stream()
    session = on_gpu(user_compute_stream=stream.cuda_stream) if own_stream else on_gpu()
    x = ort.OrtValue.ortvalue_from_numpy(X, "cuda", 0)
    y = ort.OrtValue.ortvalue_from_shape_and_type([4], np.float32, "cuda", 0)
    binding = session.io_binding()
    binding.bind_input("x", x.device_name(), 0, np.float32, x.shape(), x.data_ptr())
    binding.bind_output("y", "cuda", 0, np.float32, [4], y.data_ptr())
    for turn in range(6):
        x.update_inplace(X + turn)
        session.run_with_iobinding(binding)
        assert_array_equal(y.numpy(), X + turn)
    with pytest.raises(ort.InvalidArgument):
        binding.bind_input("x", "cuda", 0, np.float32, [4], X.ctypes.data)


@pytest.mark.parametrize("provider", [CUDA, CPU])
@pytest.mark.parametrize("source", ["cuda", "cpu"])
@pytest.mark.parametrize("target", ["cuda", "cpu"])
def test_an_output_arrives_where_it_was_bound(provider, source, target):
    session = ort.InferenceSession(COPY, providers=[provider])
    binding = session.io_binding()
    binding.bind_output("y", target)
    for x in (X, X + 1, X[:3]):
        binding.bind_ortvalue_input("x", ort.OrtValue.ortvalue_from_numpy(x, source))
        session.run_with_iobinding(binding)
        assert binding.get_outputs()[0].device_name() == target
        assert_array_equal(binding.copy_outputs_to_cpu()[0], x)


def test_gpu_values_are_shared_copied_and_updated_in_place():
    x = ort.OrtValue.ortvalue_from_numpy(X, "cuda")
    shared, other = ort.OrtValue.from_dlpack(x), ort.OrtValue.ortvalue_from_numpy(-X, "cuda")
    assert (shared.device_name(), shared.data_ptr()) == ("cuda", x.data_ptr())
    shared.update_inplace(other)
    session = on_gpu()
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", x)
    binding.bind_ortvalue_output("y", x)
    session.run_with_iobinding(binding)
    assert_array_equal(load(ort, COPY).run_with_ort_values(None, {"x": x})[0].numpy(), -X)
