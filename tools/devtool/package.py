"""Building the packages, and testing them from outside the checkout."""

import re
import shutil
import tempfile
from pathlib import Path

from devtool import build, deps
from devtool.shell import PYTHON, ROOT, TOOLS, run

DIST = ROOT / "dist"
DOTNET = "dotnet-sdk ==8.0.408"
DOTNET_OPTIONS = ["--configuration=Release", "--disable-build-servers", "--nologo", "--verbosity=quiet"]


def build_for_release() -> Path:
    """Apart from build/, whose kernels are only for this machine's GPU."""
    deps.setup()
    folder = ROOT / "build-package"
    settings = ["-DINDWELL_BUILD_TESTS=OFF", "-DINDWELL_BUILD_PYTHON=OFF"]
    run(deps.cmake_tool("cmake"), "--preset=release", "-B", folder, "--log-level=WARNING", *settings)
    run("ninja", "-C", folder, "-j", str(build.default_jobs()))
    return folder


def archive() -> None:
    tree = build_for_release()
    with tempfile.TemporaryDirectory() as work:
        run(deps.cmake_tool("cpack"), "--config", tree / "CPackConfig.cmake", "-B", work)
        shutil.copy(next(Path(work).glob("*.tar.gz")), DIST)


def wheel() -> None:
    deps.setup()
    deps.pip("wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", DIST, ROOT)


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


def nuget() -> None:
    tree = build_for_release()
    version = re.findall(r"project\(indwell VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[0]
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        run(PYTHON, TOOLS / "abi.py", "csharp", work / "Native.g.cs")
        run("strip", "-o", work / "libindwell.so", tree / "lib" / "libindwell.so")
        properties = f"-p:Version={version};Declarations={work}/Native.g.cs;NativeLibrary={work}/libindwell.so"
        project = ROOT / "bindings" / "csharp" / "Indwell"
        dotnet("pack", project, *DOTNET_OPTIONS, properties, "--artifacts-path", work, "-o", DIST, cache=work / "cache")


def csharp_program(name: str, output: Path) -> None:
    """Build one of bindings/csharp's programs away from the checkout, against the package in dist/."""
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        shutil.copytree(ROOT / "bindings" / "csharp", work / "source")
        source = f"-p:RestoreAdditionalProjectSources={DIST}"
        dotnet("build", work / "source" / name, *DOTNET_OPTIONS, source, "-o", output, cache=work / "cache")


PACKAGES = {"archive": archive, "wheel": wheel, "nuget": nuget}


def package(kinds: list[str]) -> None:
    DIST.mkdir(exist_ok=True)
    for kind in kinds or PACKAGES:
        PACKAGES[kind]()


def test_packages(only: str) -> None:
    build.build(["indwell-test-models", "indwell-recording-driver"])
    options = ["-q", "-p", "no:cacheprovider", "--durations=5", "-k", only]
    run(PYTHON, "-m", "pytest", *options, ROOT / "tests" / "package", env={"PYTHONPATH": str(TOOLS)})
