"""What is measured, in the same way on every side."""

import math
import statistics
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zoo import driver
from zoo.catalog import PRECISIONS, Arrays, Subject

Figures = dict[str, Any]
Buffers = dict[str, Any]
#: Runs the network, and waits for it.
Run = Callable[[], object]

WARMING_RUNS = 3


@dataclass(frozen=True)
class Trial:
    subject: Subject
    precision: str
    #: Empty for torch.compile, which needs no file.
    exporter: str
    side: str
    device: str
    #: Words such as "graphed" and "NHWC" for stock, and the executor for indwell.
    variant: str = ""

    @property
    def name(self) -> str:
        parts = self.subject.network.name, self.precision, self.exporter, self.side, self.variant
        return " ".join(filter(None, parts))

    @property
    def model_file(self) -> Path:
        return self.subject.model_file(self.precision, self.exporter)


def relative_error(actual: Arrays, truth: Arrays) -> float:
    """The L2 error of the worst output."""
    errors = []
    for name, expected in truth.items():
        if actual[name].shape != expected.shape:
            raise ValueError(f"{name} has the shape {actual[name].shape}, not {expected.shape}")
        error = float(np.linalg.norm(actual[name].astype(np.float32) - expected) / np.linalg.norm(expected))
        errors.append(error if math.isfinite(error) else math.inf)
    return max(errors)


def elapsed_ms(run: Run) -> float:
    begun = time.perf_counter()
    run()
    return (time.perf_counter() - begun) * 1000


def median_ms(run: Run, seconds: float) -> float:
    end, times = time.perf_counter() + seconds, [elapsed_ms(run) for _ in range(3)]
    while time.perf_counter() < end:
        times.append(elapsed_ms(run))
    return statistics.median(times)


class Side(ABC):
    """The scheduler calls `load`, `warm_up`, `time` and `other_shape` in this order, and merges their figures."""

    def __init__(self, trial: Trial) -> None:
        self.trial, self.subject = trial, trial.subject
        self.on_gpu = trial.device != "cpu"
        if self.on_gpu:
            driver.open_context()

    @abstractmethod
    def load(self) -> Figures:
        """Up to the end of the first run."""

    @abstractmethod
    def warm_up(self) -> Figures:
        """Leaves in `self.warm_run` what is to be timed: the usual shape, or all of a decoder's tokens."""

    warm_run: Run

    def time(self, seconds: float) -> Figures:
        median_ms(self.warm_run, seconds / 4)  # an idle card's clocks are low
        return {"warm_ms": median_ms(self.warm_run, seconds)}


class OnnxSide(Side):
    """A side that reads the exported file, and takes any shape."""

    def __init__(self, trial: Trial) -> None:
        super().__init__(trial)
        self.buffer_bytes = 0

    @abstractmethod
    def open_model(self) -> None: ...

    @abstractmethod
    def allocate(self, like: NDArray[Any]) -> Any: ...

    @abstractmethod
    def write(self, buffer: Any, values: NDArray[Any]) -> None: ...

    @abstractmethod
    def read(self, buffer: Any) -> NDArray[Any]: ...

    @abstractmethod
    def bind(self, inputs: Buffers, outputs: Buffers, *, usual: bool = False) -> Run: ...

    @abstractmethod
    def bind_decoding(self, steps: list[Buffers], logits: Buffers) -> Run: ...

    def describe(self) -> Figures:
        return {}

    def upload(self, arrays: Arrays) -> Buffers:
        buffers = {name: self.allocate(values) for name, values in arrays.items()}
        for name, values in arrays.items():
            self.write(buffers[name], np.ascontiguousarray(values))
            self.buffer_bytes += values.nbytes
        return buffers

    def blanks(self, truth: Arrays) -> Arrays:
        return {name: np.full(each.shape, np.nan, PRECISIONS[self.trial.precision]) for name, each in truth.items()}

    def error(self, outputs: Buffers, truth: Arrays) -> float:
        return relative_error({name: self.read(buffer) for name, buffer in outputs.items()}, truth)

    def warm_error(self, run: Run, outputs: Buffers, truth: Arrays) -> float:
        """Later runs take another path than the first, and must not be able to pass on its results."""
        for _ in range(WARMING_RUNS):
            run()
        for name, blank in self.blanks(truth).items():
            self.write(outputs[name], blank)
        run()
        return self.error(outputs, truth)

    def load(self) -> Figures:
        self.truth = self.subject.truth(0)
        self.inputs = self.upload(self.subject.inputs(0, self.trial.precision))
        self.outputs = self.upload(self.blanks(self.truth))
        opening = elapsed_ms(self.open_model)
        running = elapsed_ms(self.bind(self.inputs, self.outputs))
        errors = {"first": self.error(self.outputs, self.truth)}
        return {"load_ms": opening + running, "first_run_ms": running, "errors": errors, **self.describe()}

    def warm_up(self) -> Figures:
        self.warm_run = self.bind(self.inputs, self.outputs, usual=True)
        errors = {"warm": self.warm_error(self.warm_run, self.outputs, self.truth)}
        figures: Figures = {"errors": errors}
        if self.subject.form.decoded_tokens:
            truth = self.subject.truth("decoded")
            logits = self.upload(self.blanks(truth))
            self.warm_run = self.bind_decoding(list(map(self.upload, self.subject.decoding_steps())), logits)
            figures["first_decoding_ms"] = elapsed_ms(self.warm_run)
            errors["first decoding"] = self.error(logits, truth)
            errors["decoding"] = self.warm_error(self.warm_run, logits, truth)
        return {**figures, "buffers_mib": self.buffer_bytes / 2**20}

    def other_shape(self, shape: int, seconds: float) -> Figures:
        label = "x".join(map(str, self.subject.form.sizes[shape].values()))
        truth = self.subject.truth(shape)
        outputs = self.upload(self.blanks(truth))
        run = self.bind(self.upload(self.subject.inputs(shape, self.trial.precision)), outputs)
        if seconds:
            self.warm_run()  # the card has idled while the inputs were made
        first_ms = elapsed_ms(run)
        errors = {f"{label} first": self.error(outputs, truth), label: self.warm_error(run, outputs, truth)}
        if not seconds:
            return {"errors": errors}
        return {"errors": errors, "new_shapes": {label: {"first_ms": first_ms, "warm_ms": median_ms(run, seconds)}}}
