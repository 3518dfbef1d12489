"""Paths of the checkout, and running other programs."""

import os
import shlex
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / "tools"
DEPS = ROOT / ".deps"
VENV_BIN = DEPS / "venv" / "bin"
PYTHON = VENV_BIN / "python"
BUILD = ROOT / "build"


class DevError(Exception):
    """A failure that needs no traceback."""


def say(message: str) -> None:
    print(f"==> {message}", file=sys.stderr, flush=True)


def run(*command: str | Path, env: Mapping[str, str] | None = None, cwd: Path = ROOT, capture: bool = False) -> str:
    """Run a program to its end. Returns what it printed if `capture` is set."""
    words = [str(word) for word in command]
    try:
        done = subprocess.run(
            words,
            cwd=cwd,
            env={**os.environ, **(env or {})},
            stdout=subprocess.PIPE if capture else None,
            text=True,
            check=False,
        )
    except FileNotFoundError:
        raise DevError(f"{words[0]} is not installed") from None
    if done.returncode != 0:
        raise DevError(f"{done.stdout or ''}status {done.returncode} from: {shlex.join(words)[:300]}")
    return done.stdout or ""
