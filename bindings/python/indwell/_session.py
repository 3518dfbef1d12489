"""Loaded models."""

import json
import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np

from indwell import _arrays, _core
from indwell._binding import Binding, checked_name, choice
from indwell._device import Device, shared_device
from indwell._state import State
from indwell._tensor import Tensor

# In the order of the C interface's numbers.
Kind = Literal["tensor", "sequence", "map", "optional"]
Optimization = Literal["all", "none", "basic", "extended"]
ConvSearch = Literal["heuristic", "exhaustive", "fallback"]
Graphs = Literal["auto", "off", "required", "warm_up_only"]
Executor = Literal["auto", "engine", "onnxruntime"]
Precision = Literal["model", "fp16"]
LogLevel = Literal["verbose", "info", "warning", "error"]  # from 1

_LOG = logging.getLogger("indwell")
_LOG.addHandler(logging.NullHandler())
_LEVELS = {1: logging.DEBUG, 2: logging.INFO, 3: logging.WARNING, 4: logging.ERROR}


def _encoded(path: str | os.PathLike[str]) -> bytes:
    if b"\0" in (encoded := os.fsencode(path)):
        raise ValueError(f"the path {path!r} holds a null character")
    return encoded


def examine_model(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The keys `engine` and `fusion` of `Session.describe`, with no device: whether the engine covers the file."""
    return dict(json.loads(_core.examine_model(_encoded(path))))


@dataclass(frozen=True)
class Port:
    """An input or output as the model declares it. An open dimension is its name, or None."""

    name: str
    kind: Kind
    dtype: np.dtype[Any] | None
    shape: tuple[int | str | None, ...] | None


class Outputs(dict[str, Any]):
    """A run's outputs by name, and its report."""

    report: _core.Report


def _port(port: _core.Port) -> Port:
    shape = tuple(
        size if size >= 0 else name or None for size, name in zip(port.shape, port.dimension_names, strict=True)
    )
    return Port(port.name, get_args(Kind)[port.kind], _arrays.DTYPES.get(port.type), shape if port.has_shape else None)


def _logger_level() -> int:
    return min((number for number, level in _LEVELS.items() if _LOG.isEnabledFor(level)), default=4)


class Session:
    """A model, from a path or from bytes. Any thread may run it. Messages go to the logger "indwell".

    `log_level` is the least severe message to produce. Without it, the logger's level at loading decides.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | bytes,
        device: str | Device = "auto",
        *,
        intra_op_threads: int = 0,
        inter_op_threads: int = 0,
        optimization: Optimization = "all",
        graphs: Graphs = "auto",
        conv_search: ConvSearch = "heuristic",
        conv_max_workspace: bool = False,
        tf32: bool = True,
        nhwc: bool | None = None,
        fusion: bool | None = None,
        refuse_cpu_nodes: bool = False,
        config: Mapping[str, str] | None = None,
        provider_options: Mapping[str, str] | None = None,
        missing_hint: str = "",
        base_folder: str | os.PathLike[str] = "",
        plugin_library: str | os.PathLike[str] = "",
        plugin_name: str = "",
        executor: Executor = "auto",
        log_level: LogLevel | None = None,
        operator_libraries: Iterable[str | os.PathLike[str]] = (),
        precision: Precision = "model",
    ) -> None:
        options = _core.SessionOptions()
        options.intra_op_threads, options.inter_op_threads = intra_op_threads, inter_op_threads
        options.optimization = choice("optimization", optimization, Optimization)
        options.graphs = choice("graphs", graphs, Graphs)
        options.conv_search = choice("conv_search", conv_search, ConvSearch)
        options.conv_max_workspace, options.tf32 = conv_max_workspace, tf32
        if nhwc is not None:
            options.nhwc = nhwc
        if fusion is not None:
            options.fusion = fusion
        options.refuse_cpu_nodes, options.missing_hint = refuse_cpu_nodes, missing_hint
        options.config, options.provider_options = dict(config or {}), dict(provider_options or {})
        options.set_base_folder(os.fspath(base_folder))
        options.set_plugin_library(os.fspath(plugin_library))
        options.plugin_name = plugin_name
        for library in (
            [operator_libraries] if isinstance(operator_libraries, str | os.PathLike) else operator_libraries
        ):
            options.add_operator_library(os.fspath(library))
        options.executor = choice("executor", executor, Executor)
        options.precision = choice("precision", precision, Precision)
        options.log_level = _logger_level() if log_level is None else choice("log_level", log_level, LogLevel) + 1

        source = model if isinstance(model, bytes) else _encoded(model)
        self.device = device if isinstance(device, Device) else shared_device(device)
        self._handle = _core.Session.load(self.device._handle, source, source is not model, options)
        self._forward_log()
        self._input_ports = {port.name: port for port in self._handle.inputs()}
        self.inputs = [_port(port) for port in self._input_ports.values()]
        self.outputs = [_port(port) for port in self._handle.outputs()]

    def run(
        self,
        inputs: Mapping[str, Any],
        outputs: Iterable[str] | Mapping[str, Any] | None = None,
        *,
        stream: Any = None,
        state: State | None = None,
    ) -> Outputs:
        """Run the model. `outputs` names those wanted, or maps each to the array to write it in, or to None.

        With host arrays alone, this blocks and returns NumPy arrays. Given a stream or any tensor of the device, it
        returns `Tensor`s. With PyTorch's or CuPy's tensors it only queues the work, on that library's current stream.
        """
        if outputs is None:
            outputs = [port.name for port in self.outputs]
        targets = (
            outputs
            if isinstance(outputs, Mapping)
            else dict.fromkeys([outputs] if isinstance(outputs, str) else outputs)
        )
        if not targets:
            raise ValueError("no output is asked for")
        binding = Binding(self.device, stream, [*inputs.values(), *targets.values()])
        sources = [
            (checked_name(name), binding.input(name, given, self._input_ports.get(name)))
            for name, given in inputs.items()
        ]
        places = [(checked_name(name), binding.output(name, given)) for name, given in targets.items()]
        try:
            made, report = self._handle.run(
                binding.stream._handle if binding.stream else None, sources, places, state, False
            )
        finally:
            self._forward_log()
        ready = binding.finish(targets.values())

        result = Outputs(targets)
        result.report = report
        for (name, target), item in zip(targets.items(), made, strict=True):
            if isinstance(item, _core.Value):
                result[name] = _arrays.from_value(item)
            elif target is None:
                result[name] = binding.result(item, ready)
        return result

    def warm_up(
        self,
        shapes: Mapping[str, Sequence[int]],
        *,
        values: Mapping[str, Any] | None = None,
        stream: Any = None,
        state: State | None = None,
    ) -> _core.Report:
        """Plan and capture for inputs of these shapes, ahead of their first run.

        Those inputs are zeros. `values` gives the others as `run` takes them, such as one that holds a size.
        """
        binding, sources = self._rehearsal(shapes, values or {}, stream)
        try:
            return self._handle.run(binding.stream._handle if binding.stream else None, sources, [], state, True)[1]
        finally:
            self._forward_log()

    def profile(
        self,
        shapes: Mapping[str, Sequence[int]] | None = None,
        *,
        values: Mapping[str, Any] | None = None,
        stream: Any = None,
        state: State | None = None,
    ) -> dict[str, Any]:
        """Time each kernel of a run, with arguments as for `warm_up`. Only the engine profiles."""
        binding, sources = self._rehearsal(shapes or {}, values or {}, stream)
        try:
            return dict(
                json.loads(self._handle.profile(binding.stream._handle if binding.stream else None, sources, state))
            )
        finally:
            self._forward_log()

    def create_state(self, feedback: Mapping[str, str], initial: Mapping[str, Any] | None = None) -> State:
        """Feed outputs (the keys) to inputs of the next run. Name the state in each run, and leave those inputs out.

        `initial` holds host arrays by input name. The rest start as zeros.
        """
        starts: dict[str, _core.Tensor] = {}
        for name, given in (initial or {}).items():
            if name not in feedback.values() or name not in self._input_ports:
                raise ValueError(f"{name!r} has an initial value, but is not an input that is fed back")
            array = _arrays.as_array(given, self._input_ports[name].type)
            starts[name] = Tensor.from_numpy(self.device, array)._handle
        feedbacks = [(checked_name(output), checked_name(name), starts.get(name)) for output, name in feedback.items()]
        return State(self._handle.create_state(feedbacks), self.device)

    def describe(self) -> dict[str, Any]:
        """The producer, the metadata, the nodes left on the CPU, and whether runs can replay."""
        return dict(json.loads(self._handle.describe()))

    def stats(self) -> dict[str, Any]:
        return dict(json.loads(self._handle.stats()))

    def _rehearsal(
        self, shapes: Mapping[str, Sequence[int]], values: Mapping[str, Any], stream: Any
    ) -> tuple[Binding, list[tuple[str, _core.Tensor | _core.Value]]]:
        """The inputs of a run that writes no output. The binding keeps their memory alive."""
        binding = Binding(self.device, stream, list(values.values()))
        ports = self._input_ports
        sources = [(checked_name(name), binding.input(name, given, ports.get(name))) for name, given in values.items()]
        for name, shape in shapes.items():
            sources.append((checked_name(name), _core.Tensor.blank(ports[name].type if name in ports else 1, shape)))
        return binding, sources

    def _forward_log(self) -> None:
        for level, message in self._handle.take_log():
            _LOG.log(_LEVELS[level], "%s", message.decode(errors="backslashreplace"))
