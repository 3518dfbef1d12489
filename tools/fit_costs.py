"""Fit the cost model that chooses products' tilings, and write its numbers into src/engine/cost_table.hpp.

It reads what `INDWELL_SWEEP_TILINGS=1 indwell profile MODEL --json` prints, for any number of models. Those of
the portable kernels fit a column of their own. Needs SciPy.
"""

import argparse
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

TABLE = Path(__file__).resolve().parents[1] / "src/engine/cost_table.hpp"
ROW = re.compile(r"X\((\w+), (k\w+), ([-+.e\d]+), ([-+.e\d]+)\)")
BOUNDS = ("kSerial", "kLatency", "kThroughput", "kCache")

Floats = NDArray[np.float64]


@dataclass
class Trials:
    """A row for each timed tiling. Those of one product are together, from its entry of `starts` on."""

    terms: Floats
    microseconds: Floats
    starts: NDArray[np.intp]

    def spread(self, of_products: Floats) -> Floats:
        return np.repeat(of_products, np.diff([*self.starts, len(self.terms)]), axis=0)

    def best(self) -> Floats:
        return np.minimum.reduceat(self.microseconds, self.starts)


def read_trials(files: list[Path], names: list[str], *, portable: bool) -> Trials | None:
    products: dict[tuple[int, ...], list[dict[str, Any]]] = {}
    for file in files:
        for sweep in json.loads(file.read_text()).get("sweeps", []):
            if sweep["portable"] == portable:
                products.setdefault(tuple(sweep["problem"]), sweep["trials"])
    if not products:
        return None
    trials = [trial for each in products.values() for trial in each]
    return Trials(
        np.array([[trial["terms"].get(name, 0) for name in names] for trial in trials], float),
        np.array([trial["microseconds"] for trial in trials]),
        np.cumsum([0, *map(len, products.values())])[:-1],
    )


def estimate(trials: Trials, bounds: NDArray[np.intp], costs: Floats) -> tuple[Floats, Floats]:
    """As cost_model.cpp does. Also gives the slope of its logarithm along each cost."""
    sums = trials.terms @ (costs[:, None] * (bounds[:, None] == np.arange(len(BOUNDS))))
    largest = np.linalg.norm(sums[:, 1:], axis=1) + 1e-9
    time = sums[:, 0] + largest
    shares = np.column_stack([np.ones_like(time), sums[:, 1:] / largest[:, None]])
    return time, trials.terms * shares[:, bounds] / time[:, None]


def fit(trials: Trials, bounds: NDArray[np.intp], costs: Floats) -> Floats:
    """Only differences within a product choose anything, and those near its best matter most."""
    weights = (trials.spread(trials.best()) / trials.microseconds) ** 2

    def within_products(values: Floats) -> Floats:
        means = (
            np.add.reduceat(values * weights[:, None], trials.starts) / np.add.reduceat(weights, trials.starts)[:, None]
        )
        return np.asarray((values - 0.6 * trials.spread(means)) * weights[:, None])

    def errors(tried: Floats) -> Floats:
        return within_products(np.log(estimate(trials, bounds, tried)[0] / trials.microseconds)[:, None])[:, 0]

    def slopes(tried: Floats) -> Floats:
        return within_products(estimate(trials, bounds, tried)[1])

    fitted = least_squares(errors, costs + 1e-4, slopes, bounds=(0, np.inf), x_scale="jac", max_nfev=25).x
    return np.where(trials.terms.any(axis=0), fitted, costs)


def regret(trials: Trials, times: Floats) -> float:
    """The geometric mean of the chosen tiling's time over the best one's."""
    chosen = [
        start + np.argmin(each) for start, each in zip(trials.starts, np.split(times, trials.starts[1:]), strict=True)
    ]
    return float(np.exp(np.log(trials.microseconds[chosen] / trials.best()).mean()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("profiles", nargs="+", type=Path)
    profiles, table = parser.parse_args().profiles, TABLE.read_text()
    names, bound_names, *columns = zip(*ROW.findall(table), strict=True)
    bounds = np.array([BOUNDS.index(bound) for bound in bound_names])
    costs = np.array(columns, float)
    swept = {column: read_trials(profiles, list(names), portable=bool(column)) for column in range(len(costs))}
    if not any(swept.values()):
        raise SystemExit("these profiles have no sweeps: make them with INDWELL_SWEEP_TILINGS=1")
    for column, trials in swept.items():
        if not trials:
            continue
        before = regret(trials, estimate(trials, bounds, costs[column])[0])
        costs[column] = fit(trials, bounds, costs[column]).round(5)
        after = regret(trials, estimate(trials, bounds, costs[column])[0])
        print(f"{len(trials.terms):,} {'portable ' * column}tilings of {len(trials.starts):,} products.", end=" ")
        print(f"The chosen one's time over the best's: {before:.3f} before, and {after:.3f} after")
    fitted = {name: ", ".join(f"{cost:.3g}" for cost in each) for name, each in zip(names, costs.T, strict=True)}
    TABLE.write_text(ROW.sub(lambda row: f"X({row[1]}, {row[2]}, {fitted[row[1]]})", table))


if __name__ == "__main__":
    main()
