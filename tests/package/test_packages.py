"""Each package is built, then used from a folder outside the checkout. `./dev test-packages` runs these."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tarfile
import zipfile

import pytest

from devtool import deps, lint, package
from devtool.shell import BUILD, DEPS, ROOT, TOOLS

MODELS = BUILD / "test-models"
MODEL = MODELS / "add_one.onnx"
RUNTIME = {"INDWELL_LIBRARY_PATH": str(DEPS / "runtime")}
DRIVER_ALONE = {"INDWELL_CUDA_DRIVER": str(BUILD / "lib/libindwell-recording-driver.so")}
ARCHITECTURES = [75, 80, 86, 90, 100, 120]
MOST_BYTES = 60_000_000


def run(*command, env=RUNTIME, cwd="/", status=0):
    done = subprocess.run(command, env={**os.environ, "PYTHONPATH": "", **env}, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def newest(pattern):
    return max(package.DIST.glob(pattern), key=lambda path: path.stat().st_mtime)


@pytest.fixture(scope="module")
def packages():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("INDWELL_CUDA_ARCHS", raising=False)  # as they are released
        package.package([])


@pytest.fixture(scope="module")
def installed(packages, tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    with tarfile.open(newest("*.tar.gz")) as archive:
        archive.extractall(folder, filter="data")
    return next(folder.iterdir()).rename(folder / "moved elsewhere")


@pytest.fixture(scope="module")
def git_url(tmp_path_factory):
    """A repository of the working tree as it is now, committed or not."""
    folder = tmp_path_factory.mktemp("repository")
    for file in lint.project_files():
        (folder / file.relative_to(ROOT)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, folder / file.relative_to(ROOT))
    run("git", "init", "-b", "main", cwd=folder)
    run("git", "add", "-A", cwd=folder)
    run("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-m", "All", cwd=folder)
    return f"file://localhost{folder}"  # pip wants a host


def run_cmake_consumer(folder, *settings):
    shutil.copy(ROOT / "tests/package/consumer/CMakeLists.txt", folder)
    shutil.copy(ROOT / "examples/queued_runs.cpp", folder)
    run(deps.cmake_tool("cmake"), "-S", folder, "-B", folder / "build", "-GNinja", *settings)
    run(deps.cmake_tool("cmake"), "--build", folder / "build", "-j", str(package.build.default_jobs()))
    assert "1000 of 1000 frames right" in run(folder / "build/app", MODEL)


def check_driver_is_enough(command):
    report = json.loads(run(command, "doctor", "--json", env=DRIVER_ALONE))
    assert report["ready"] == {"cpu": False, "cuda": True, "engine": True, "onnxruntime_cuda": False}
    assert report["features"]["architectures"] == ARCHITECTURES
    ran = json.loads(run(command, "bench", MODEL, "--device", "cuda", "--seconds", "0", "--json", env=DRIVER_ALONE))
    assert ran["path"] == "replay"


@pytest.mark.parametrize("pattern", ["*.tar.gz", "*.zip", "*.whl", "*.nupkg"])
def test_size_with_every_architecture(packages, pattern):
    assert newest(pattern).stat().st_size <= MOST_BYTES


def test_the_archive_needs_only_the_driver(installed):
    check_driver_is_enough(installed / "bin/indwell")


def test_the_wheel_needs_only_the_driver(packages, tmp_path):
    run(sys.executable, "-m", "venv", tmp_path)
    run(tmp_path / "bin/pip", "install", "--no-compile", newest("*.whl"))
    check_driver_is_enough(tmp_path / "bin/indwell")


@pytest.mark.parametrize(
    ("pattern", "member"), [("*.zip", "bin/indwell.dll"), ("*.nupkg", "win-x64/native/indwell.dll")]
)
def test_the_windows_library_links_only_the_system(packages, pattern, member, tmp_path):
    with zipfile.ZipFile(newest(pattern)) as archive:
        library = archive.extract(next(name for name in archive.namelist() if name.endswith(member)), tmp_path)
    headers = run("x86_64-w64-mingw32-objdump", "-p", library).lower()
    linked = {line.split()[-1] for line in headers.splitlines() if "dll name:" in line}
    assert "kernel32.dll" in linked
    assert linked <= {"kernel32.dll", "advapi32.dll", "msvcrt.dll"}


def test_abi_matches_the_record(installed):
    run(sys.executable, TOOLS / "abi.py", "check", next(installed.glob("lib*/libindwell.so")))


def test_installed_files_do_not_name_the_checkout(installed):
    files = [file for file in installed.rglob("*") if file.is_file()]
    assert "libindwell.so.0" in [file.name for file in files]
    assert not [file for file in files if bytes(ROOT) in file.read_bytes()]


def test_installed_command(installed):
    assert "x  float32 [4]" in run(installed / "bin/indwell", "inspect", MODEL)


def test_c_through_pkg_config(installed, tmp_path):
    libraries = next(installed.glob("lib*"))
    flags = run("pkg-config", "--cflags", "--libs", "indwell", env={"PKG_CONFIG_PATH": f"{libraries}/pkgconfig"})
    source = ROOT / "tests/package/consumer/app.c"
    run("cc", "-std=c99", source, *shlex.split(flags), f"-Wl,-rpath,{libraries}", "-o", tmp_path / "app")
    assert run(tmp_path / "app", MODEL) == "y = 2 3 4 5\n"
    assert "pip install" in run(tmp_path / "app", MODEL, env={"INDWELL_ONNXRUNTIME": str(tmp_path)}, status=1)


def test_cpp_through_find_package(installed, tmp_path):
    run_cmake_consumer(tmp_path, f"-DCMAKE_PREFIX_PATH={installed}")


def test_cpp_from_git(git_url, tmp_path):
    run_cmake_consumer(tmp_path, f"-DFROM_GIT={git_url}", "-DINDWELL_CUDA_ARCHS=")


def test_csharp(packages, tmp_path):
    dotnet = DEPS / "dotnet/lib/dotnet/dotnet"
    for program, argument, said in [("Example", MODEL, "y = 2 3 4 5"), ("Tests", MODELS, "passed")]:
        package.csharp_program(program, tmp_path / program)
        assert said in run(dotnet, tmp_path / program / f"{program}.dll", argument)
    assert "passed" in run(dotnet, tmp_path / "Tests/Tests.dll", "--imports", env=DRIVER_ALONE)


def test_python_from_git(git_url, tmp_path):
    """pip builds the wheel as it would for a user, and the package finds the onnxruntime installed beside it."""
    run(sys.executable, "-m", "venv", tmp_path)
    wanted = [f"indwell[cpu] @ git+{git_url}", f"onnxruntime=={deps.ONNXRUNTIME}"]
    env = {"CC": "cc", "CXX": "c++"}  # as build/ names them, so that ccache has the objects
    run(
        tmp_path / "bin/pip",
        "install",
        "--no-compile",
        "--config-settings=cmake.define.INDWELL_CUDA_ARCHS=",
        *wanted,
        env=env,
    )
    assert "y = [2. 3. 4. 5.]" in run(tmp_path / "bin/python", ROOT / "examples/python/numpy_arrays.py", MODEL, env={})
    assert f"{tmp_path}/lib" in run(tmp_path / "bin/indwell", "doctor", env={})
    assert list(tmp_path.glob("lib/*/site-packages/indwell/py.typed"))
