"""The options of a session and of a run."""

import copy
import dataclasses
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

from numpy.typing import NDArray

from indwell.compat import _absent
from indwell.compat._enums import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    OrtExecutionProviderDevicePolicy,
)
from indwell.compat._errors import InvalidArgument
from indwell.compat._places import OrtEpDevice
from indwell.compat._providers import CPU, Requests, read_requests
from indwell.compat._value import OrtValue


def _entry(entries: Mapping[str, str], key: str) -> str:
    if key not in entries:
        raise RuntimeError(f"no configuration entry has the key {key!r}")
    return entries[key]


def _add_entry(entries: dict[str, str], key: str, value: str) -> None:
    if not isinstance(key, str) or not isinstance(value, str):
        raise TypeError(f"a configuration entry is two strings, not {key!r} and {value!r}")
    entries[key] = value


@dataclass(slots=True)
class SessionOptions:
    """docs/compat.md says which of these have no effect."""

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    log_severity_level: int = -1
    config: dict[str, str] = field(default_factory=dict)
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    log_verbosity_level: int = 0
    logid: str = ""
    optimized_model_filepath: str = ""
    profile_file_prefix: str = "onnxruntime_profile_"
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True

    _sizes_by_name: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _sizes_by_denotation: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _weights: dict[str, NDArray[Any]] = field(default_factory=dict, init=False, repr=False)
    _weight_files: dict[str, memoryview] = field(default_factory=dict, init=False, repr=False)
    _operator_libraries: list[str] = field(default_factory=list, init=False, repr=False)
    _providers: Requests = field(default_factory=dict, init=False, repr=False)
    _cancelled: bool = field(default=False, init=False, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        _add_entry(self.config, key, value)

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self.config, key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._sizes_by_name[name] = int(size)

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        self._sizes_by_denotation[denotation.lower()] = int(size)

    def add_initializer(self, name: str, value: OrtValue) -> None:
        if not isinstance(value, OrtValue):
            raise TypeError(f"the initializer '{name}' must be an OrtValue, not {type(value).__name__}")
        self._weights[name] = value.numpy()

    def add_external_initializers(self, names: Sequence[str], values: Sequence[OrtValue]) -> None:
        for name, value in zip(names, values, strict=True):
            self.add_initializer(name, value)

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[Any], lengths: Sequence[int]
    ) -> None:
        for name, buffer, length in zip(names, buffers, lengths, strict=True):
            self._weight_files[os.path.normpath(name)] = memoryview(buffer).cast("B")[:length]

    def register_custom_ops_library(self, path: str | os.PathLike[str]) -> None:
        self._operator_libraries.append(os.fspath(path))

    def add_provider(self, name: str, options: Mapping[str, str]) -> None:
        self._providers |= read_requests([(name, options)], None)

    def add_provider_for_devices(self, devices: Sequence[OrtEpDevice], options: Mapping[str, str]) -> None:
        if len(devices) != 1:
            raise InvalidArgument(f"a session runs on one device, and {len(devices)} were given")
        self.add_provider(devices[0].ep_name, {**devices[0].ep_options, **options})

    def has_providers(self) -> bool:
        return bool(self._providers)

    def set_provider_selection_policy(self, policy: OrtExecutionProviderDevicePolicy) -> None:
        """With no provider named, a session takes a GPU if there is one."""
        if policy in (OrtExecutionProviderDevicePolicy.PREFER_GPU, OrtExecutionProviderDevicePolicy.MAX_PERFORMANCE):
            self._providers.clear()
        else:
            self._providers = {CPU: {}}

    def set_provider_selection_policy_delegate(self, delegate: object) -> NoReturn:
        _absent.refuse("set_provider_selection_policy_delegate", "Use add_provider_for_devices")

    def set_load_cancellation_flag(self, cancelled: bool) -> None:
        self._cancelled = cancelled


def snapshot(given: object) -> SessionOptions:
    """A copy that later changes leave alone. The real onnxruntime's options will do, for their attributes."""
    options = SessionOptions()
    if given is not None and not hasattr(given, "graph_optimization_level"):
        raise TypeError(f"the second argument must be SessionOptions, not {type(given).__name__}")
    for each in dataclasses.fields(options):
        if hasattr(given, each.name):
            setattr(options, each.name, copy.copy(getattr(given, each.name)))
    return options


@dataclass(slots=True)
class RunOptions:
    #: Runs that start while this is set fail. One that has started goes on to its end.
    terminate: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False
    _config: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def add_run_config_entry(self, key: str, value: str) -> None:
        _add_entry(self._config, key, value)

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._config, key)

    def add_active_adapter(self, adapter: object) -> NoReturn:
        _absent.refuse("add_active_adapter", _absent.MERGED_WEIGHTS)
