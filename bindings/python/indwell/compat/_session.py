"""InferenceSession."""

import contextlib
import functools
import os
import threading
import traceback
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NoReturn

from indwell import _arrays, _core
from indwell._device import Stream, current_stream
from indwell._errors import Error
from indwell._session import Session
from indwell._tensor import LEGACY_STREAM, Tensor
from indwell.compat import _absent
from indwell.compat._enums import OrtDeviceMemoryType
from indwell.compat._errors import PROVIDER_FAULTS, EPFail, Fail, translated
from indwell.compat._io_binding import IOBinding, Prepared
from indwell.compat._loading import Loader
from indwell.compat._model import ModelMetadata, NodeArg, open_model, read_signature
from indwell.compat._options import RunOptions, SessionOptions, snapshot
from indwell.compat._places import OrtDevice, OrtEpDevice, OrtMemoryInfo, gpu_of
from indwell.compat._profile import Profile
from indwell.compat._providers import CPU, CUDA, Placement, Provider, Requests, ep_device, place, read_requests
from indwell.compat._value import ElementType, OrtValue, OrtValueVector

_SHRINK = "memory.enable_memory_arena_shrinkage"
# Some packages shrink after every run, and on a GPU the run after a trim takes tens of milliseconds more.
_WORTH_SHRINKING = 64 << 20
_DO_NOT_WAIT = "disable_synchronize_execution_providers"
# Each holds the model's weights again.
_MOST_VARIANTS = 4


@functools.cache
def _workers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_name_prefix="indwell-run")


def _run_config(options: RunOptions | None) -> Mapping[str, str]:
    if options is None:
        return {}
    if not isinstance(options, RunOptions):
        raise ValueError(f"run_options must be indwell.compat's RunOptions, not {type(options).__name__}")
    if options.terminate:
        raise Fail("the run was not started, because its options' terminate flag is set")
    return options._config


class InferenceSession:
    """Takes the first provider that can run here. With none named, that is a GPU if there is one."""

    #: The session underneath, for reports and statistics.
    session: Session

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        disabled_optimizers: Collection[str] | None = None,
        enable_fallback: bool | int = True,
        **ignored: object,
    ) -> None:
        if not isinstance(path_or_bytes, str | os.PathLike | bytes):
            raise TypeError(f"a model is a path or bytes, not {type(path_or_bytes).__name__}")
        source = path_or_bytes if isinstance(path_or_bytes, bytes) else os.fsdecode(path_or_bytes)
        # Other packages read these four.
        self._model_path = source if isinstance(source, str) else None
        self._model_bytes = source if isinstance(source, bytes) else None
        self._sess_options = options = snapshot(sess_options)
        self._enable_fallback = bool(int(enable_fallback))

        self._profile = Profile(options.profile_file_prefix) if options.enable_profiling else None
        self._profiling_start_time_ns = self._profile.start_time_ns if self._profile else 0
        self._profile_path = ""
        self._loader = Loader(source, options, disabled_optimizers or ())
        self._variants_lock = threading.Lock()
        with self._span("session_initialization"):
            self._load(read_requests(providers, provider_options) or options._providers)
        if options.optimized_model_filepath:
            self._loader.save(os.fspath(options.optimized_model_filepath))

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[Any]:
        if run_options is None and self._profile is None:
            return self._run_on_host(output_names, input_feed)
        config = _run_config(run_options)
        with self._span("model_run"):
            outputs = self._run_on_host(output_names, input_feed)
        self._shrink(config)
        return outputs

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: object,
        run_options: RunOptions | None = None,
    ) -> None:
        """`callback` is called on another thread with the outputs, `user_data`, and an error's text or ""."""

        def work(names: list[str], feed: Mapping[str, Any]) -> None:
            try:
                outputs, failure = self.run(names, feed, run_options), ""
            except Exception as error:
                outputs, failure = [], str(error) or type(error).__name__
            try:
                callback(outputs, user_data, failure)
            except Exception:
                traceback.print_exc()  # no caller is left to raise it to

        _workers().submit(work, self._names(output_names), dict(input_feed))

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        names = self._names(output_names)
        made = self._run_values(input_dict_ort_values, dict.fromkeys(names), run_options)
        return [OrtValue(made[name])._on(None) for name in names]

    def run_with_ortvaluevector(
        self,
        run_options: RunOptions | None,
        feed_names: Sequence[str],
        feeds: Sequence[OrtValue],
        fetch_names: Sequence[str],
        fetches: OrtValueVector,
        fetch_devices: Sequence[OrtDevice],
    ) -> None:
        made = self._run_values(dict(zip(feed_names, feeds, strict=True)), dict.fromkeys(fetch_names), run_options)
        fetches[:] = [
            OrtValue(made[name])._on(gpu_of("cuda", device.device_id()) if device._is_gpu else None)
            for name, device in zip(fetch_names, fetch_devices, strict=True)
        ]

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        if iobinding._session is not self:
            raise ValueError("the IOBinding belongs to another session")
        iobinding._run(run_options)

    def create_ortvalue_from_shape_and_type(
        self, shape: Sequence[int], element_type: ElementType, device_type: str, device_id: int = 0, vendor_id: int = -1
    ) -> OrtValue:
        return OrtValue.ortvalue_from_shape_and_type(shape, element_type, device_type, device_id)

    def get_inputs(self) -> list[NodeArg]:
        return list(self._signature.inputs)

    def get_outputs(self) -> list[NodeArg]:
        return list(self._signature.outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        return list(self._signature.overridable)

    def get_modelmeta(self) -> ModelMetadata:
        return self._signature.metadata

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        return list(self.get_provider_options())

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        device = self.session.device
        on_gpu = {**self._placement.requests, CUDA: self._placement.requests.get(CUDA, {})} if device.is_gpu else {}
        return {**{name: {**given, "device_id": str(device.index)} for name, given in on_gpu.items()}, CPU: {}}

    def set_providers(
        self, providers: Sequence[Provider] | None = None, provider_options: Sequence[Mapping[str, Any]] | None = None
    ) -> None:
        self._load(read_requests(providers, provider_options))

    def disable_fallback(self) -> None:
        """`set_providers` then fails where the GPU cannot load the model. A run never changes its device."""
        self._enable_fallback = False

    def enable_fallback(self) -> None:
        self._enable_fallback = True

    def get_input_epdevices(self) -> list[OrtEpDevice]:
        return [self._ep_device() for _ in self._signature.inputs]

    def get_input_memory_infos(self) -> list[OrtMemoryInfo]:
        return [self._ep_device().memory_info(OrtDeviceMemoryType.DEFAULT) for _ in self._signature.inputs]

    def get_output_memory_infos(self) -> list[OrtMemoryInfo]:
        return [self._ep_device().memory_info(OrtDeviceMemoryType.DEFAULT) for _ in self._signature.outputs]

    def get_provider_graph_assignment_info(self) -> NoReturn:
        _absent.refuse("get_provider_graph_assignment_info", _absent.DESCRIBE)

    def end_profiling(self) -> str:
        """Write the profile, and give its path. That is "" unless the options enabled profiling."""
        if self._profile:
            self._profile_path, self._profile = self._profile.write(), None
        return self._profile_path

    def get_profiling_start_time_ns(self) -> int:
        return self._profiling_start_time_ns

    def get_tuning_results(self) -> list[Any]:
        """None: indwell makes no timing runs."""
        return []

    def set_tuning_results(self, results: object, *, error_on_invalid: bool = False) -> None:
        if results and error_on_invalid:
            raise Fail("indwell uses no tuning results: it chooses its kernels without timing them")

    def set_ep_dynamic_options(self, options: Mapping[str, str]) -> None:
        """Has no effect, as on onnxruntime's CPU and CUDA providers."""

    def release_captured_graph(self, graph_annotation_id: int = 0) -> None:
        """Has no effect: indwell captures and evicts graphs by itself."""

    def _load(self, requests: Requests) -> None:
        placement = place(requests)
        try:
            if self._loader.needs_gpu and requests and placement.device == "cpu":
                raise EPFail("the model would run on the CPU, which session.disable_cpu_ep_fallback forbids")
            try:
                session = self._loader.load(self._loader.device(placement), placement)
            except Error as error:
                may_fall_back = self._enable_fallback and not self._loader.needs_gpu and placement.device != "cpu"
                if error.code not in PROVIDER_FAULTS or not may_fall_back:
                    raise
                warnings.warn(f"the GPU cannot run this model, so {CPU} is used: {error}", stacklevel=3)
                placement = Placement("cpu")
                session = self._loader.load(self._loader.device(placement), placement)
        except Error as error:
            raise translated(error) from None

        device = session.device
        self.session, self._placement = session, placement
        self._signature = read_signature(session, open_model(self._loader.source))
        self._overridable = frozenset(each.name for each in self._signature.overridable)
        self._has_only_tensors = all(port.kind == "tensor" for port in (*session.inputs, *session.outputs))
        self._variants: dict[frozenset[str], Session] = {}
        self._user_stream = device.wrap_stream(placement.stream) if placement.stream else None
        stream = (self._user_stream or device._own_stream)._handle if device.is_gpu else None
        self._host_runs = _core.HostRuns(session._handle, device._handle, stream, _arrays.DTYPES, session._forward_log)

    def _run_on_host(self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any]) -> list[Any]:
        try:
            outputs = self._host_runs.run(output_names, input_feed)
        except Error as error:
            raise translated(error) from None
        if outputs is not None:
            return outputs
        names = self._names(output_names)
        made = self._run_any(input_feed, dict.fromkeys(names), wait=False)
        return [made[name].numpy() if isinstance(made[name], Tensor) else made[name] for name in names]

    def _run_values(
        self, inputs: Mapping[str, Any], targets: Mapping[str, Any], options: RunOptions | None
    ) -> Mapping[str, Any]:
        config = _run_config(options)
        with self._span("model_run"):
            made = self._run_any(inputs, targets, wait=config.get(_DO_NOT_WAIT) != "1")
        self._shrink(config)
        return made

    def _takes_only_tensors(self, given: Collection[str]) -> bool:
        return self._has_only_tensors and self._overridable.isdisjoint(given)

    def _run_prepared(self, prepared: Prepared) -> None:
        try:
            stream = self._stream()
            self.session._handle.run(stream._handle if stream else None, prepared.inputs, prepared.outputs, None, False)
            if stream:
                stream.synchronize()
        except Error as error:
            raise translated(error) from None
        finally:
            self.session._forward_log()

    def _run_any(self, given: Mapping[str, Any], targets: Mapping[str, Any], *, wait: bool) -> Mapping[str, Any]:
        try:
            session = self._session_taking(self._overridable.intersection(given))
            stream = self._stream()
            made = session.run({name: self._usable(value) for name, value in given.items()}, targets, stream=stream)
            if stream and wait:
                stream.synchronize()
        except Error as error:
            raise translated(error) from None
        return made

    def _usable(self, given: Any) -> Any:
        if isinstance(given, list):
            return [item._on(None)._held if isinstance(item, OrtValue) else item for item in given]
        held = given._held if isinstance(given, OrtValue) else given
        return held.numpy() if isinstance(held, Tensor) and held.device.name != self.session.device.name else held

    def _session_taking(self, overridden: frozenset[str]) -> Session:
        """Weights are folded and packed at loading, so overriding some takes a session that has them as inputs."""
        if not overridden:
            return self.session
        with self._variants_lock:
            session = self._variants.pop(overridden, None)
            self._variants[overridden] = session or self._loader.load(self.session.device, self._placement, overridden)
            if len(self._variants) > _MOST_VARIANTS:
                del self._variants[next(iter(self._variants))]
            return self._variants[overridden]

    def _stream(self) -> Stream | None:
        """A raw pointer does not say which stream writes it, so follow the likeliest."""
        device = self.session.device
        if self._user_stream or not device.is_gpu:
            return self._user_stream
        streams = (current_stream(library, device.index) for library in ("torch", "cupy"))
        return device.wrap_stream(next((each for each in streams if each is not None), LEGACY_STREAM))

    def _synchronize(self) -> None:
        if stream := self._stream():
            stream.synchronize()

    def _shrink(self, config: Mapping[str, str]) -> None:
        device = self.session.device
        if ("gpu" if device.is_gpu else "cpu") not in config.get(_SHRINK, ""):
            return
        if device.is_gpu:
            held = device.stats()
            if held["reserved"] - held["in_use"] - held["by_purpose"]["staging"] < _WORTH_SHRINKING:
                return
        device.trim()

    def _names(self, output_names: Sequence[str] | None) -> list[str]:
        if isinstance(output_names, str):
            raise TypeError(f"output_names is a list, such as [{output_names!r}], or None for all")
        return list(output_names or (each.name for each in self._signature.outputs))

    def _span(self, name: str) -> contextlib.AbstractContextManager[None]:
        return self._profile.span(name) if self._profile else contextlib.nullcontext()

    def _ep_device(self) -> OrtEpDevice:
        return ep_device(self.session.device.index if self.session.device.is_gpu else None)
