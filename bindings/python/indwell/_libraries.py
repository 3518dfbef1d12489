"""Finds ONNX Runtime and NVIDIA's libraries among the installed packages, without importing them."""

import functools
import importlib.util
import json
import os
from pathlib import Path
from typing import Any

from indwell import _core


def _package_folders(name: str) -> list[Path]:
    try:
        spec = importlib.util.find_spec(name)
    except ValueError:  # the program put something else in sys.modules under this name
        return []
    return [Path(folder) for folder in (spec and spec.submodule_search_locations) or []]


def search_path() -> str:
    """The folders that the environment names, then those of installed packages."""
    folders = [folder / "capi" for folder in _package_folders("onnxruntime")]
    folders += _package_folders("nvidia")
    return os.pathsep.join(filter(None, [os.environ.get("INDWELL_LIBRARY_PATH"), *map(str, folders)]))


@functools.cache
def use_installed_packages() -> None:
    _core.configure("", search_path())


def configure(onnxruntime: str | os.PathLike[str] = "", libraries: str | os.PathLike[str] = "") -> None:
    """Use this ONNX Runtime, and look first in this folder for NVIDIA's libraries. Call it before anything else."""
    use_installed_packages()
    _core.configure(os.fspath(onnxruntime), os.pathsep.join(filter(None, [os.fspath(libraries), search_path()])))


def diagnose() -> dict[str, Any]:
    """The libraries and GPUs found, and how to get what is missing."""
    use_installed_packages()
    return dict(json.loads(_core.diagnose()))
