"""Running other people's released packages on indwell.compat."""

import sys
from pathlib import Path

from devtool import build, deps
from devtool.shell import ROOT, run

TESTS = ROOT / "tests" / "compat" / "packages"


def environment() -> Path:
    """The Python of an environment of their own, since they pin other versions than the build does."""
    requirements = TESTS / "requirements.txt"

    def fill(folder: Path) -> None:
        run(sys.executable, "-m", "venv", folder)
        deps.pip("--python", folder / "bin" / "python", "install", "--no-compile", "--no-deps", "-r", requirements)

    return deps.once("compat-venv", [requirements.read_text()], fill) / "bin" / "python"


def test(only: str) -> None:
    tree = build.build(["_core", "indwell-test-models"])
    python = environment()
    env = {"INDWELL_BUILD": str(tree), "PYTHONPATH": str(tree / "python")}
    maker = TESTS / "models.py"
    models = deps.once("compat-models", [maker.read_text()], lambda folder: run(python, maker, folder, env=env))
    options = ["-q", "-p", "no:cacheprovider", "--durations=10", "-k", only]
    run(python, "-m", "pytest", *options, TESTS, env={**env, "INDWELL_COMPAT_MODELS": str(models)})
