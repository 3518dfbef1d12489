"""Building the packages, and testing them from outside the checkout."""

import os
import re
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from devtool import build, deps, windows
from devtool.shell import PYTHON, ROOT, TOOLS, run

DIST = ROOT / "dist"
DOTNET = "dotnet-sdk ==8.0.408"
DOTNET_OPTIONS = ["--configuration=Release", "--disable-build-servers", "--nologo", "--verbosity=quiet"]


def build_for_release() -> Path:
    """Apart from build/, whose kernels are only for this machine's GPU."""
    deps.setup()
    folder = ROOT / "build-package"
    settings = ["-DINDWELL_BUILD_TESTS=OFF", "-DINDWELL_BUILD_PYTHON=OFF", build.FORGET_ARCHITECTURES]
    run(deps.cmake_tool("cmake"), "--preset=release", "-B", folder, "--log-level=WARNING", *settings)
    run("ninja", "-C", folder, "-j", str(build.default_jobs()))
    return folder


def build_for_windows() -> Path:
    return windows.cross_build(tests=False)


def pack(tree: Path, pattern: str) -> None:
    with tempfile.TemporaryDirectory() as work:
        run(deps.cmake_tool("cpack"), "--config", tree / "CPackConfig.cmake", "-B", work)
        shutil.copy(next(Path(work).glob(pattern)), DIST)


def archive() -> None:
    pack(build_for_release(), "*.tar.gz")


def windows_archive() -> None:
    pack(build_for_windows(), "*.zip")


def wheel(*settings: str, env: dict[str, str] | None = None) -> None:
    deps.setup()
    options = [f"--config-settings={each}" for each in [f"cmake.args={build.FORGET_ARCHITECTURES}", *settings]]
    # Named as the other trees name them, so that ccache has the objects.
    env = {"CC": os.environ.get("CC", "cc"), "CXX": os.environ.get("CXX", "c++"), **(env or {})}
    run(PYTHON, "-m", "pip", "wheel", "-q", "--no-deps", "--no-build-isolation", *options, "-w", DIST, ROOT, env=env)


def windows_wheel() -> None:
    python, tag = windows.python(), windows.PYTHON_VERSION.replace(".", "")
    suffix = f".cp{tag}-win_amd64.pyd"
    variables = {
        "CMAKE_TOOLCHAIN_FILE": windows.TOOLCHAIN,
        "CMAKE_CXX_FLAGS_RELEASE": windows.release_flags(),
        "Python_INCLUDE_DIR": python / "include",
        "Python_LIBRARY": python / "libs" / f"python{tag}.lib",
        "NB_SUFFIX": suffix,
    }
    settings = [f"cmake.define.{name}={value}" for name, value in variables.items()]
    target = {"_PYTHON_HOST_PLATFORM": "win-amd64", "SETUPTOOLS_EXT_SUFFIX": suffix}
    wheel("build-dir=build-wheel-windows", *settings, env={**target, **windows.CCACHE})


def dotnet(*arguments: str | Path, cache: Path) -> None:
    folder = deps.once("dotnet", [DOTNET], lambda folder: deps.conda(folder, DOTNET))
    settings = [
        "CLI_TELEMETRY_OPTOUT",
        "SYSTEM_GLOBALIZATION_INVARIANT",
        "CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE",
        "NOLOGO",
    ]
    env = {f"DOTNET_{name}": "true" for name in settings} | {"DOTNET_GENERATE_ASPNET_CERTIFICATE": "false"}
    env |= {"NUGET_PACKAGES": str(cache), "LD_LIBRARY_PATH": str(folder / "lib")}  # the SDK needs conda's OpenSSL
    run(folder / "lib" / "dotnet" / "dotnet", *arguments, env=env)


def nuget(*, with_windows: bool = False) -> None:
    tree = build_for_release()
    version = re.findall(r"project\(indwell VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[0]
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        run(PYTHON, TOOLS / "abi.py", "csharp", work / "Native.g.cs")
        run("strip", "-o", work / "libindwell.so", tree / "lib" / "libindwell.so")
        properties = f"-p:Version={version};Declarations={work}/Native.g.cs;NativeLibrary={work}/libindwell.so"
        if with_windows:
            # To Windows, indwell.dll and the managed Indwell.dll are one file.
            run(windows.STRIP, "-o", work / "libindwell.dll", build_for_windows() / "bin" / "indwell.dll")
            properties += f";WindowsLibrary={work}/libindwell.dll"
        project = ROOT / "bindings" / "csharp" / "Indwell"
        dotnet("pack", project, *DOTNET_OPTIONS, properties, "--artifacts-path", work, "-o", DIST, cache=work / "cache")


def csharp_program(name: str, output: Path, runtime: str = "") -> None:
    """Publish one of bindings/csharp's programs away from the checkout, against the package in dist/."""
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        shutil.copytree(ROOT / "bindings" / "csharp", work / "source")
        options = [f"-p:RestoreAdditionalProjectSources={DIST}", *([f"--runtime={runtime}"] if runtime else [])]
        dotnet("publish", work / "source" / name, *DOTNET_OPTIONS, *options, "-o", output, cache=work / "cache")


PACKAGES: dict[str, Callable[[], None]] = {
    "archive": archive,
    "windows": windows_archive,
    "wheel": wheel,
    "windows-wheel": windows_wheel,
    "nuget": nuget,
}


def package(kinds: list[str]) -> None:
    DIST.mkdir(exist_ok=True)
    kinds = kinds or list(PACKAGES)
    for kind in kinds:
        if kind == "nuget":
            nuget(with_windows="windows" in kinds)
        else:
            PACKAGES[kind]()


def test_packages(only: str = "") -> None:
    build.build(["indwell-test-models", "indwell-recording-driver"])
    options = ["-q", "-p", "no:cacheprovider", "--durations=5", "-k", only]
    run(PYTHON, "-m", "pytest", *options, ROOT / "tests" / "package", env={"PYTHONPATH": str(TOOLS)})
