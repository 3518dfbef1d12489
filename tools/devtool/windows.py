"""Cross-building for Windows with MinGW-w64, and testing under Wine."""

import shlex
import shutil
import subprocess
import tempfile
import zipfile
from collections.abc import Sequence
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


def precompiled_header(flags: Sequence[str]) -> Path:
    source = ROOT / "cmake" / "standard_headers.hpp"

    def fill(folder: Path) -> None:
        header = shutil.copy(source, folder)
        run(COMPILER, "-std=c++20", "-DNOMINMAX", *flags, "-x", "c++-header", header)

    pins = [run(COMPILER, "--version", capture=True), source.read_text(), *flags]
    return deps.once("windows-headers", pins, fill) / source.name


def onnxruntime() -> Path:
    pin = f"onnxruntime=={deps.ONNXRUNTIME}"

    def fill(folder: Path) -> None:
        with tempfile.TemporaryDirectory() as work:
            platform = ["--platform", "win_amd64", "--python-version", "3.12", "--only-binary=:all:"]
            deps.pip("download", "--no-deps", *platform, "-d", work, pin)
            with zipfile.ZipFile(next(Path(work).glob("*.whl"))) as wheel:
                for member in wheel.namelist():
                    if member.endswith(".dll"):
                        (folder / Path(member).name).write_bytes(wheel.read(member))

    return deps.once("onnxruntime-windows", [pin], fill)


def cross_build(targets: Sequence[str] = (), jobs: int | None = None, *, optimise: bool = True) -> Path:
    deps.setup()
    deps.install_packages(PACKAGES)
    jobs = jobs or build.default_jobs()
    flags = ["-O2" if optimise else "-O0", "-DNDEBUG"]
    configure(
        ROOT,
        FOLDER,
        "-DCMAKE_BUILD_TYPE=Release",
        f"-DCMAKE_CXX_FLAGS_RELEASE={shlex.join([*flags, '-include', str(precompiled_header(flags))])}",
        f"-DGTest_DIR={googletest(jobs) / 'lib/cmake/GTest'}",
    )
    run("ninja", "-C", FOLDER, "-k0", "-j", str(jobs), *targets)
    shutil.copytree(onnxruntime(), FOLDER / "bin" / "indwell-runtime", dirs_exist_ok=True)
    return FOLDER


def test(jobs: int | None = None, only: str = "") -> None:
    folder = cross_build(jobs=jobs, optimise=False)  # which takes half the time
    (DEPS / "wine").mkdir(exist_ok=True)
    options = ["--output-on-failure", "--no-tests=error", "--timeout", "600", *(["-R", only] if only else [])]
    try:
        # Started by a test, Wine's services would hold that test's output open.
        boot = ["env", *(f"{name}={value}" for name, value in WINE.items()), "sh", "-c", "wineserver -p; wineboot"]
        subprocess.run(boot, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=False)
        run(deps.cmake_tool("ctest"), "--test-dir", folder, *options, "-j", str(jobs or build.default_jobs()), env=WINE)
    finally:
        run("sh", "-c", "wineserver -k || true", env=WINE)  # this prefix's server alone
