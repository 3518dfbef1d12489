"""From onnxruntime's arguments to an `indwell.Session`."""

import functools
import os
import warnings
from collections.abc import Collection
from pathlib import Path
from typing import Any

from indwell._device import Device, shared_device
from indwell._errors import Error
from indwell._session import LogLevel, Optimization, Session
from indwell.compat import _edits, _errors
from indwell.compat._model import open_model
from indwell.compat._options import SessionOptions
from indwell.compat._process import defaults
from indwell.compat._providers import Placement
from indwell.compat._wire import Message

_OPTIMIZATIONS: dict[int, Optimization] = {0: "none", 1: "basic", 2: "extended"}
_LOG_LEVELS: dict[int | None, LogLevel] = {0: "verbose", 1: "info", 2: "warning", 3: "error", 4: "error"}
_WEIGHTS_FOLDER = "session.model_external_initializers_file_folder_path"
_SHARED_ALLOCATORS = "session.use_env_allocators"
_NO_CPU_NODES = "session.disable_cpu_ep_fallback"
_SAVED_FORMAT = "session.save_model_format"
# Acted on here, or settled by indwell itself.
_NOT_PASSED_ON = {
    _WEIGHTS_FOLDER,
    _SHARED_ALLOCATORS,
    _NO_CPU_NODES,
    _SAVED_FORMAT,
    "session.load_model_format",
    "session.record_ep_graph_assignment_info",
    "session.use_ort_model_bytes_directly",
    "session.use_ort_model_bytes_for_initializers",
}
_LARGEST_PROTOBUF = 2**31 - 1


class Loader:
    """A model with its options. It can be loaded again: on another device, or with some weights as inputs."""

    def __init__(self, source: str | bytes, options: SessionOptions, disabled_optimizers: Collection[str]) -> None:
        self.source = os.path.abspath(source) if isinstance(source, str) and source else source
        self._options = options
        self._seed = defaults.seed
        self._config = {key: value for key, value in options.config.items() if key not in _NOT_PASSED_ON}
        if disabled_optimizers:
            self._config["optimization.disable_specified_optimizers"] = ";".join(disabled_optimizers)
        self._folder = (
            os.path.dirname(self.source) if isinstance(self.source, str) else options.config.get(_WEIGHTS_FOLDER, "")
        )
        self.needs_gpu = options.config.get(_NO_CPU_NODES) == "1"

    def device(self, placement: Placement) -> Device:
        if placement.budget:
            return Device(placement.device, budget=placement.budget)
        device = shared_device(placement.device)
        if self._options.config.get(_SHARED_ALLOCATORS) == "1":
            return defaults.devices.get(device.name, device)
        return device

    def load(self, device: Device, placement: Placement, overridden: Collection[str] = ()) -> Session:
        if self._options._cancelled:
            raise _errors.ModelLoadCanceled("the options' load cancellation flag is set")
        edited = self._edited(overridden)
        keywords = self._keywords() | placement.options
        if edited or isinstance(self.source, bytes):
            keywords["base_folder"] = self._folder
        while True:
            try:
                return Session(bytes(edited.data) if edited else self.source, device, **keywords)
            except Error as error:
                if error.code != _errors.UNKNOWN_OPTION or not _drop_unknown_key(keywords, str(error)):
                    raise

    def save(self, path: str) -> None:
        """Write one file that holds the whole model, with the options' edits. indwell optimises it as it loads."""
        if self._options.config.get(_SAVED_FORMAT, "ORT" if path.endswith(".ort") else "ONNX") != "ONNX":
            raise _errors.NotImplemented("indwell cannot write the .ort format. Save an .onnx file")
        # Loading has checked where these paths lead.
        read = functools.cache(lambda location: memoryview(Path(self._folder, location).read_bytes()))
        model = _edits.embed_weights(self._edited(()) or self._open(), read)
        if len(model.data) > _LARGEST_PROTOBUF:
            raise _errors.NotImplemented("the model is too large for one file. Leave optimized_model_filepath empty")
        try:
            Path(path).write_bytes(model.data)
        except OSError as error:
            raise _errors.Fail(f"cannot write the model to {path}: {error.strerror}") from None

    def _keywords(self) -> dict[str, Any]:
        options = self._options
        intra, inter = options.intra_op_num_threads, options.inter_op_num_threads
        if not options.use_per_session_threads:
            intra, inter = defaults.intra_op_threads, defaults.inter_op_threads
        severity = options.log_severity_level if options.log_severity_level >= 0 else defaults.log_severity
        return {
            "intra_op_threads": max(intra, 0),  # programs say -1 for the default, too
            "inter_op_threads": max(inter, 0) if int(options.execution_mode) else 0,
            "optimization": _OPTIMIZATIONS.get(int(options.graph_optimization_level), "all"),
            "log_level": _LOG_LEVELS.get(severity),
            "refuse_cpu_nodes": self.needs_gpu,
            "config": self._config,
            "operator_libraries": options._operator_libraries,
        }

    def _open(self) -> Message:
        if model := open_model(self.source):
            return model
        Session(self.source, "cpu")  # says what is wrong with the file, if anything is
        raise _errors.NotImplemented("these options need the model as an .onnx file, and it is in the .ort format")

    def _edited(self, overridden: Collection[str]) -> Message | None:
        options = self._options
        resized = options._sizes_by_name or options._sizes_by_denotation
        if resized or options._weights or options._weight_files or overridden:
            model = self._open()
        elif self._seed is None or (unseeded := open_model(self.source)) is None:
            return None
        else:
            model = unseeded
        unedited = model.data
        if resized:
            model = _edits.fix_dimensions(model, options._sizes_by_name, options._sizes_by_denotation)
        if options._weights:
            model = _edits.replace_weights(model, options._weights)
        if options._weight_files:
            model = _edits.embed_weights(model, lambda location: options._weight_files.get(os.path.normpath(location)))
        if overridden:
            model = _edits.drop_weights(model, overridden)
        if self._seed is not None:
            model = _edits.seed_random_nodes(model, self._seed)
        return None if model.data == unedited else model


def _drop_unknown_key(keywords: dict[str, Any], message: str) -> bool:
    """onnxruntime takes any configuration key, and has provider options that indwell has no use for."""
    for entries in (keywords["config"], keywords.get("provider_options", {})):
        for key in entries:
            if f"option '{key}'" in message or f'"{key}"' in message:
                warnings.warn(f"indwell has no option {key!r}, and ignores it", stacklevel=5)
                del entries[key]
                return True
    return False
