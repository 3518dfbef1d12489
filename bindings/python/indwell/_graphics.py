"""Memory, textures and semaphores of Vulkan, Direct3D, OpenGL and CUDA."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import DTypeLike

from indwell import _arrays, _core
from indwell._binding import Operation, choice
from indwell._device import Device
from indwell._libraries import use_installed_packages
from indwell._tensor import Tensor

# In the order of the C interface's numbers. Those of the first two begin at 1.
HandleKind = Literal[
    "vulkan_memory_fd",
    "vulkan_memory_win32",
    "d3d12_resource",
    "d3d12_heap",
    "vulkan_binary_semaphore_fd",
    "vulkan_binary_semaphore_win32",
    "vulkan_timeline_semaphore_fd",
    "vulkan_timeline_semaphore_win32",
    "d3d12_fence",
]
TextureFormat = Literal[
    "rgba8", "bgra8", "r8", "rgba16f", "rgba32f", "rgba16", "rgb10a2", "r16", "r16f", "r32f", "rg8", "rg16"
]
Tiling = Literal["optimal", "linear"]


def _handle(kind: HandleKind, handle: int) -> tuple[int, int]:
    return 1 + choice("kind", kind, HandleKind), handle


def _format(name: TextureFormat | None) -> int:
    return 0 if name is None else 1 + choice("format", name, TextureFormat)


@dataclass(frozen=True)
class ExternalMemory:
    """One allocation of the graphics API, by file descriptor or Win32 handle. The handle stays yours to close."""

    kind: HandleKind
    handle: int
    allocation_size: int
    _: KW_ONLY
    offset: int = 0
    dedicated: bool = False

    def _native(self) -> tuple[tuple[int, int], int, int, bool]:
        return _handle(self.kind, self.handle), self.allocation_size, self.offset, bool(self.dedicated)


def handle_kinds(device: Device) -> list[str]:
    """The kinds of handle that the device imports."""
    bits = _core.handle_kinds(device._handle)
    return [kind for number, kind in enumerate(get_args(HandleKind), 1) if bits >> number & 1]


def find_device(identity: bytes) -> str:
    """The name for `Device` of the GPU that a graphics API knows by this UUID or LUID."""
    use_installed_packages()
    find = _core.find_device_by_luid if len(identity) == 8 else _core.find_device_by_uuid
    return f"cuda:{find(bytes(identity))}"


def import_tensor(
    device: Device, memory: ExternalMemory, shape: Sequence[int], dtype: DTypeLike = np.float32
) -> Tensor:
    """A tensor in the graphics API's memory, outside the budget."""
    number = _arrays.type_number(np.dtype(dtype))
    if number == _arrays.STRING or any(size < 1 for size in shape):
        raise ValueError(f"{np.dtype(dtype)} of shape {tuple(shape)} cannot be imported")
    size = _arrays.byte_size(number, shape)
    return Tensor(device, _core.import_tensor(device._handle, memory._native(), size, number, shape))


class Texture:
    """Pixels of a graphics API, which the image operations take as they do an array.

    Use one of OpenGL or Direct3D 11, and let go of it, only on the thread that draws.
    """

    def __init__(self, device: Device, handle: _core.Texture, owner: object = None) -> None:
        self.device = device
        self.width, self.height, number = handle.info()
        self.format: TextureFormat = get_args(TextureFormat)[number - 1]
        self._handle = handle
        self._owner = owner

    def __repr__(self) -> str:
        return f"Texture({self.device.name}, {self.format}, {self.width}x{self.height})"

    @staticmethod
    def from_memory(
        device: Device,
        memory: ExternalMemory,
        width: int,
        height: int,
        format: TextureFormat = "rgba8",
        *,
        tiling: Tiling = "optimal",
        row_pitch: int = 0,
        mip_levels: int = 1,
        render_target: bool = False,
    ) -> "Texture":
        """An image of Vulkan or Direct3D 12, described as it was made."""
        info = width, height, _format(format), choice("tiling", tiling, Tiling), row_pitch, mip_levels, render_target
        return Texture(device, _core.Texture.imported(device._handle, memory._native(), info))

    @staticmethod
    def from_cuda_array(device: Device, array: Any, format: TextureFormat | None = None) -> "Texture":
        """CuPy's CUDAarray, or a CUarray as an int. It must outlive the work that is queued on it."""
        address = int(getattr(array, "ptr", array))
        return Texture(device, _core.Texture.from_cuda_array(device._handle, address, _format(format)), array)

    @staticmethod
    def from_gl_texture(device: Device, name: int, target: int = 0, format: TextureFormat | None = None) -> "Texture":
        """`target` is GL_TEXTURE_2D by default, or GL_TEXTURE_RECTANGLE or GL_RENDERBUFFER."""
        return Texture(device, _core.Texture.from_gl_texture(device._handle, int(name), int(target), _format(format)))

    @staticmethod
    def from_gl_buffer(
        device: Device,
        name: int,
        width: int,
        height: int,
        format: TextureFormat = "rgba8",
        *,
        row_pitch: int = 0,
        offset: int = 0,
    ) -> "Texture":
        """Rows of pixels in a buffer object."""
        info = width, height, _format(format), choice("tiling", "linear", Tiling), row_pitch, 1, False
        return Texture(device, _core.Texture.from_gl_buffer(device._handle, int(name), info, offset))

    @staticmethod
    def from_d3d11(device: Device, texture: int, format: TextureFormat, *, layer: int = 0) -> "Texture":
        """`texture` is the address of an ID3D11Texture2D."""
        return Texture(device, _core.Texture.from_d3d11(device._handle, texture, _format(format), layer))

    def copy_to(self, tensor: Tensor, *, stream: Any = None) -> None:
        """Copy all pixels, unconverted, with no gaps between rows."""
        call = Operation(self.device, stream, [_own(tensor)])
        self._handle.copy_to(call.queue, call.target("tensor", tensor))
        call.finish([tensor])

    def copy_from(self, tensor: Tensor, *, stream: Any = None) -> None:
        call = Operation(self.device, stream, [_own(tensor)])
        self._handle.copy_from(call.queue, call.source("tensor", tensor))
        call.finish([])

    def _plane(self) -> _core.Plane:
        return _core.Plane.of_texture(self._handle)


def _own(tensor: Tensor) -> Tensor:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"a texture is copied to and from an indwell.Tensor, not {type(tensor).__name__}")
    return tensor


class Semaphore:
    """A Vulkan semaphore or a Direct3D 12 fence. A binary one takes the value 0. No call blocks."""

    def __init__(self, device: Device, kind: HandleKind, handle: int) -> None:
        self.device = device
        self._handle = _core.Semaphore.imported(device._handle, _handle(kind, handle))

    def wait(self, stream: Any, value: int = 0, *, signalled_later: bool = False) -> None:
        """The stream's later work waits for the value. Say so if its signal is still to be submitted."""
        self._handle.wait(self.device.wrap_stream(stream)._handle, value, signalled_later)

    def signal(self, stream: Any, value: int = 0) -> None:
        """Follows the stream's earlier work. Call it in a `finally` if the renderer waits for it."""
        self._handle.signal(self.device.wrap_stream(stream)._handle, value)

    def mark_submitted(self, value: int) -> None:
        """The signals up to the value have now been submitted."""
        self._handle.mark_submitted(value)
