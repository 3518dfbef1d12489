"""The calls that speak of the whole process."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field

from indwell import _core
from indwell._device import Device
from indwell._libraries import configure, diagnose
from indwell.compat._places import OrtArenaCfg, OrtMemoryInfo

#: The release of onnxruntime whose interface this follows. Packages compare it to choose what they call.
INTERFACE_VERSION = "1.30.0"


@dataclass
class Defaults:
    """What sessions made from now on start with."""

    log_severity: int | None = None
    intra_op_threads: int = 0
    inter_op_threads: int = 0
    seed: int | None = None
    #: By name, for sessions that ask for the environment's allocators: they share its budget.
    devices: dict[str, Device] = field(default_factory=dict)


defaults = Defaults()


def set_default_logger_severity(severity: int) -> None:
    if not 0 <= severity <= 4:
        raise ValueError(f"the severity is {severity}, and must be from 0 (verbose) to 4 (fatal)")
    defaults.log_severity = severity


def set_default_logger_verbosity(verbosity: int) -> None:
    """Has no effect, as in onnxruntime's released builds."""


def set_global_thread_pool_sizes(intra_op_num_threads: int = 0, inter_op_num_threads: int = 0) -> None:
    defaults.intra_op_threads, defaults.inter_op_threads = intra_op_num_threads, inter_op_num_threads


def set_seed(seed: int) -> None:
    defaults.seed = int(seed)


def create_and_register_allocator(mem_info: OrtMemoryInfo, arena_cfg: OrtArenaCfg | None) -> None:
    if arena_cfg and mem_info.name != "CudaPinned":
        name = "cpu" if mem_info.name == "Cpu" else f"cuda:{mem_info.device_id}"
        defaults.devices[name] = Device(name, budget=arena_cfg.max_mem)


def create_and_register_allocator_v2(
    provider_type: str, mem_info: OrtMemoryInfo, provider_options: Mapping[str, str], arena_cfg: OrtArenaCfg | None
) -> None:
    create_and_register_allocator(mem_info, arena_cfg)


def preload_dlls(
    cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | os.PathLike[str] | None = None
) -> None:
    """indwell finds NVIDIA's wheels by itself, and loads them if a model needs them. It looks first in `directory`."""
    if directory:
        if not os.path.isdir(directory):
            raise RuntimeError(f"{os.fspath(directory)!r} is not a folder")
        configure(libraries=directory)


def disable_telemetry_events() -> None:
    """Has no effect: indwell sends none."""


def enable_telemetry_events() -> None:
    """Has no effect: indwell sends none."""


def has_collective_ops() -> bool:
    return False


def get_version_string() -> str:
    return INTERFACE_VERSION


def get_build_info() -> str:
    return f"indwell {_core.version()}, with the interface of onnxruntime {INTERFACE_VERSION}"


def print_debug_info() -> None:
    print(get_build_info())
    print(json.dumps(diagnose(), indent=2))
