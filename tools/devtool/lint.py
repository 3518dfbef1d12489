"""Formatting and static checks."""

from collections.abc import Sequence
from pathlib import Path

from devtool import build, deps, video
from devtool.shell import ROOT, VENV_BIN, DevError, run
from devtool.tidy import tidy

NATIVE_SUFFIXES = {".c", ".cpp", ".h", ".hpp", ".cu", ".cuh"}


def project_files() -> list[Path]:
    names = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", capture=True).split("\0")
    return [ROOT / name for name in names if (ROOT / name).is_file()]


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
    if any(file.is_relative_to(ROOT / "examples/video") for file in native):
        video.configure()
    if native:
        tidy(native, jobs or build.default_jobs())
