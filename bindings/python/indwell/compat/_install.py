"""Standing in for the module `onnxruntime`."""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from indwell._libraries import _package_folders, use_installed_packages
from indwell.compat import _errors
from indwell.compat._value import OrtValueVector

_NAME = "onnxruntime"
# The modules in which the real package defines its classes. Programs import from them, the exceptions above all.
_INNER_MODULES = ("_pybind_state", "onnxruntime_pybind11_state", "onnxruntime_inference_collection")


def _register(name: str, contents: dict[str, Any], folders: list[str] | None = None) -> ModuleType:
    module = sys.modules[name] = ModuleType(name)
    vars(module).update(contents)
    module.__spec__ = ModuleSpec(name, None, origin="indwell.compat", is_package=folders is not None)
    if folders is not None:
        module.__path__ = module.__spec__.submodule_search_locations = folders
    if parent := name.rpartition(".")[0]:
        setattr(sys.modules[parent], name.rpartition(".")[2], module)
    return module


def install() -> None:
    """Make `import onnxruntime` give indwell, in this process. Call it before anything imports onnxruntime."""
    compat = sys.modules[__package__]
    if present := sys.modules.get(_NAME):
        if getattr(present, "InferenceSession", None) is compat.InferenceSession:
            return
        raise RuntimeError(
            "onnxruntime is already imported, so indwell cannot stand in for it. "
            "Call indwell.compat.install() sooner, or start the program with `python -m indwell.compat`"
        )
    use_installed_packages()
    # With the real package's folder as our own, its tools (quantization, transformers) import, and run on indwell.
    folders = _package_folders(_NAME)
    public = {name: getattr(compat, name) for name in compat.__all__}
    version = {"__version__": compat.__version__}
    top = _register(_NAME, public | version, [str(folder) for folder in folders])
    top.__file__ = str(folders[0] / "__init__.py") if folders else compat.__file__
    _register(f"{_NAME}.capi", {}, [str(folder / "capi") for folder in folders])
    exceptions = {
        name: kind for name, kind in vars(_errors).items() if getattr(kind, "__module__", "") == _errors.__name__
    }
    for name in _INNER_MODULES:
        _register(f"{_NAME}.capi.{name}", public | exceptions | {"OrtValueVector": OrtValueVector})
