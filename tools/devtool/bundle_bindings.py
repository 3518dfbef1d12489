"""What a bundle needs to test the Python and C# packages on a GPU host."""

import shutil
import sysconfig
from pathlib import Path

from devtool import build, deps, package
from devtool.shell import DEPS, PYTHON, ROOT, VENV_BIN, run


def packed(name: str, pin: str, folder: Path, *members: str) -> Path:
    """A cached archive, which tools/gpu_host.py unpacks beside the build."""
    archive = f"{name}.extra.tar.xz"
    command = ["tar", "-I", "xz -T0 -6", "-C", str(folder)]
    return (
        deps.once(f"{name}-pack", [pin, *members], lambda into: run(*command, "-cf", into / archive, *members))
        / archive
    )


def stage_python(folder: Path, version: str, jobs: int | None) -> Path:
    """The module for the host's Python, its tests, and the conformance data, which newer onnx packages leave out."""
    python = deps.once(f"python-{version}", [version], lambda into: deps.conda(into, f"python {version}.*"))
    nanobind = run(PYTHON, "-m", "nanobind", "--cmake_dir", capture=True).strip()
    tree = ROOT / f"build-python{version}"
    settings = [f"-DPython_EXECUTABLE={python}/bin/python", f"-Dnanobind_DIR={nanobind}", "-DINDWELL_BUILD_TESTS=OFF"]
    run(
        deps.cmake_tool("cmake"),
        "--preset=release",
        "-B",
        tree,
        "--log-level=WARNING",
        *settings,
        env=build.own_architectures(),
    )
    run("ninja", "-C", tree, "-j", str(jobs or build.default_jobs()), "_core")
    shutil.copytree(tree / "python", folder / "python")
    for part in ("tests/python", "examples/python"):
        shutil.copytree(ROOT / part, folder / part, ignore=shutil.ignore_patterns("__pycache__"))
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": VENV_BIN.parent}))
    return packed("onnx-tests", next(packages.glob("onnx-*")).name, packages / "onnx/backend/test", "data")


def stage_csharp(folder: Path) -> Path:
    """The example and the tests in csharp/, and the .NET runtime."""
    package.package(["nuget"])
    for program in ("Example", "Tests"):
        package.csharp_program(program, folder / "csharp")
    runtime = ["dotnet/dotnet", "dotnet/host", "dotnet/shared/Microsoft.NETCore.App"]
    unused = [f"--exclude=*{part}*" for part in ("Net.", "Xml", "Data", "Security", "VisualBasic", "mscord", "Json")]
    return packed("dotnet", package.DOTNET, DEPS / "dotnet" / "lib", *unused, *runtime)
