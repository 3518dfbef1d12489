"""Each package runs covered models on a machine that has a GPU's driver and nothing else: on Linux, and under Wine.

The driver is the recording one under the real one's name, so kernels run on the emulator.
"""

import json
import os
import shutil
import sys
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from packaged import DRIVER, MODEL, MODELS, newest, run

from devtool import deps, package, windows
from devtool.shell import DEPS

NETWORK = MODELS / "rec.onnx"  # a pretrained text recogniser: convolutions, attention and norms
UNCOVERED = MODELS / "determinant.onnx"
ARCHITECTURES = [int(each) for each in os.environ.get("INDWELL_CUDA_ARCHS", "75;80;86;90;100;120").split(";")]
WINDOWS_DOTNET = "dotnet-runtime ==8.0.29"


class Linux:
    archive, wheel, runtime, suffix = "archive", "wheel", "linux-x64", ""

    def __init__(self, folder):
        shutil.copy(DRIVER, folder / "libcuda.so.1")
        self.env = {"LD_LIBRARY_PATH": str(folder), "INDWELL_LIBRARY_PATH": ""}

    def run(self, *command, status=0):
        return run(*command, env=self.env, status=status)

    def unpack(self, folder):
        with tarfile.open(newest(self.archive)) as archive:
            archive.extractall(folder, filter="data")

    def install_wheel(self, folder):
        run(sys.executable, "-m", "venv", "--without-pip", folder)
        deps.pip("--python", folder / "bin/python", "install", "--no-compile", newest(self.wheel))
        return folder / "bin/python"

    def dotnet(self):
        return DEPS / "dotnet/lib/dotnet/dotnet"


class Windows:
    archive, wheel, runtime, suffix = "windows", "windows-wheel", "win-x64", ".exe"

    def __init__(self, folder):
        built = windows.cross_build(["indwell-recording-driver"], tests=True)
        shutil.copy(built / "bin/libindwell-recording-driver.dll", folder / "nvcuda.dll")
        self.env = {**windows.WINE, "WINEPATH": str(folder), "INDWELL_LIBRARY_PATH": ""}
        self.env["WINEDLLOVERRIDES"] = "mshtml=;ucrtbase=n,b"  # NumPy needs the C runtime that comes with Python

    def run(self, *command, status=0, env=None):
        return run("wine", *command, env={**self.env, **(env or {})}, status=status)

    def unpack(self, folder):
        with zipfile.ZipFile(newest(self.archive)) as archive:
            archive.extractall(folder)

    def install_wheel(self, folder):
        shutil.copytree(windows.python(), folder, dirs_exist_ok=True)
        target = ["--target", folder / "Lib/site-packages"]
        deps.pip("install", "--no-compile", *windows.PIP_PLATFORM, *target, newest(self.wheel))
        return folder / "python.exe"

    def dotnet(self):
        return windows.conda("dotnet", WINDOWS_DOTNET) / "dotnet/dotnet.exe"


@pytest.fixture(scope="module")
def wine(tmp_path_factory):
    with windows.wine_server():
        yield Windows(tmp_path_factory.mktemp("system32"))


@pytest.fixture(scope="module", params=["linux", "windows"])
def system(request, tmp_path_factory):
    return Linux(tmp_path_factory.mktemp("lib")) if request.param == "linux" else request.getfixturevalue("wine")


@pytest.fixture
def x(tmp_path):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).uniform(-1, 1, (1, 3, 48, 16)).astype(np.float32))
    return tmp_path / "x.npy"


def check_network(x, y):
    expected = onnxruntime.InferenceSession(NETWORK).run(None, {"x": np.load(x)})[0]
    np.testing.assert_allclose(np.log(np.load(y)), np.log(expected), atol=0.05, strict=True)


def check_command(system, *command):
    report = json.loads(system.run(*command, "doctor", "--json"))
    assert report["ready"] == {"cpu": False, "cuda": True, "engine": True, "onnxruntime_cuda": False}
    assert report["features"]["architectures"] == ARCHITECTURES
    assert json.loads(system.run(*command, "bench", MODEL, "--seconds", "0", "--json"))["path"] == "replay"
    refusal = system.run(*command, "bench", UNCOVERED, status=1)
    assert "Det 'det'" in refusal
    assert "pip install onnxruntime-gpu" in refusal


def unpacked_command(system, folder):
    system.unpack(folder)
    return next(folder.glob(f"*/bin/indwell{system.suffix}"))


def test_the_archive(system, x, tmp_path):
    command = unpacked_command(system, tmp_path)
    check_command(system, command)
    system.run(command, "run", NETWORK, "--input", f"x={x}", "--output-dir", tmp_path)
    check_network(x, tmp_path / "output_0.npy")


def test_the_wheel(system, x, tmp_path):
    python = system.install_wheel(tmp_path / "python")
    check_command(system, python, "-m", "indwell")
    script = (
        "import sys, numpy, indwell, indwell.compat\n"
        "session = indwell.Session(sys.argv[1])\n"
        "assert session.describe()['executor'] == 'engine'\n"
        "numpy.save(sys.argv[3], *session.run({'x': numpy.load(sys.argv[2])}).values())"
    )
    system.run(python, "-c", script, NETWORK, x, tmp_path / "y.npy")
    check_network(x, tmp_path / "y.npy")


@pytest.mark.parametrize("portable", [True, False])
def test_the_nuget_package_from_a_published_folder(system, portable, tmp_path):
    newest("nuget")
    package.csharp_program("Example", tmp_path, "" if portable else system.runtime)
    names = [file.name.lower() for file in tmp_path.iterdir()]
    assert len(set(names)) == len(names), "two files are one to Windows"
    assert "y = 2 3 4 5 on Recording GPU 0" in system.run(system.dotnet(), tmp_path / "Example.dll", MODEL)


def test_the_old_runtime_in_system32_is_passed_over(wine, tmp_path):
    old = Path(windows.WINE["WINEPREFIX"], "drive_c/windows/system32/onnxruntime.dll")
    command = unpacked_command(wine, tmp_path)
    run(windows.COMPILER, "-xc", "-shared", "-o", old, package.ROOT / "tests/libraries/old_runtime.c")
    try:
        assert "y  float32 [4]" in wine.run(command, "inspect", MODEL, env={"WINEPATH": f"Z:{windows.onnxruntime()}"})
    finally:
        old.unlink()
