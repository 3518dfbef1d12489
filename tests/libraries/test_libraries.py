"""Which libraries are found, and what is said of those that are not. Each case needs a process of its own."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

BUILD = Path(os.environ.get("INDWELL_BUILD", Path(__file__).parents[2] / "build")).resolve()
FIXTURES = BUILD / "bin" / "fixtures"
RUNTIME = BUILD / "lib" / "indwell-runtime"
MODEL = BUILD / "test-models" / "files" / "plain.onnx"
A_GPU = {"INDWELL_CUDA_DRIVER": BUILD / "lib" / "libindwell-recording-driver.so"}
ON_PROVIDER = {"INDWELL_EXECUTOR": "onnxruntime", **A_GPU}
UNCOVERED = BUILD / "test-models" / "determinant.onnx"


def indwell(*arguments, **variables):
    env = {name: value for name, value in os.environ.items() if not name.startswith("INDWELL_")} | variables
    return subprocess.run([BUILD / "bin" / "indwell", *arguments], capture_output=True, text=True, env=env, timeout=120)


def libraries(**variables):
    report = json.loads(indwell("doctor", "--json", **variables).stdout)
    return {library["name"]: library for library in report["libraries"]}


def failure(device, **variables):
    done = indwell("bench", MODEL, "--device", device, **variables)
    assert done.returncode == 1
    assert len(done.stderr.splitlines()) == 1, "only indwell's own message is printed"
    return done.stderr


@pytest.fixture
def cpu_runtime(tmp_path):
    """As a wheel installs it: under the full version alone."""
    folder = tmp_path / "site packages é" / "onnxruntime" / "capi"
    folder.mkdir(parents=True)
    real = (RUNTIME / "libonnxruntime.so").resolve()
    shutil.copy(real, folder)
    return folder


@pytest.fixture
def cuda_runtime(cpu_runtime):
    shutil.copy(FIXTURES / "provider" / "libonnxruntime_providers_cuda.so", cpu_runtime)
    return cpu_runtime


def test_the_runtime_beside_the_library_needs_no_variable():
    assert Path(libraries()["ONNX Runtime"]["path"]).samefile(RUNTIME / "libonnxruntime.so")


@pytest.mark.parametrize("variable", ["INDWELL_ONNXRUNTIME", "INDWELL_LIBRARY_PATH"])
@pytest.mark.parametrize("levels_up", [0, 1, 2])
def test_a_wheel_is_found_from_any_of_its_folders(cpu_runtime, variable, levels_up):
    place = [cpu_runtime, *cpu_runtime.parents][levels_up]
    assert Path(libraries(**{variable: place})["ONNX Runtime"]["path"]).parent == cpu_runtime


def test_the_newest_version_in_a_folder_is_taken(cpu_runtime):
    shutil.copy(FIXTURES / "old" / "libonnxruntime.so", cpu_runtime / "libonnxruntime.so.1.9.0")
    assert libraries(INDWELL_ONNXRUNTIME=cpu_runtime)["ONNX Runtime"]["found"]


def test_a_named_runtime_that_is_missing_is_not_replaced_by_another(tmp_path):
    message = failure("cpu", INDWELL_ONNXRUNTIME=tmp_path)
    for part in (str(tmp_path), "INDWELL_ONNXRUNTIME", "pip install onnxruntime"):
        assert part in message


def test_an_old_runtime_gives_its_path_and_both_versions():
    message = failure("cpu", INDWELL_ONNXRUNTIME=FIXTURES / "old")
    for part in (str(FIXTURES / "old" / "libonnxruntime.so"), "1.17.3", "1.24"):
        assert part in message


@pytest.mark.parametrize(
    ("file", "words"),
    [(FIXTURES / "imports" / "libexporter.so", "is not ONNX Runtime"), (MODEL, "could not be loaded")],
)
def test_another_file_is_not_taken_for_the_runtime(file, words):
    assert words in failure("cpu", INDWELL_ONNXRUNTIME=file)


def test_a_missing_driver_is_named(tmp_path):
    message = failure("cuda", INDWELL_CUDA_DRIVER=tmp_path / "libcuda.so.1")
    for part in ("NVIDIA driver", str(tmp_path), "nvidia.com/drivers"):
        assert part in message


def test_a_missing_provider_is_named(cpu_runtime):
    message = failure("cuda", INDWELL_ONNXRUNTIME=cpu_runtime, **ON_PROVIDER)
    for part in ("libonnxruntime_providers_cuda.so", str(cpu_runtime), "pip install onnxruntime-gpu"):
        assert part in message


@pytest.mark.parametrize(
    ("present", "missing", "remedy"),
    [("cudnn", "cuBLAS (libcublas.so.99)", "nvidia-cublas"), ("cublas", "cuDNN (libcudnn.so.99)", "nvidia-cudnn-cu99")],
)
def test_a_missing_nvidia_library_is_named(cuda_runtime, present, missing, remedy):
    folder = FIXTURES / "nvidia" / present / "lib"
    message = failure("cuda", INDWELL_ONNXRUNTIME=cuda_runtime, INDWELL_LIBRARY_PATH=folder, **ON_PROVIDER)
    for part in (missing, str(folder), str(cuda_runtime), "the system's library path", f"pip install {remedy}"):
        assert part in message


def test_nvidia_wheels_are_found_beside_the_runtimes(cuda_runtime):
    site = cuda_runtime.parents[1]
    shutil.copytree(FIXTURES / "nvidia", site / "nvidia")
    found = libraries(INDWELL_ONNXRUNTIME=cuda_runtime)
    assert found["cuBLAS"]["path"] == str(site / "nvidia" / "cublas" / "lib" / "libcublas.so.99")
    assert found["cuDNN"]["path"] == str(site / "nvidia" / "cudnn" / "lib" / "libcudnn.so.99")


def test_cudnns_installer_has_a_folder_for_each_cuda_release(cuda_runtime, tmp_path):
    installed = tmp_path / "NVIDIA" / "CUDNN" / "v9.19" / "bin"
    for release in ("100.0", "98.2", "99.1/x64"):
        shutil.copytree(FIXTURES / "nvidia" / "cudnn" / "lib", installed / release)
    found = libraries(INDWELL_ONNXRUNTIME=cuda_runtime, ProgramFiles=tmp_path)
    assert found["cuDNN"]["path"] == str(installed / "99.1" / "x64" / "libcudnn.so.99")


def test_a_search_path_may_have_empty_and_missing_parts(cuda_runtime):
    found = libraries(INDWELL_ONNXRUNTIME=cuda_runtime, INDWELL_LIBRARY_PATH=f":{cuda_runtime}/none::{FIXTURES}:")
    assert found["cuBLAS"]["found"]


def test_the_executor_variable_is_checked_where_it_applies():
    message = failure("cuda", INDWELL_EXECUTOR="fast", **A_GPU)
    assert "INDWELL_EXECUTOR is 'fast'. Set it to auto, engine or onnxruntime" in message
    assert indwell("inspect", MODEL, "--device", "cpu", INDWELL_EXECUTOR="fast").returncode == 0
    named = indwell("inspect", MODEL, "--device", "cuda", "--executor", "engine", INDWELL_EXECUTOR="fast", **A_GPU)
    assert "INDWELL_EXECUTOR" not in named.stderr


@pytest.fixture
def kernels_for_the_recorded_gpu():
    if min(json.loads(indwell("doctor", "--json").stdout)["features"]["architectures"], default=100) > 90:
        pytest.skip("the recording driver's GPU is sm_90, which this build has no kernels for")


@pytest.fixture
def bare_command(tmp_path, kernels_for_the_recorded_gpu):
    """The command and the library, with no ONNX Runtime beside them."""
    for file in ("bin/indwell", "lib/libindwell.so.0"):
        (tmp_path / file).parent.mkdir()
        shutil.copy(BUILD / file, tmp_path / file)
    return lambda *arguments, **env: subprocess.run(
        [tmp_path / "bin" / "indwell", *arguments], capture_output=True, text=True, env=env, timeout=120
    )


def test_the_driver_alone_is_enough_for_doctor(bare_command):
    done = bare_command("doctor", **A_GPU)
    assert done.returncode == 0
    assert "Models can run on the GPU. The CPU needs ONNX Runtime" in done.stdout
    assert "only for models that the engine does not cover" in done.stdout
    assert "MISSING" not in done.stdout
    ready = json.loads(bare_command("doctor", "--json", **A_GPU).stdout)["ready"]
    assert ready == {"cpu": False, "cuda": True, "engine": True, "onnxruntime_cuda": False}


def test_doctor_fails_when_nothing_can_run_or_a_named_runtime_is_missing(bare_command):
    for variables in ({"INDWELL_CUDA_DRIVER": "nowhere"}, {"INDWELL_ONNXRUNTIME": "nowhere", **A_GPU}):
        done = bare_command("doctor", **variables)
        assert done.returncode == 1
        assert "MISSING ONNX Runtime" in done.stdout


def test_the_cuda_build_is_optional_where_the_engine_runs(cuda_runtime, kernels_for_the_recorded_gpu):
    done = indwell("doctor", INDWELL_ONNXRUNTIME=cuda_runtime, **A_GPU)
    assert "absent  cuDNN" in done.stdout
    assert "Models can run on the CPU and on the GPU" in done.stdout


def test_a_covered_model_runs_with_the_driver_alone(bare_command):
    done = bare_command("bench", MODEL, "--device", "cuda", "--seconds", "0", **A_GPU)
    assert done.returncode == 0, done.stderr
    assert bare_command("bench", MODEL, "--device", "cpu", "--seconds", "0", **A_GPU).returncode == 1


def test_inspect_tells_coverage_with_no_driver_and_no_runtime(bare_command, tmp_path):
    def inspect(*arguments):
        done = bare_command("inspect", *arguments, INDWELL_CUDA_DRIVER="nowhere")
        assert done.returncode == 1
        return done

    covered = inspect(MODEL)
    assert "engine: covers the model" in covered.stdout
    assert "pip install onnxruntime" in covered.stderr
    assert "Det 'det': the engine lacks this operator" in inspect(UNCOVERED).stdout
    report = json.loads(inspect(MODEL, "--json").stdout)
    assert report["engine"]["steps"] == len(report["fusion"]["layers"]) > 0
    (tmp_path / "cut.onnx").write_bytes(MODEL.read_bytes()[:-9])
    for name in ("cut.onnx", "absent.onnx"):
        refused = inspect(tmp_path / name)
        assert not refused.stdout
        assert name in refused.stderr


@pytest.mark.parametrize("device", ["cuda", "auto"])
def test_an_uncovered_model_names_its_node_when_there_is_no_runtime(bare_command, device):
    done = bare_command("bench", UNCOVERED, "--device", device, **A_GPU)
    assert done.returncode == 1
    for part in ("Det 'det'", "pip install onnxruntime"):
        assert part in done.stderr


def test_an_uncovered_model_names_its_node_when_there_is_no_provider(cpu_runtime, kernels_for_the_recorded_gpu):
    done = indwell("bench", UNCOVERED, "--device", "cuda", INDWELL_ONNXRUNTIME=cpu_runtime, **A_GPU)
    assert done.returncode == 1
    for part in ("Det 'det'", "libonnxruntime_providers_cuda.so", "pip install onnxruntime-gpu"):
        assert part in done.stderr


def test_auto_runs_an_uncovered_model_on_the_cpu_when_there_is_no_provider(cpu_runtime, kernels_for_the_recorded_gpu):
    if not any((BUILD / "python" / "indwell").glob("_core*.so")):
        pytest.skip("the Python package is not built")
    env = {**os.environ, "PYTHONPATH": BUILD / "python", "INDWELL_ONNXRUNTIME": cpu_runtime, **A_GPU}
    script = Path(__file__).with_name("run_without_provider.py")
    done = subprocess.run(
        [sys.executable, script, UNCOVERED.parent], capture_output=True, text=True, env=env, timeout=120
    )
    assert done.returncode == 0, done.stderr
