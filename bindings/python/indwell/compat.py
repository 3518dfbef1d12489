"""The common part of onnxruntime's interface: `import indwell.compat as ort`."""

import enum
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

import numpy as np

from indwell._errors import Error
from indwell._libraries import diagnose
from indwell._session import Optimization, Port, Session

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
Provider = str | tuple[str, Mapping[str, Any]]
# ONNX's names, where NumPy's differ by more than an underscore.
_TYPE_NAMES = {"float32": "float", "float64": "double", "object": "string"}
_CONV_SEARCHES = {"HEURISTIC": "heuristic", "EXHAUSTIVE": "exhaustive", "DEFAULT": "fallback"}
_SWITCHES = {"use_tf32": "tf32", "prefer_nhwc": "nhwc", "cudnn_conv_use_max_workspace": "conv_max_workspace"}
# indwell does these jobs itself.
_IGNORED = {"enable_cuda_graph", "arena_extend_strategy", "do_copy_in_default_stream", "gpu_mem_limit"}


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


_OPTIMIZATIONS: dict[int, Optimization] = {0: "none", 1: "basic", 2: "extended"}


@dataclass(slots=True)
class SessionOptions:
    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    # Accepted, with no effect: indwell manages memory, and logs through the logging module.
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    log_severity_level: int = 2
    config: dict[str, str] = field(default_factory=dict)

    def add_session_config_entry(self, key: str, value: str) -> None:
        self.config[key] = value


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    shape: list[int | str | None]


def _node_arg(port: Port) -> NodeArg:
    element = _TYPE_NAMES.get(str(port.dtype), str(port.dtype).replace("_", ""))
    wrapped = {"tensor": "{}", "sequence": "seq({})", "optional": "optional({})", "map": "map({})"}[port.kind]
    return NodeArg(port.name, wrapped.format(f"tensor({element})"), list(port.shape or ()))


def _cuda_options(given: Mapping[str, Any]) -> dict[str, Any]:
    rest = {
        key: str(int(value) if isinstance(value, bool) else value)
        for key, value in given.items()
        if key not in _IGNORED
    }
    options: dict[str, Any] = {"device": f"cuda:{rest.pop('device_id', 0)}"}
    if search := rest.pop("cudnn_conv_algo_search", None):
        options["conv_search"] = _CONV_SEARCHES.get(search, search)
    options |= {ours: rest.pop(key).lower() in ("1", "true") for key, ours in _SWITCHES.items() if key in rest}
    return {**options, "provider_options": rest}


def get_available_providers() -> list[str]:
    return [CUDA, CPU] if diagnose()["ready"]["cuda"] else [CPU]


def get_device() -> str:
    return "GPU" if CUDA in get_available_providers() else "CPU"


class InferenceSession:
    """Takes the first provider that can run here. With none named, that is a GPU if there is one."""

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        given = sess_options or SessionOptions()
        options: dict[str, Any] = {
            "intra_op_threads": given.intra_op_num_threads,
            "inter_op_threads": given.inter_op_num_threads if int(given.execution_mode) else 0,
            "optimization": _OPTIMIZATIONS.get(int(given.graph_optimization_level), "all"),
            "config": getattr(given, "config", None),
        }
        settings = {
            (each if isinstance(each, str) else each[0]): ({} if isinstance(each, str) else each[1])
            for each in providers or []
        }
        settings.update(zip(list(settings), provider_options or [], strict=False))
        usable = [name for name in settings if name == CPU or (name == CUDA and CUDA in get_available_providers())]
        if settings and not usable:
            raise Error(f"none of {list(settings)} can run here. Add {CPU}, or see `indwell doctor`")
        if usable and usable[0] != next(iter(settings)):
            warnings.warn(f"{next(iter(settings))} cannot run here, so {usable[0]} is used", stacklevel=2)
        if usable:
            options |= _cuda_options(settings[CUDA]) if usable[0] == CUDA else {"device": "cpu"}
        #: The session underneath, for reports and statistics.
        self.session = Session(path_or_bytes, **options)

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: object = None
    ) -> list[Any]:
        if run_options is not None:
            raise ValueError("indwell takes no run options")
        outputs = self.session.run(input_feed, output_names or None)
        chosen = [outputs[name] for name in output_names] if output_names else outputs.values()
        return [np.asarray(item) if hasattr(item, "__array__") else item for item in chosen]

    def get_inputs(self) -> list[NodeArg]:
        return [_node_arg(port) for port in self.session.inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [_node_arg(port) for port in self.session.outputs]

    def get_providers(self) -> list[str]:
        return [CUDA, CPU] if self.session.device.is_gpu else [CPU]

    def get_modelmeta(self) -> SimpleNamespace:
        about = self.session.describe()
        same = {key: about[key] for key in ("graph_name", "domain", "description", "version")}
        return SimpleNamespace(**same, producer_name=about["producer"], custom_metadata_map=about["metadata"])
