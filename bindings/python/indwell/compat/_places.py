"""Descriptions of devices and of memory."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from indwell._device import Device, shared_device
from indwell._errors import Error
from indwell.compat._enums import (
    OrtAllocatorType,
    OrtDeviceMemoryType,
    OrtDeviceVendorId,
    OrtHardwareDeviceType,
    OrtMemoryInfoDeviceType,
    OrtMemType,
)
from indwell.compat._errors import translated


def is_gpu(device_type: str) -> bool:
    if device_type.lower() not in ("cpu", "cuda", "gpu"):
        raise ValueError(f"the device type is {device_type!r}, and must be 'cpu' or 'cuda'")
    return device_type.lower() != "cpu"


def gpu_of(device_type: str, device_id: int | None) -> Device | None:
    """None stands for host memory."""
    try:
        return shared_device(f"cuda:{device_id or 0}") if is_gpu(device_type) else None
    except Error as error:
        raise translated(error) from None


@dataclass(frozen=True)
class OrtDevice:
    _is_gpu: bool
    _index: int

    @staticmethod
    def make(ort_device_name: str, device_id: int, vendor_id: int = -1) -> "OrtDevice":
        return OrtDevice(is_gpu(ort_device_name), device_id)

    def device_id(self) -> int:
        return self._index

    def device_type(self) -> int:
        return int(OrtMemoryInfoDeviceType.GPU if self._is_gpu else OrtMemoryInfoDeviceType.CPU)

    def device_vendor_id(self) -> int:
        return int(OrtDeviceVendorId.NVIDIA if self._is_gpu else OrtDeviceVendorId.NONE)

    def device_mem_type(self) -> int:
        return int(OrtDeviceMemoryType.DEFAULT)


@dataclass
class OrtMemoryInfo:
    name: str
    allocator_type: OrtAllocatorType
    device_id: int
    mem_type: OrtMemType

    def __post_init__(self) -> None:
        if self.name not in ("Cpu", "Cuda", "CudaPinned"):
            raise ValueError(f"the memory's name is {self.name!r}, and must be Cpu, Cuda or CudaPinned")

    @staticmethod
    def create_v2(
        name: str,
        device_type: OrtMemoryInfoDeviceType,
        vendor_id: int,
        device_id: int,
        device_mem_type: OrtDeviceMemoryType,
        alignment: int,
        allocator_type: OrtAllocatorType,
    ) -> "OrtMemoryInfo":
        if device_type == OrtMemoryInfoDeviceType.CPU:
            return OrtMemoryInfo("Cpu", allocator_type, device_id, OrtMemType.DEFAULT)
        if (device_type, vendor_id) != (OrtMemoryInfoDeviceType.GPU, OrtDeviceVendorId.NVIDIA):
            raise ValueError(f"{name!r} is the memory of neither the CPU nor a GPU of NVIDIA's")
        if device_mem_type == OrtDeviceMemoryType.HOST_ACCESSIBLE:
            return OrtMemoryInfo("CudaPinned", allocator_type, device_id, OrtMemType.CPU_OUTPUT)
        return OrtMemoryInfo("Cuda", allocator_type, device_id, OrtMemType.DEFAULT)

    @property
    def device_mem_type(self) -> OrtDeviceMemoryType:
        return OrtDeviceMemoryType.HOST_ACCESSIBLE if self.name == "CudaPinned" else OrtDeviceMemoryType.DEFAULT

    @property
    def device_vendor_id(self) -> int:
        return int(OrtDeviceVendorId.NONE if self.name == "Cpu" else OrtDeviceVendorId.NVIDIA)

    @property
    def _device_type(self) -> str:
        return "cuda" if self.name == "Cuda" else "cpu"


class OrtArenaCfg:
    """Of these, indwell honours `max_mem`. It takes the first four in order, or a dict of any."""

    max_mem = 0
    arena_extend_strategy = -1
    initial_chunk_size_bytes = -1
    max_dead_bytes_per_chunk = -1
    initial_growth_chunk_size_bytes = -1
    max_power_of_two_extend_bytes = -1

    def __init__(
        self,
        max_mem: int | Mapping[str, int],
        arena_extend_strategy: int = -1,
        initial_chunk_size_bytes: int = -1,
        max_dead_bytes_per_chunk: int = -1,
    ) -> None:
        self.arena_extend_strategy = arena_extend_strategy
        self.initial_chunk_size_bytes = initial_chunk_size_bytes
        self.max_dead_bytes_per_chunk = max_dead_bytes_per_chunk
        for name, value in (max_mem if isinstance(max_mem, Mapping) else {"max_mem": max_mem}).items():
            if not isinstance(getattr(OrtArenaCfg, name, None), int):
                raise ValueError(f"an arena has no setting {name!r}")
            setattr(self, name, value)


@dataclass(frozen=True)
class OrtHardwareDevice:
    type: OrtHardwareDeviceType
    vendor: str
    vendor_id: int
    device_id: int
    metadata: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class OrtEpDevice:
    ep_name: str
    device: OrtHardwareDevice
    ep_vendor: str = "indwell"
    ep_metadata: dict[str, str] = field(default_factory=dict)
    ep_options: dict[str, str] = field(default_factory=dict)

    def memory_info(self, memory_type: OrtDeviceMemoryType) -> OrtMemoryInfo:
        hardware = self.device
        return OrtMemoryInfo.create_v2(
            self.ep_name,
            OrtMemoryInfoDeviceType[hardware.type.name],
            hardware.vendor_id,
            hardware.device_id,
            memory_type,
            0,
            OrtAllocatorType.ORT_DEVICE_ALLOCATOR,
        )
