"""indwell."""

import os
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import indwell
from zoo.sides.base import Buffers, Figures, OnnxSide, Run, Trial

FOREIGN_LIBRARY = re.compile(r"/lib(onnxruntime|cublas|cudnn|cudart|nvrtc|torch)")


class Indwell(OnnxSide):
    precision = "model"

    def __init__(self, trial: Trial) -> None:
        super().__init__(trial)
        self.device = indwell.Device(trial.device)
        self.stream = self.device.create_stream()

    def open_model(self) -> None:
        options: dict[str, Any] = {} if self.trial.variant == "auto" else {"executor": self.trial.variant}
        if self.precision != "model":
            options["precision"] = self.precision
        self.session = indwell.Session(self.trial.model_file, self.device, **options)

    def describe(self) -> Figures:
        description = self.session.describe()
        return {
            "executor": description.get("executor"),
            "steps": (description.get("engine") or {}).get("steps"),
            "foreign_libraries": sorted(set(FOREIGN_LIBRARY.findall(Path("/proc/self/maps").read_text()))),
        }

    def warm_up(self) -> Figures:
        figures, held = super().warm_up(), self.session.stats()["by_purpose"]
        return {**figures, "held_mib": (held["weights"] + held["scratch"]) / 2**20}

    def allocate(self, like: NDArray[Any]) -> indwell.Tensor:
        return indwell.Tensor.empty(self.device, like.shape, like.dtype)

    def write(self, buffer: indwell.Tensor, values: NDArray[Any]) -> None:
        buffer._handle.write(values.reshape(-1).view(np.uint8))

    def read(self, buffer: indwell.Tensor) -> NDArray[Any]:
        return buffer.numpy()

    def bind(self, inputs: Buffers, outputs: Buffers, *, usual: bool = False, state: Any = None) -> Run:
        """Below `Session.run`, whose checks in Python would be timed on this side alone."""
        sources, places = ([(name, each._handle) for name, each in buffers.items()] for buffers in (inputs, outputs))
        session, stream = self.session._handle, self.stream._handle

        def run() -> None:
            session.run(stream, sources, places, state, False)
            stream.synchronize()

        return run

    def bind_decoding(self, steps: list[Buffers], logits: Buffers) -> Run:
        feedback, text = self.subject.form.feedback, self.subject.whole_text(self.trial.precision)
        state = self.session.create_state(feedback, {name: text[name] for name in feedback.values()})
        runs = [self.bind(inputs, logits, state=state) for inputs in steps]

        def decode() -> None:
            state.reset()
            for run in runs:
                run()

        return decode


class Portable(Indwell):
    """With the kernels and the shared memory of a GeForce card."""

    def __init__(self, trial: Trial) -> None:
        os.environ["INDWELL_PORTABLE"] = "1"
        super().__init__(trial)


class Narrowed(Indwell):
    """The fp32 file, on halves."""

    precision = "fp16"

    def warm_up(self) -> Figures:
        return {**super().warm_up(), "narrowing": self.session.describe()["precision"]}
