"""Exports, checks and times many networks in as little wall time as it can."""

import argparse
import contextlib
import os
import shlex
import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

from zoo import driver
from zoo.catalog import SLOWEST_TO_EXPORT, Subject
from zoo.report import Report, Result
from zoo.sides.base import Trial
from zoo.workers import Worker, WorkerError

# In the order that they run: the quickest first, so that a deadline costs least.
SIDES = {
    "indwell": "zoo.sides.ours:Indwell",
    "narrowed": "zoo.sides.ours:Narrowed",
    "portable": "zoo.sides.ours:Portable",
    "stock": "zoo.sides.stock:Stock",
    "compile": "zoo.sides.compiled:Compiled",
}
OURS = ("indwell", "narrowed", "portable")


class Schedule:
    def __init__(self, options: argparse.Namespace, subjects: Sequence[Subject], report: Report) -> None:
        self.options, self.subjects, self.report = options, subjects, report
        self.on_gpu = options.device != "cpu"
        self.deadline = time.monotonic() + options.deadline
        #: For work that keeps a core busy for long. Checks have their own threads, so as not to queue behind it.
        self.cores = ThreadPoolExecutor(options.jobs)
        #: Whether each file was written. A subject's truth goes by its first file.
        self.files: dict[Path, Future[bool]] = {}
        self.bare_context_mib = 0.0

    def torch_worker(self, *, needs_gpu: bool) -> Worker:
        if not needs_gpu:
            return Worker(forked=True, deadline=self.deadline, environment={"CUDA_VISIBLE_DEVICES": ""})
        worker = Worker(forked=True, deadline=self.deadline)
        try:
            worker.call("zoo.driver:open_context", limit=self.options.timeout)
            worker.call("torch.cuda:init", limit=self.options.timeout)
        except WorkerError as error:  # some import started CUDA, which does not survive a fork
            worker.stop()
            self.report.say(f"starting a worker afresh: {str(error).splitlines()[0]}")
            return Worker(forked=False, deadline=self.deadline)
        return worker

    def write_file(self, file: Path, function: str, *arguments: Any, needs_gpu: bool = False) -> None:
        def write() -> bool:
            if file.exists():
                return True
            try:
                with self.torch_worker(needs_gpu=needs_gpu) as worker:
                    begun = time.monotonic()
                    worker.call(function, *arguments, limit=self.options.build_timeout)
                    self.report.written(file.stem, time.monotonic() - begun)
            except WorkerError as error:
                self.report.fail(file.stem, str(error))
                return False
            return True

        if file not in self.files:
            self.files[file] = self.cores.submit(write)

    def start_exports(self, subjects: Sequence[Subject], exporter: str) -> None:
        wanted = self.options.sides != ["compile"] or self.options.each
        if wanted and exporter in self.options.exporters:
            for subject in subjects:
                for precision in self.options.precisions:
                    file = subject.model_file(precision, exporter)
                    self.write_file(file, "zoo.export:export", subject, precision, exporter)

    def start_files(self) -> None:
        """The slowest go first, so that no core is left working alone; then what lets checks begin."""
        slowest = [each for name in SLOWEST_TO_EXPORT for each in self.subjects if each.network.name == name]
        self.start_exports(slowest, "dynamo")
        if self.options.sides or self.options.save_inputs:
            for subject in self.subjects:
                arguments = subject, self.options.device
                self.write_file(subject.truth_file(0), "zoo.export:write_truth", *arguments, needs_gpu=self.on_gpu)
        self.start_exports(self.subjects, "script")
        self.start_exports(self.subjects, "dynamo")

    def variants(self, side: str, subject: Subject) -> list[str]:
        if side != "stock":
            return [self.options.executor if side in OURS else ""]
        if not self.on_gpu or self.options.check or subject.form.decoded_tokens:
            return ["bound"]
        if not any(len(given.dimensions) == 4 for given in subject.form.inputs):
            return ["graphed"]
        searches = ["", " exhaustive"] if self.options.exhaustive else [""]
        return [f"graphed{layout}{search}" for layout in ("", " NHWC") for search in searches]

    def trials(self) -> list[Trial]:
        return [
            Trial(subject, precision, exporter, side, self.options.device, variant)
            for side in SIDES
            if side in self.options.sides
            for exporter in ([""] if side == "compile" else self.options.exporters)
            for subject in self.subjects
            for precision in self.options.precisions
            if side != "narrowed" or precision == "fp32"
            for variant in self.variants(side, subject)
        ]

    def needed_files(self, trial: Trial) -> list[Future[bool]]:
        return [self.files[trial.subject.truth_file(0)], *([self.files[trial.model_file]] if trial.exporter else [])]

    def start_side(self, trial: Trial) -> Worker:
        if trial.side == "compile":
            return self.torch_worker(needs_gpu=self.on_gpu)
        if not all(file.result() for file in self.needed_files(trial)):
            raise WorkerError("no model, or no truth")
        environment = {}
        if trial.side == "stock":  # NVIDIA's libraries are beside ONNX Runtime's
            folders = [os.getenv("INDWELL_ONNXRUNTIME"), os.getenv("LD_LIBRARY_PATH")]
            environment["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, folders))
        return Worker(forked=False, deadline=self.deadline, environment=environment)

    def ask(self, worker: Worker, result: Result, method: str, *arguments: Any) -> None:
        limit = self.options.timeout if result.trial.side in OURS else self.options.build_timeout
        result.merge(worker.call(method, *arguments, limit=limit) or {})

    def loads_alone(self, trial: Trial) -> bool:
        is_spare = self.is_quick(trial) and "NHWC" in trial.variant  # its twin gives the figure
        return not self.options.check and trial.side in self.options.load_alone and not is_spare

    def load(self, worker: Worker, result: Result) -> None:
        self.ask(worker, result, "load")
        self.ask(worker, result, "warm_up")
        result.figures["loaded_alone"] = self.loads_alone(result.trial)

    def prepare(self, result: Result) -> Worker | None:
        """All that may run beside other work."""
        worker = None
        try:
            worker = self.start_side(result.trial)
            self.ask(worker, result, SIDES[result.trial.side], result.trial)
            if not self.loads_alone(result.trial):
                self.load(worker, result)
        except WorkerError as error:
            result.failure = str(error)
            if worker:
                worker.stop()
            return None
        return worker

    def is_quick(self, trial: Trial) -> bool:
        return self.options.quick and not self.options.check and trial.side not in OURS

    def finish(self, worker: Worker | None, result: Result) -> None:
        """Unless this is only a check, nothing else may be running. A quick trial's worker is left to its wave."""
        if worker:
            try:
                self.measure(worker, result)
            except WorkerError as error:
                result.failure = str(error)
            if result.failure or not self.is_quick(result.trial):
                worker.stop()
            if "free_mib" in result.figures:
                # What a process holds is what its end gives back. Containers hide each process's own account.
                held = driver.settled_free_mib() - result.figures.pop("free_mib") - self.bare_context_mib
                result.figures["memory_mib"] = held - result.figures.get("buffers_mib", 0)
        self.report.add(result)

    def measure(self, worker: Worker, result: Result) -> None:
        trial, seconds = result.trial, 0 if self.options.check else self.options.seconds
        if self.loads_alone(trial):
            self.load(worker, result)
        if seconds:
            self.ask(worker, result, "time", seconds)
            if self.on_gpu and not self.is_quick(trial):
                result.figures["free_mib"] = driver.free_mib()
        if trial.side == "compile":
            wait(self.needed_files(trial))
            self.ask(worker, result, "check")
        elif not self.is_quick(trial):
            for shape in range(1, len(trial.subject.form.sizes)):
                self.ask(worker, result, "other_shape", shape, seconds / 5)

    def check_all(self) -> None:
        """Each trial starts as soon as its files are there."""

        def check(trial: Trial) -> None:
            result = Result(trial)
            self.finish(self.prepare(result), result)

        waiting, running = self.trials(), []
        with ThreadPoolExecutor(self.options.jobs) as pool:
            while waiting:
                ready = [trial for trial in waiting if all(file.done() for file in self.needed_files(trial))]
                running += [pool.submit(check, trial) for trial in ready]
                waiting = [trial for trial in waiting if trial not in ready]
                time.sleep(0.05)
        for future in running:
            future.result()

    def measure_bare_context(self) -> None:
        with contextlib.suppress(WorkerError), Worker(forked=False, deadline=self.deadline) as worker:
            worker.call("zoo.driver:open_context", limit=self.options.timeout)
            before = driver.free_mib()
            worker.stop()
            self.bare_context_mib = driver.settled_free_mib() - before
        self.report.about.update(card=driver.card_name(), bare_context_mib=self.bare_context_mib)

    def time_all(self) -> None:
        """In waves that fit the card: each is prepared all at once, and then timed one process at a time."""
        waiting = self.trials()
        if self.on_gpu and waiting:
            driver.open_context()
            self.measure_bare_context()
        self.start_files()
        while waiting:
            results = [Result(trial) for trial in waiting[: self.options.resident]]
            del waiting[: len(results)]
            workers = list(self.cores.map(self.prepare, results))
            wait(self.files.values())
            try:
                for worker, result in zip(workers, results, strict=True):
                    self.finish(worker, result)
                    if second_try := result.second_try():
                        waiting.append(second_try)
            finally:
                self.report.save()
                list(self.cores.map(Worker.stop, filter(None, workers)))

    def commands(self) -> Iterator[tuple[str, str]]:
        for subject in self.subjects:
            sizes = subject.form.sizes[0]
            shapes = [f"--shape {each.name}={'x'.join(map(str, each.shape(sizes)))}" for each in subject.form.inputs]
            for precision in self.options.precisions:
                for exporter in self.options.exporters:
                    if (file := subject.model_file(precision, exporter)).exists():
                        name = f"{subject.network.name}.{precision}.{exporter}"
                        command = self.options.each.replace("{shapes}", " ".join(shapes)).replace("{name}", name)
                        yield name, command.replace("{model}", shlex.quote(str(file)))

    def run_command(self, named: tuple[str, str]) -> None:
        name, command = named
        limit = min(self.options.timeout, self.deadline - time.monotonic())
        if limit <= 0:
            self.report.fail(f"command on {name}", "not run before the deadline")
            return
        pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "errors": "replace"}
        with subprocess.Popen(command, shell=True, process_group=0, **pipes) as child:
            try:
                output = child.communicate(timeout=limit)[0]
            except subprocess.TimeoutExpired:
                os.killpg(child.pid, signal.SIGKILL)
                output = f"{child.communicate()[0]}\ntimed out"
        self.report.command(name, command, child.returncode, output)

    def run(self) -> None:
        if self.options.check:
            self.start_files()
            self.check_all()
        else:
            self.time_all()
        wait(self.files.values())
        if self.options.each:
            with ThreadPoolExecutor(self.options.jobs if self.options.check else 1) as pool:
                list(pool.map(self.run_command, self.commands()))
