"""Cross-building for Windows with MinGW-w64, and testing under Wine."""

import shlex
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from devtool import build, deps
from devtool.shell import DEPS, ROOT, run

FOLDER = ROOT / "build-windows"
TOOLCHAIN = ROOT / "cmake" / "mingw.cmake"
COMPILER = "x86_64-w64-mingw32-g++-posix"
STRIP = "x86_64-w64-mingw32-strip"
COMPILER_PACKAGE = {"g++-mingw-w64-x86-64-posix": COMPILER}
PACKAGES = {
    **COMPILER_PACKAGE,
    "wine": "wine",
    "wine64": "/usr/lib/wine/wine64",
    "googletest": "/usr/src/googletest/CMakeLists.txt",
}
FLAGS = ["-O2", "-DNDEBUG"]
# Without this, ccache passes over whatever uses a precompiled header.
CCACHE = {"CCACHE_SLOPPINESS": "pch_defines,time_macros"}
PYTHON_VERSION = "{}.{}".format(*sys.version_info)
PIP_PLATFORM = ["--platform", "win_amd64", "--only-binary=:all:"]
WINE = {
    "WINEPREFIX": str(DEPS / "wine"),
    "WINEDEBUG": "-all",
    "WINEDLLOVERRIDES": "mscoree=;mshtml=",  # or Wine offers to download them
    "LC_ALL": "C.UTF-8",
}


def configure(source: Path, folder: Path, *options: str) -> None:
    cmake = deps.cmake_tool("cmake")
    run(cmake, "-S", source, "-B", folder, "-GNinja", "--toolchain", TOOLCHAIN, "--log-level=WARNING", *options)


def googletest(jobs: int) -> Path:
    def fill(folder: Path) -> None:
        with tempfile.TemporaryDirectory() as work:
            configure(Path("/usr/src/googletest"), Path(work), f"-DCMAKE_INSTALL_PREFIX={folder}")
            run("ninja", "-C", work, "-j", str(jobs), "install", capture=True)

    return deps.once("googletest-windows", [run(COMPILER, "--version", capture=True)], fill)


def precompiled_header() -> Path:
    source = ROOT / "cmake" / "standard_headers.hpp"

    def fill(folder: Path) -> None:
        header = shutil.copy(source, folder)
        run(COMPILER, "-std=c++20", "-DNOMINMAX", "-pedantic-errors", *FLAGS, "-x", "c++-header", header)

    pins = [run(COMPILER, "--version", capture=True), source.read_text(), *FLAGS]
    return deps.once("windows-headers", pins, fill) / source.name


def release_flags() -> str:
    """The tests, the archive and the wheel compile alike, so each reuses the others' objects."""
    deps.setup()
    deps.install_packages(COMPILER_PACKAGE)
    return shlex.join([*FLAGS, "-fpch-preprocess", "-include", str(precompiled_header())])


def conda(name: str, spec: str) -> Path:
    return deps.once(f"{name}-windows", [spec], lambda folder: deps.conda(folder, spec, platform="win-64"))


def python() -> Path:
    """Windows's build of the Python that runs this."""
    return conda("python", f"python {PYTHON_VERSION}.*")


def onnxruntime() -> Path:
    pin = f"onnxruntime=={deps.ONNXRUNTIME}"

    def fill(folder: Path) -> None:
        with tempfile.TemporaryDirectory() as work:
            deps.pip("download", "--no-deps", *PIP_PLATFORM, "-d", work, pin)
            with zipfile.ZipFile(next(Path(work).glob("*.whl"))) as wheel:
                for member in wheel.namelist():
                    if member.endswith(".dll"):
                        (folder / Path(member).name).write_bytes(wheel.read(member))

    return deps.once("onnxruntime-windows", [pin], fill)


def cross_build(targets: Sequence[str] = (), jobs: int | None = None, *, tests: bool) -> Path:
    """For tests, with this machine's architectures. Without, with those of a release."""
    jobs = jobs or build.default_jobs()
    options = [f"-DCMAKE_CXX_FLAGS_RELEASE={release_flags()}", f"-DINDWELL_BUILD_TESTS={tests}"]
    if tests:
        deps.install_packages(PACKAGES)
        options += [f"-DGTest_DIR={googletest(jobs) / 'lib/cmake/GTest'}"]
        options += [f"-D{name}={value}" for name, value in build.own_architectures().items()]
    configure(ROOT, FOLDER, build.FORGET_ARCHITECTURES, *options)
    run("ninja", "-C", FOLDER, "-k0", "-j", str(jobs), *targets, env=CCACHE)
    return FOLDER


@contextmanager
def wine_server() -> Iterator[None]:
    """Started by a test, Wine's services would hold that test's output open."""
    deps.install_packages(PACKAGES)
    (DEPS / "wine").mkdir(exist_ok=True)
    boot = ["env", *(f"{name}={value}" for name, value in WINE.items()), "sh", "-c", "wineserver -p; wineboot"]
    try:
        subprocess.run(boot, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=False)
        yield
    finally:
        run("sh", "-c", "wineserver -k || true", env=WINE)  # this prefix's server alone


def test(jobs: int | None = None, only: str = "") -> None:
    folder = cross_build(jobs=jobs, tests=True)
    shutil.copytree(onnxruntime(), folder / "bin" / "indwell-runtime", dirs_exist_ok=True)
    options = ["--output-on-failure", "--no-tests=error", "--timeout", "600", *(["-R", only] if only else [])]
    with wine_server():
        run(deps.cmake_tool("ctest"), "--test-dir", folder, *options, "-j", str(jobs or build.default_jobs()), env=WINE)
