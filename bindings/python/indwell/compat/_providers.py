"""From a list of providers to a device and its options."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from indwell._libraries import diagnose
from indwell.compat._enums import OrtDeviceVendorId, OrtHardwareDeviceType
from indwell.compat._errors import InvalidArgument
from indwell.compat._places import OrtEpDevice, OrtHardwareDevice

CPU, CUDA, TENSORRT = "CPUExecutionProvider", "CUDAExecutionProvider", "TensorrtExecutionProvider"
Provider = str | tuple[str, Mapping[str, Any]]
Requests = dict[str, dict[str, str]]

_ON_GPU = ("NvTensorRTRTXExecutionProvider", TENSORRT, CUDA)
_ELSEWHERE = "MIGraphX OpenVINO Dnnl VitisAI QNN Nnapi VSINPU Js CoreML ACL Dml Rknpu WebNN WebGpu Xnnpack CANN Azure"
_CONV_SEARCHES = {"HEURISTIC": "heuristic", "EXHAUSTIVE": "exhaustive", "DEFAULT": "fallback"}
_SWITCHES = {"use_tf32": "tf32", "prefer_nhwc": "nhwc", "cudnn_conv_use_max_workspace": "conv_max_workspace"}
# indwell does these jobs itself.
_IGNORED = {
    "arena_extend_strategy",
    "do_copy_in_default_stream",
    "enable_cuda_graph",
    "gpu_external_alloc",
    "gpu_external_empty_cache",
    "gpu_external_free",
    "has_user_compute_stream",
    "use_ep_level_unified_stream",
}
_NO_LIMIT = 2**63 - 1
_found_gpus: list[int] = []


def _gpus() -> list[int]:
    """Looking is slow. Finding none is not remembered, since `indwell.configure` may yet supply a library."""
    if not _found_gpus and (report := diagnose())["ready"]["cuda"]:
        _found_gpus[:] = range(len(report["devices"]) - 1)  # the first is the CPU
    return _found_gpus


def get_all_providers() -> list[str]:
    return [*_ON_GPU, *(f"{name}ExecutionProvider" for name in _ELSEWHERE.split()), CPU]


def get_available_providers() -> list[str]:
    return [CUDA, TENSORRT, CPU] if _gpus() else [CPU]


def get_device() -> str:
    return "GPU" if _gpus() else "CPU"


def ep_device(gpu: int | None) -> OrtEpDevice:
    if gpu is None:
        return OrtEpDevice(CPU, OrtHardwareDevice(OrtHardwareDeviceType.CPU, "", OrtDeviceVendorId.NONE, 0))
    hardware = OrtHardwareDevice(OrtHardwareDeviceType.GPU, "NVIDIA", OrtDeviceVendorId.NVIDIA, gpu)
    return OrtEpDevice(CUDA, hardware, ep_options={"device_id": str(gpu)})


def get_ep_devices() -> list[OrtEpDevice]:
    return [ep_device(None), *map(ep_device, _gpus())]


def read_requests(providers: Sequence[Provider] | None, options: Sequence[Mapping[str, Any]] | None) -> Requests:
    """Each provider's options as text, in order of preference."""
    if isinstance(providers, str) or isinstance(options, Mapping):
        raise ValueError("`providers` and `provider_options` are lists, with an item for each provider")
    requests: Requests = {}
    for position, each in enumerate(providers or []):
        pair = (each, {}) if isinstance(each, str) else each
        if not (isinstance(pair, Sequence) and len(pair) == 2 and isinstance(pair[0], str)):
            raise ValueError(f"{each!r} is neither a provider's name, nor a name and a dict of options")
        given = options[position] if options and position < len(options) else pair[1]
        if not isinstance(given, Mapping):
            raise ValueError(f"the options of {pair[0]} are {given!r}, and must be a dict")
        text = {str(key): str(int(value) if isinstance(value, bool) else value) for key, value in given.items()}
        requests.setdefault(pair[0], text)
    return requests


@dataclass
class Placement:
    #: "auto", "cpu" or "cuda:N".
    device: str
    #: The providers that stand for the GPU, with their options as they were given.
    requests: Requests = field(default_factory=dict)
    #: Keywords of `indwell.Session`.
    options: dict[str, Any] = field(default_factory=dict)
    budget: int = 0
    stream: int | None = None


def _number(options: dict[str, str], key: str) -> int | None:
    text = options.pop(key, None)
    if text is not None and not text.isdecimal():
        raise InvalidArgument(f"the provider option {key} is {text!r}, and must be a whole number of 0 or more")
    return None if text is None else int(text)


def _switch(key: str, text: str) -> bool:
    if text.lower() not in ("0", "1", "false", "true"):
        raise InvalidArgument(f"the provider option {key} is {text!r}, and must be 0 or 1")
    return text.lower() in ("1", "true")


def _on_gpu(requests: Requests) -> Placement:
    rest = {
        key: value
        for given in reversed(requests.values())
        for key, value in given.items()
        if key not in _IGNORED and not key.startswith(("trt_", "nv_"))
    }
    placement = Placement(f"cuda:{_number(rest, 'device_id') or 0}", requests)
    limit = _number(rest, "gpu_mem_limit") or 0
    placement.budget = limit if limit < _NO_LIMIT else 0
    placement.stream = _number(rest, "user_compute_stream") or None
    if search := rest.pop("cudnn_conv_algo_search", None):
        placement.options["conv_search"] = _CONV_SEARCHES.get(search, search)
    placement.options |= {ours: _switch(key, rest.pop(key)) for key, ours in _SWITCHES.items() if key in rest}
    placement.options["provider_options"] = rest
    return placement


def place(requests: Requests) -> Placement:
    """The first provider that can run here. As in onnxruntime, the CPU ends every list."""
    if not requests:
        return Placement("auto")
    if not any(name.endswith("ExecutionProvider") for name in requests):
        raise InvalidArgument(f"none of {list(requests)} is a provider. Name {CUDA} or {CPU}")
    chosen = next((name for name in requests if name == CPU or (name in _ON_GPU and _gpus())), CPU)
    if chosen != (first := next(iter(requests))):
        warnings.warn(f"{first} cannot run here, so {chosen} is used. See `indwell doctor`", stacklevel=4)
    if chosen == CPU:
        return Placement("cpu")
    return _on_gpu({name: options for name, options in requests.items() if name in _ON_GPU})
