"""What a bundle needs to test the Python and C# packages on a GPU host."""

import json
import re
import shlex
import shutil
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from devtool import build, deps, package
from devtool.shell import BUILD, DEPS, ROOT, VENV_BIN, run

MODULE_OBJECT = re.compile(r"CMakeFiles/(_core|nanobind-static)\.dir/")
PYTHON_HEADERS = re.compile(r".*/include/python3\.\d+")


def packed(name: str, pin: str, folder: Path, *members: str) -> Path:
    """A cached archive, which tools/gpu_host.py unpacks beside the build."""
    archive = f"{name}.extra.tar.xz"
    command = ["tar", "-I", "xz -T0 -6", "-C", str(folder)]
    return (
        deps.once(f"{name}-pack", [pin, *members], lambda into: run(*command, "-cf", into / archive, *members))
        / archive
    )


def compile_module(version: str, target: Path, jobs: int | None) -> None:
    """The binding again, as the build compiles it but with another Python's headers, over the same library."""
    python = deps.once(f"python-{version}", [version], lambda into: deps.conda(into, f"python {version}.*"))
    objects = BUILD / f"python{version}-objects"
    objects.mkdir(exist_ok=True)

    def compile_one(entry: dict[str, str]) -> Path:
        made = objects / f"{Path(entry['file']).name}.o"
        words = [
            f"{python}/include/python{version}" if PYTHON_HEADERS.fullmatch(word) else word
            for word in shlex.split(entry["command"])
        ]
        words[words.index("-o") + 1] = str(made)
        run("ccache", *words, cwd=Path(entry["directory"]))
        return made

    entries = json.loads((BUILD / "compile_commands.json").read_text())
    with ThreadPoolExecutor(jobs or build.default_jobs()) as pool:
        made = list(pool.map(compile_one, [entry for entry in entries if MODULE_OBJECT.search(entry["command"])]))
    linking = ["-shared", "-Wl,-s,--gc-sections,-rpath,$ORIGIN/../../lib", f"-L{BUILD / 'lib'}", "-lindwell"]
    run("c++", *made, *linking, "-o", target / f"_core.cpython-{version.replace('.', '')}-x86_64-linux-gnu.so")


def stage_python(folder: Path, version: str, jobs: int | None) -> None:
    """The package, for the host's Python."""
    target = folder / "python" / "indwell"
    shutil.copytree(ROOT / "bindings/python/indwell", target, ignore=shutil.ignore_patterns("__pycache__"))
    compile_module(version, target, jobs)


def stage_python_tests(folder: Path) -> Path:
    """With the conformance data, which newer onnx packages leave out."""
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
