"""Processes that take calls one at a time, so that a crash or a hang loses only one result."""

import contextlib
import importlib
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Mapping
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Self

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["zoo.preload"])


class WorkerError(Exception):
    """Its first line is the reason, and the rest the details."""


def serve(connection: Connection, log: str, environment: Mapping[str, str]) -> None:
    """A request names `module:function`, or else a method of what the last such function returned."""
    os.setpgid(0, 0)
    os.environ.update(environment)
    for output in (1, 2):
        os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), output)
    made = None
    with contextlib.suppress(EOFError):
        while True:
            name, arguments = connection.recv()
            module, _, function = name.rpartition(":")
            try:
                if module:
                    made = getattr(importlib.import_module(module), function)(*arguments)
                connection.send((True, None if module else getattr(made, function)(*arguments)))
            except Exception as error:
                cause = error.__cause__ or error
                reason = " ".join(f"{type(cause).__name__}: {cause}".split())
                connection.send((False, f"{reason}\n{traceback.format_exc()}"))


class Worker:
    """`forked` ones start at once with PyTorch loaded. The others are new interpreters that have loaded nothing."""

    def __init__(self, *, forked: bool, deadline: float, environment: Mapping[str, str] | None = None) -> None:
        if time.monotonic() >= deadline:
            raise WorkerError("not run before the deadline")
        self.deadline = deadline
        self.connection, theirs = multiprocessing.Pipe()
        descriptor, self.log = tempfile.mkstemp(".log", "zoo-")
        os.close(descriptor)
        self.process: Any
        with theirs:
            if forked:
                self.process = FORKS.Process(target=serve, args=(theirs, self.log, environment or {}))
                self.process.start()
            else:
                self.process = subprocess.Popen(
                    [sys.executable, "-m", __name__, str(theirs.fileno()), self.log],
                    pass_fds=[theirs.fileno()],
                    env={**os.environ, **(environment or {})},
                )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def call(self, name: str, *arguments: Any, limit: float) -> Any:
        limit = max(0, min(limit, self.deadline - time.monotonic()))
        try:
            self.connection.send((name, arguments))
            if not self.connection.poll(limit):
                raise WorkerError(f"{name} timed out after {limit:.0f} s\n{self.output()}")
            succeeded, answer = self.connection.recv()
        except (EOFError, OSError):
            raise WorkerError(f"{name} crashed with status {self.wait()}\n{self.output()}") from None
        if not succeeded:
            raise WorkerError(f"{answer}{self.output()}")
        return answer

    def output(self) -> str:
        return Path(self.log).read_text(errors="replace")[-4000:]

    def wait(self) -> int | None:
        """The exit status, or None for a process that is stuck in the driver."""
        if isinstance(self.process, subprocess.Popen):
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(10)
            return self.process.returncode
        self.process.join(10)
        status: int | None = self.process.exitcode
        return status

    def stop(self) -> None:
        if self.connection.closed:
            return
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)  # with any compilers that it started
        self.process.kill()
        self.wait()
        self.connection.close()
        os.unlink(self.log)


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])), sys.argv[2], {})
