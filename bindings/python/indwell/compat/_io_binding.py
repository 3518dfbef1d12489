"""Inputs and outputs that are bound to memory ahead of a run."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from indwell import _arrays, _core
from indwell._device import Device
from indwell._errors import Error
from indwell._session import Session
from indwell._tensor import Tensor
from indwell.compat._errors import OVERLAP, SHAPE_MISMATCH, InvalidArgument
from indwell.compat._options import RunOptions
from indwell.compat._places import gpu_of
from indwell.compat._value import ElementType, OrtValue, OrtValueVector, view_of

if TYPE_CHECKING:
    from indwell.compat._session import InferenceSession


@dataclass
class _Output:
    #: None for host memory.
    gpu: Device | None
    #: The caller's memory, or what the last run made.
    value: OrtValue
    is_callers: bool


@dataclass
class Prepared:
    """Bindings in the library's own form. A loop that binds once, or binds a cache of many tensors, gains most."""

    session: Session
    inputs: list[tuple[str, _core.Tensor]]
    outputs: list[tuple[str, _core.Tensor]]


def _in_place(bound: Mapping[str, Any], device: Device) -> list[tuple[str, _core.Tensor]] | None:
    """None unless the device can use all of this memory just as it is."""
    tensors = []
    for name, given in bound.items():
        held = given._held if isinstance(given, OrtValue) else given
        if (
            isinstance(held, Tensor)
            and held.device.name == device.name
            and not (held._ready and not held._ready.done())
        ):
            tensors.append((name, held._handle))
        elif isinstance(held, np.ndarray) and held.dtype.kind in "biuf" and held.dtype.isnative and held.flags.carray:
            number = _arrays.type_number(held.dtype)
            tensors.append((name, _core.Tensor.on_host(_arrays.to_bytes(held, number), number, held.shape)))
        else:
            return None
    return tensors


def _checked(value: OrtValue) -> OrtValue:
    if not isinstance(value, OrtValue):
        raise TypeError(f"an OrtValue is needed, not {type(value).__name__}")
    return value


class IOBinding:
    """A run reads what is in an input's memory when it is called."""

    def __init__(self, session: "InferenceSession") -> None:
        self._session = session
        self._input_names = {each.name for each in (*session.get_inputs(), *session.get_overridable_initializers())}
        self._output_names = {each.name for each in session.get_outputs()}
        self._inputs: dict[str, Any] = {}
        self._outputs: dict[str, _Output] = {}
        self._prepared: Prepared | None = None

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        if name not in self._input_names:
            raise InvalidArgument(f"the model has no input {name!r}. Its inputs are {sorted(self._input_names)}")
        self._inputs[name], self._prepared = arr_on_cpu, None

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: ElementType,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        self.bind_cpu_input(name, view_of(gpu_of(device_type, device_id), buffer_ptr, element_type, shape, None))

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.bind_cpu_input(name, _checked(ortvalue))

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: ElementType | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        gpu = gpu_of(device_type, device_id)
        if buffer_ptr is None:
            self._bind_output(name, _Output(gpu, OrtValue(None), is_callers=False))
        elif element_type is None or shape is None:
            raise ValueError(f"output '{name}' has a buffer_ptr, so it needs an element_type and a shape too")
        else:
            self.bind_ortvalue_output(name, OrtValue(view_of(gpu, buffer_ptr, element_type, shape, None)))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._bind_output(name, _Output(_checked(ortvalue)._gpu, ortvalue, is_callers=True))

    def clear_binding_inputs(self) -> None:
        self._inputs, self._prepared = {}, None

    def clear_binding_outputs(self) -> None:
        self._outputs, self._prepared = {}, None

    def synchronize_inputs(self) -> None:
        self._session._synchronize()

    def synchronize_outputs(self) -> None:
        self._session._synchronize()

    def get_outputs(self) -> list[OrtValue]:
        return [output.value for output in self._outputs.values()]

    def get_outputs_as_ortvaluevector(self) -> OrtValueVector:
        return OrtValueVector(self.get_outputs())

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [value.numpy() if value._gpu else copy.deepcopy(value._held) for value in self.get_outputs()]

    def _bind_output(self, name: str, output: _Output) -> None:
        if name not in self._output_names:
            raise InvalidArgument(f"the model has no output {name!r}. Its outputs are {sorted(self._output_names)}")
        self._outputs[name], self._prepared = output, None

    def _run(self, options: RunOptions | None) -> None:
        """As in onnxruntime, an output stays where the last run left it. Here it moves if its shape changes."""
        if not self._outputs:
            raise InvalidArgument("no output is bound. Call bind_output first")
        try:
            if options is None and (prepared := self._prepare()):
                self._session._run_prepared(prepared)
                return
            targets = {name: self._target(output) for name, output in self._outputs.items()}
            made = self._session._run_values(self._inputs, targets, options)
        except Error as error:
            if error.code not in (OVERLAP, SHAPE_MISMATCH) or not any(each.has_value() for each in self.get_outputs()):
                raise
            # Such as a cache that is updated in place. It is computed apart, and then copied over.
            targets = dict.fromkeys(self._outputs)
            made = self._session._run_values(self._inputs, targets, options)
        self._deliver({name: OrtValue(made[name]) for name, target in targets.items() if target is None})

    def _prepare(self) -> Prepared | None:
        session = self._session.session
        if self._prepared and self._prepared.session is session:
            return self._prepared
        if self._session._profile or not self._session._takes_only_tensors(self._inputs):
            return None
        outputs = _in_place({name: output.value for name, output in self._outputs.items()}, session.device)
        inputs = _in_place(self._inputs, session.device) if outputs else None
        self._prepared = Prepared(session, inputs, outputs) if inputs and outputs else None
        return self._prepared

    def _target(self, output: _Output) -> Any:
        """The memory that the run can write by itself, if there is any."""
        value = output.value
        reachable = not output.gpu or output.gpu.name == self._session.session.device.name
        return value._held if reachable and value.is_tensor() and value._tensor.dtype.kind not in "OV" else None

    def _deliver(self, made: Mapping[str, OrtValue]) -> None:
        for name, value in made.items():
            output = self._outputs[name]
            if output.value.is_tensor() and value.is_tensor() and output.value.shape() == value.shape():
                output.value.update_inplace(value)
            elif output.is_callers and output.value.is_tensor():
                raise InvalidArgument(
                    f"output '{name}' has shape {value.shape()}, and was bound with {output.value.shape()}",
                    SHAPE_MISMATCH,
                )
            else:
                output.value, self._prepared = value._on(output.gpu), None
