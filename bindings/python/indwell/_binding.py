"""Turns one call's arguments into the library's tensors, in the right stream order."""

from collections.abc import Iterable
from typing import Any, get_args

import numpy as np

from indwell import _arrays, _core
from indwell._device import Device, Stream, current_stream, native_stream
from indwell._tensor import DLPACK_CUDA, LEGACY_STREAM, NO_SYNCHRONIZATION, Tensor
from indwell._views import View

DLPACK_MANAGED = 13


def choice(name: str, value: str, choices: Any) -> int:
    if value not in get_args(choices):
        raise ValueError(f"{name} is {value!r}, and must be one of {', '.join(get_args(choices))}")
    return get_args(choices).index(value)


def checked_name(name: str) -> str:
    """The C interface would read an empty name as "by position", and stop at a null character."""
    if not isinstance(name, str) or not name or "\0" in name:
        raise ValueError(f"{name!r} cannot name an input or output")
    return name


def is_foreign_gpu_array(given: Any) -> bool:
    if isinstance(given, np.ndarray | Tensor):
        return False
    if not hasattr(given, "__dlpack_device__"):
        return hasattr(given, "__cuda_array_interface__")
    return given.__dlpack_device__()[0] in (DLPACK_CUDA, DLPACK_MANAGED)


def _producer_stream(given: Any, index: int) -> Any:
    streams = (current_stream(kind.__module__.partition(".")[0], index) for kind in type(given).__mro__)
    return next((stream for stream in streams if stream is not None), None)


class Binding:
    def __init__(self, device: Device, stream: Any, arguments: Iterable[Any]) -> None:
        self.device = device
        #: Memory that its owner could reuse too early, because the run is not on the owner's stream.
        self.borrowed: list[object] = []
        resident = [each for each in arguments if isinstance(each, Tensor) or is_foreign_gpu_array(each)]
        self._keeps_on_device = bool(resident) or stream is not None
        if stream is None and device.is_gpu:
            streams = (_producer_stream(each, device.index) for each in resident)
            stream = next((each for each in streams if each is not None), None)
        #: With no stream that the caller knows of, the call must end with the work done.
        self.must_wait = stream is None
        if stream is None and resident and device.is_gpu:
            stream = device._own_stream
        self.stream: Stream | None = None if stream is None else device.wrap_stream(stream)

    def input(self, name: str, given: Any, port: _core.Port | None) -> _core.Tensor | _core.Value:
        if port and (port.kind != _arrays.TENSOR or port.type == _arrays.STRING):
            return _arrays.to_value(given, port.kind, port.type)
        return self.source(name, given, port.type if port else _arrays.OWN_TYPE)

    def source(self, name: str, given: Any, list_type: int = _arrays.FLOAT32) -> _core.Tensor:
        if resident := self._resident(name, given):
            return resident
        array = _arrays.as_array(given, list_type)
        number = _arrays.type_number(array.dtype)
        if number == _arrays.STRING:
            raise TypeError(f"input '{name}' takes numbers, and was given strings or other objects")
        return _core.Tensor.on_host(_arrays.to_bytes(array, number), number, array.shape)

    def output(self, name: str, given: Any) -> _core.Tensor | None:
        return None if given is None else self.target(name, given)

    def target(self, name: str, given: Any) -> _core.Tensor:
        if resident := self._resident(name, given, written=True):
            return resident
        array = given if isinstance(given, np.ndarray) or not hasattr(given, "__dlpack__") else np.from_dlpack(given)
        if not (isinstance(array, np.ndarray) and array.flags.c_contiguous and array.flags.writeable):
            raise ValueError(f"output '{name}' must be a writable, contiguous array")
        number = _arrays.type_number(array.dtype)
        if number == _arrays.STRING or number in _arrays.PACKED_BITS or not array.dtype.isnative:
            raise TypeError(f"output '{name}' cannot be written in place as {array.dtype}: give None for it")
        return _core.Tensor.on_host(_arrays.to_bytes(array, number), number, array.shape)

    def finish(self, written: Iterable[Any]) -> _core.Event | None:
        """Call once the work is queued. Returns the event that follows it."""
        ready = self.stream.record() if self.stream else None
        if ready and self.must_wait:
            ready.wait()
        elif ready and self.borrowed:
            self.device._hold(ready, self.borrowed)
        self.device._let_go()
        for target in written:
            if isinstance(target, Tensor):
                target._ready = ready
        return ready

    def result(self, made: _core.Tensor, ready: _core.Event | None) -> Any:
        tensor = Tensor(self.device, made, ready)
        return tensor if self._keeps_on_device else tensor.numpy()

    def _resident(self, name: str, given: Any, written: bool = False) -> _core.Tensor | None:
        if isinstance(given, Tensor):
            if given._ready and self.stream:
                self.stream.wait(given._ready)
            return given._handle
        if not is_foreign_gpu_array(given):
            return None
        view = self._on_gpu(name, given, written)
        if not view.is_dense():
            raise ValueError(f"'{name}' is not contiguous: call .contiguous() or ascontiguousarray first")
        return _core.Tensor.on_gpu(view.address, _arrays.type_number(view.dtype), view.shape, view.owner)

    def _on_gpu(self, name: str, given: Any, written: bool) -> View:
        """Another library's array, which this call's stream has been made to wait for."""
        if not self.stream or not self.device.is_gpu:
            raise ValueError(f"'{name}' is on a GPU, and the device is the CPU")
        ours = self.stream.cuda_stream or LEGACY_STREAM
        if hasattr(given, "__dlpack_device__"):
            theirs = _producer_stream(given, self.device.index)
            same_stream = theirs is not None and (native_stream(theirs) or LEGACY_STREAM) == ours
            view = View.of_dlpack(name, given.__dlpack__(stream=NO_SYNCHRONIZATION if same_stream else ours))
        else:
            interface = given.__cuda_array_interface__
            view = View.of_cuda_interface(name, interface, given, written)
            same_stream = interface.get("stream") == ours
            if interface.get("stream") and not same_stream:
                self.stream.wait(self.device.wrap_stream(interface["stream"]).record())
        if not same_stream:
            self.borrowed.append(view.owner)
        return view


class Operation(Binding):
    """For the image operations and reductions, which always need a stream and run on that stream's device."""

    def __init__(self, device: Device, stream: Any, arguments: Iterable[Any]) -> None:
        if not isinstance(device, Device):
            raise TypeError(f"the first argument must be a Device, such as session.device, not {type(device).__name__}")
        super().__init__(device, stream, arguments)
        self.stream = self.stream or device._own_stream
        if self.stream._device_name != device.name:
            raise ValueError(f"the stream belongs to {self.stream._device_name}, and the device is {device.name}")
        self.queue = self.stream._handle
        self._views: list[View] = []

    def view(self, name: str, given: Any, written: bool) -> View:
        """An array of any strides, whose memory lasts as long as this call."""
        if isinstance(given, Tensor):
            view = View.of_tensor(self.source(name, given))
        elif is_foreign_gpu_array(given):
            view = self._on_gpu(name, given, written)
        else:
            array = _arrays.as_array(given, _arrays.OWN_TYPE)
            in_place = isinstance(given, np.ndarray) or hasattr(given, "__dlpack__")
            if written and not (in_place and array.flags.writeable and array.flags.aligned and array.dtype.isnative):
                raise ValueError(f"output '{name}' must be a writable array")
            view = View.of_array(np.require(array, array.dtype.newbyteorder("="), "A"))
        self._views.append(view)
        return view

    def results(self, made: Iterable[_core.Tensor]) -> list[Any]:
        ready = self.finish([])
        return [self.result(tensor, ready) for tensor in made]
