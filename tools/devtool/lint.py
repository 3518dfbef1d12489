"""Formatting and static checks."""

import json
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from devtool import build, deps
from devtool.shell import BUILD, ROOT, VENV_BIN, DevError, run

NATIVE_SUFFIXES = {".c", ".cpp", ".h", ".hpp", ".cu", ".cuh"}
# From version 22 it skips system headers, which saves a third of its time or more. Few distributions have that yet.
CLANG_TIDY = ["clang-tools ==22.1.0", "clang-22 ==22.1.0"]


def project_files() -> list[Path]:
    names = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", capture=True).split("\0")
    return [ROOT / name for name in names if (ROOT / name).is_file()]


def tidy(files: Sequence[Path], jobs: int) -> None:
    program = deps.once("clang-tidy", CLANG_TIDY, lambda folder: deps.conda(folder, *CLANG_TIDY)) / "bin" / "clang-tidy"
    build.configure()
    run("ninja", "-C", BUILD, "build.ninja", capture=True)  # picks up new files
    compiled = {Path(entry["file"]) for entry in json.loads((BUILD / "compile_commands.json").read_text())}

    def passes(file: Path) -> bool:
        quiet = ["--quiet", "--extra-arg=-Wno-unknown-warning-option"]
        done = subprocess.run([program, "-p", BUILD, *quiet, file], capture_output=True, text=True, check=False)
        if done.returncode != 0:
            print(done.stdout or done.stderr, file=sys.stderr, flush=True)
        return done.returncode == 0

    with ThreadPoolExecutor(jobs) as pool:
        failures = list(pool.map(passes, [file for file in files if file in compiled])).count(False)
    if failures:
        raise DevError(f"clang-tidy found faults in {failures} files")


def lint(paths: Sequence[Path] = (), *, fix: bool = False, quick: bool = False, jobs: int | None = None) -> None:
    """Check these files and folders, or the whole project."""
    deps.install_packages({"clang-format-19": "clang-format-19"})
    deps.venv()
    chosen = [path.resolve() for path in paths] or [ROOT]
    files = [file for file in project_files() if any(file.is_relative_to(path) for path in chosen)]
    if not files:
        raise DevError("none of these paths is a file of the project")
    native = [file for file in files if file.suffix in NATIVE_SUFFIXES]
    python = [file for file in files if file.suffix in {".py", ".pyi"} or file == ROOT / "dev"]
    if native:
        run("clang-format-19", *(["-i"] if fix else ["--dry-run", "-Werror"]), *native)
    if python:
        run(VENV_BIN / "ruff", "format", "-q", *([] if fix else ["--diff"]), *python)
        run(VENV_BIN / "ruff", "check", "-q", *(["--fix"] if fix else []), *python)
    if quick:
        return
    if typed := [file for file in python if "tests" not in file.relative_to(ROOT).parts]:
        run(VENV_BIN / "mypy", *typed)
    if native:
        tidy(native, jobs or build.default_jobs())
