"""Each package is built, then used from a folder outside the checkout. `./dev test-packages` runs these."""

import os
import shlex
import shutil
import sys
import tarfile
import zipfile

import pytest
from packaged import DRIVER, MODEL, MODELS, newest, run

from devtool import deps, lint, package
from devtool.shell import DEPS, ROOT, TOOLS

MOST_BYTES = 60_000_000


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    with tarfile.open(newest("archive")) as archive:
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


@pytest.mark.skipif("INDWELL_CUDA_ARCHS" in os.environ, reason="built with only some architectures")
@pytest.mark.parametrize("kind", package.PACKAGES)
def test_size_with_every_architecture(kind):
    assert newest(kind).stat().st_size <= MOST_BYTES


@pytest.mark.parametrize("kind", ["windows", "windows-wheel", "nuget"])
def test_windows_binaries_link_only_the_system(kind, tmp_path):
    with zipfile.ZipFile(newest(kind)) as archive:
        names = [name for name in archive.namelist() if name.endswith((".dll", ".exe", ".pyd"))]
        binaries = [archive.extract(name, tmp_path) for name in names if not name.startswith("lib/net")]
    headers = run("x86_64-w64-mingw32-objdump", "-p", *binaries).lower()
    linked = {line.split()[-1] for line in headers.splitlines() if "dll name:" in line}
    assert "kernel32.dll" in linked
    python = "python{}{}.dll".format(*sys.version_info)
    assert linked <= {"kernel32.dll", "advapi32.dll", "msvcrt.dll", "shell32.dll", "indwell.dll", python}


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


def test_csharp(tmp_path):
    newest("nuget")
    dotnet = DEPS / "dotnet/lib/dotnet/dotnet"
    for program, argument, said in [("Example", MODEL, "y = 2 3 4 5"), ("Tests", MODELS, "passed")]:
        package.csharp_program(program, tmp_path / program)
        assert said in run(dotnet, tmp_path / program / f"{program}.dll", argument)
    assert "passed" in run(dotnet, tmp_path / "Tests/Tests.dll", "--imports", env={"INDWELL_CUDA_DRIVER": str(DRIVER)})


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
