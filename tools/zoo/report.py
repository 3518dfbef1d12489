"""Results as they come, as JSON, and as one table."""

import json
import math
import statistics
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from zoo.catalog import EXPORTERS, NETWORKS, PRECISIONS
from zoo.sides.base import Figures, Trial

TOLERANCE = 0.02
SUMMARY_CHARACTERS = 7900


@dataclass
class Result:
    trial: Trial
    figures: Figures = field(default_factory=dict)
    failure: str = ""

    def merge(self, figures: Figures) -> None:
        for key, value in figures.items():
            self.figures[key] = self.figures.get(key, {}) | value if isinstance(value, dict) else value

    def get(self, key: str) -> float | None:
        """A figure, or one that follows from them."""
        if key == "error":
            return max(self.figures.get("errors", {}).values(), default=None)
        if key == "new_shape_extra_ms":
            shapes = self.figures.get("new_shapes", {}).values()
            return max((each["first_ms"] - each["warm_ms"] for each in shapes), default=None)
        return self.figures.get(key)

    @property
    def fault(self) -> str:
        errors = self.figures.get("errors", {})
        wrong = ", ".join(f"{where} {error:.2g}" for where, error in errors.items() if error > TOLERANCE)
        return self.failure or (wrong and f"wrong: {wrong}")

    @property
    def has_valid_time(self) -> bool:
        """A fault at another shape leaves the time of the usual one standing."""
        errors = self.figures.get("errors", {})
        return "warm_ms" in self.figures and errors.get("decoding", errors.get("warm", math.inf)) <= TOLERANCE

    def second_try(self) -> Trial | None:
        """Stock does without a graph where that fails."""
        if self.has_valid_time or "graphed" not in self.trial.variant or not self.figures.get("graphed"):
            return None
        return replace(self.trial, variant=self.trial.variant.replace("graphed", "bound"))


def short(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}" if abs(value) >= 1 else f"{value:.3f}"


def formatted(key: str, value: float | None) -> str:
    if value is not None and key == "error":
        return f"{value:.1e}".replace("e-0", "e-")
    if value is not None and key in ("memory_mib", "steps", "load_ms"):
        return f"{value:.0f}"
    return short(value)


class Report:
    def __init__(self, folder: Path, about: dict[str, Any]) -> None:
        self.folder, self.about = folder, about
        self.results: list[Result] = []
        self.failures: dict[str, str] = {}
        self.writing_seconds: dict[str, float] = {}
        self.begun = time.monotonic()
        self.lock = threading.Lock()
        folder.mkdir(parents=True, exist_ok=True)

    def say(self, line: str) -> None:
        print(f"{time.monotonic() - self.begun:4.0f} s {line}\n", end="", flush=True)

    def log(self, file: str, heading: str, text: str) -> None:
        with self.lock, (self.folder / file).open("a") as log:
            log.write(f"===== {heading}\n{text}\n")

    def written(self, name: str, seconds: float) -> None:
        self.writing_seconds[name] = seconds
        self.say(f"wrote {name} in {seconds:.0f} s")

    def fail(self, name: str, why: str) -> None:
        self.failures[name] = why.partition("\n")[0]
        self.say(f"FAILED {name}: {self.failures[name][:300]}")
        self.log("zoo-failures.log", name, why)

    def command(self, name: str, command: str, status: int, output: str) -> None:
        self.log("zoo-commands.log", f"{name}: {command}", output)
        if status:
            self.fail(f"command on {name}", f"status {status}: {' '.join(output.split())[-200:]}")
        else:
            self.say(f"ran the command on {name}")

    def add(self, result: Result) -> None:
        self.results.append(result)
        if result.fault:
            self.fail(result.trial.name, result.fault)
        else:
            shown = [key for key in ("warm_ms", "error") if result.get(key) is not None]
            self.say(
                f"ok {result.trial.name}: {', '.join(f'{key} {formatted(key, result.get(key))}' for key in shown)}"
            )

    def save(self) -> None:
        trials = [
            {
                "network": result.trial.subject.network.name,
                **{key: getattr(result.trial, key) for key in ("precision", "exporter", "side", "variant")},
                "sizes": result.trial.subject.form.sizes[0],
                **result.figures,
                "fault": result.fault.partition("\n")[0],
            }
            for result in self.results
        ]
        whole = {**self.about, "trials": trials, "failures": self.failures, "writing_seconds": self.writing_seconds}
        strict = json.loads(json.dumps(whole), parse_constant=lambda _: None)  # JSON has no infinity
        (self.folder / "zoo.json").write_text(json.dumps(strict, indent=1))

    def candidates(self, row: tuple[str, str], exporter: str, side: str) -> list[Result]:
        return [
            result
            for result in self.results
            if (result.trial.subject.network.name, result.trial.precision) == row
            and result.trial.side == side
            and result.trial.exporter in (exporter, "")
        ]

    def best(self, row: tuple[str, str], exporter: str, side: str) -> Result | None:
        return min(
            self.candidates(row, exporter, side),
            key=lambda result: result.figures["warm_ms"] if result.has_valid_time else math.inf,
            default=None,
        )

    def ratio(self, row: tuple[str, str], exporter: str, peer: str) -> float | None:
        ours, theirs = self.best(row, exporter, "indwell"), self.best(row, exporter, peer)
        if ours and theirs and ours.has_valid_time and theirs.has_valid_time:
            return float(theirs.figures["warm_ms"] / ours.figures["warm_ms"])
        return None

    def cell(self, side: str, key: str) -> Callable[[tuple[str, str], str], str]:
        def text(row: tuple[str, str], exporter: str) -> str:
            if key == "ratio":
                return f"{ratio:.2f}" if (ratio := self.ratio(row, exporter, side)) else "-"
            if not (result := self.best(row, exporter, side)):
                return "-"
            if key == "load_ms" and "warm_ms" not in result.figures:  # a check's timings mean nothing
                return "-"
            value = formatted(key, result.get(key))
            if key == "error" and result.fault:
                return "FAIL" if result.failure else f"{value}!"
            if key == "warm_ms" and value != "-" and result.figures.get("graphed") is False:
                return f"{value}u"
            return f"{value}~" if key == "load_ms" and value != "-" and not result.get("loaded_alone") else value

        return text

    def table(self, rows: Sequence[tuple[str, str]], exporters: Sequence[str]) -> str:
        keys = {"ms": "warm_ms", "x": "ratio", "new+": "new_shape_extra_ms", "load": "load_ms", "MiB": "memory_mib"}
        keys |= {"steps": "steps", "err": "error"}
        shown = {"indwell": "ms new+ load MiB steps err", "portable": "ms x", "stock": "ms x load err"}
        shown["compile"] = "ms x err"
        columns = [["", *(f"{network} {precision[2:]}" for network, precision in rows)]]
        for side, headings in shown.items():
            prefix = f"{side}:"
            for heading in headings.split():
                text, per_file = self.cell(side, keys[heading]), side != "compile" or heading == "x"
                cells = ["/".join(text(row, each) for each in (exporters if per_file else [""])) for row in rows]
                if any(cell.strip("-/") for cell in cells):
                    columns.append([prefix + heading, *cells])
                    prefix = ""
        widths = [max(map(len, column)) for column in columns]
        lines = list(zip(*columns, strict=True))
        aligned = "\n".join(" ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
        return aligned if len(aligned) < SUMMARY_CHARACTERS - 1200 else "\n".join(map(" ".join, lines))

    def means(self, rows: Sequence[tuple[str, str]], exporters: Sequence[str]) -> list[str]:
        lines = []
        for peer in ("stock", "compile", "portable"):
            for precision in PRECISIONS:
                ratios = [self.ratio(row, each, peer) for row in rows if row[1] == precision for each in exporters]
                if known := [ratio for ratio in ratios if ratio]:
                    mean = statistics.geometric_mean(known)
                    lines.append(
                        f"{peer} {precision}: mean {mean:.2f} of {len(known)}, {min(known):.2f} to {max(known):.2f}"
                    )
        return lines

    def narrowing(self) -> list[str]:
        """Each fp32 file under precision="fp16": time and error over the fp16 export's, and memory over its own."""

        def over(ours: Result, precision: str, key: str) -> str:
            theirs = self.best((ours.trial.subject.network.name, precision), ours.trial.exporter, "indwell")
            a, b = ours.get(key), theirs.get(key) if theirs else None
            return f"{a / b:.2f}" if a is not None and b else "-"

        lines = []
        for each in self.results:
            if narrowing := each.figures.get("narrowing"):
                name = f"{each.trial.subject.network.name} {each.trial.exporter}"
                ratios = over(each, "fp16", "warm_ms"), over(each, "fp16", "error"), over(each, "fp32", "held_mib")
                counts = len(narrowing["fp32_products"]) if narrowing["active"] else "all", narrowing["redone_runs"]
                lines.append(" ".join(map(str, (name, short(each.get("warm_ms")), *ratios, *counts))))
        heading = "narrowed: ms, time/fp16's, error/fp16's, memory/fp32's, products left in fp32, runs redone"
        return [heading, *lines] if lines else []

    def summary(self) -> str:
        trials = [result.trial for result in self.results]
        present = {(trial.subject.network.name, trial.precision) for trial in trials}
        rows = [(name, precision) for precision in PRECISIONS for name in NETWORKS if (name, precision) in present]
        exporters = [each for each in EXPORTERS if any(trial.exporter == each for trial in trials)]
        lines = []
        if rows:
            legend = "x: their time over ours. new+: ms more at first sight. u: no graph. ~: beside other work."
            lines += [
                f"Cells: {'/'.join(exporters) or 'no file'}. {legend}",
                *self.narrowing(),
                self.table(rows, exporters),
                *self.means(rows, exporters),
            ]
        if foreign := {name for result in self.results for name in result.figures.get("foreign_libraries", [])}:
            lines.append(f"indwell's processes had loaded: {', '.join(sorted(foreign))}")
        lines.append(f"{len(self.failures)} failures in {time.monotonic() - self.begun:.0f} s")
        by_reason: dict[str, list[str]] = {}
        for name, why in self.failures.items():
            by_reason.setdefault(why[:160], []).append(name)
        lines += [
            f"{names[0]}{f' and {len(names) - 1} more' if names[1:] else ''}: {why}" for why, names in by_reason.items()
        ]
        return "\n".join(lines)[:SUMMARY_CHARACTERS]
