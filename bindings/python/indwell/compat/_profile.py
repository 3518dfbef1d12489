"""A record of a session's loading and runs, in the format of Chrome's tracing."""

import contextlib
import json
import os
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_MOST_EVENTS = 1_000_000


class Profile:
    def __init__(self, prefix: str) -> None:
        self.start_time_ns = time.time_ns()
        self._path = f"{prefix}_{time.strftime('%Y-%m-%d_%H-%M-%S')}_{self.start_time_ns // 1000 % 10**6:06}.json"
        self._origin = time.perf_counter_ns()
        self._events: list[dict[str, Any]] = []

    @contextlib.contextmanager
    def span(self, name: str) -> Iterator[None]:
        start = time.perf_counter_ns()
        yield
        times = {"ts": (start - self._origin) // 1000, "dur": (time.perf_counter_ns() - start) // 1000}
        where = {"pid": os.getpid(), "tid": threading.get_native_id()}
        if len(self._events) < _MOST_EVENTS:
            self._events.append({"cat": "Session", "name": name, "ph": "X", **times, **where, "args": {}})

    def write(self) -> str:
        Path(self._path).write_text(json.dumps(self._events, indent=0))
        return self._path
