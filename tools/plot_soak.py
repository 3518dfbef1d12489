"""Draw the soak.csv that `indwell-benchmarks soak` leaves: plot_soak.py soak.csv docs/images/soak.png

Needs matplotlib.
"""

import csv
import importlib
import sys
from pathlib import Path

LABELS = {"stock": "Stock ONNX Runtime, for one minute", "indwell": "indwell, with a budget of 384 MiB"}


def main(source: str, target: str) -> None:
    pyplot = importlib.import_module("matplotlib.pyplot")
    rows = list(csv.DictReader(Path(source).read_text().splitlines()))
    figure, axes = pyplot.subplots(figsize=(8, 3.6), layout="constrained")
    for who, label in LABELS.items():
        own = [row for row in rows if row["who"] == who]
        axes.plot([int(row["shapes"]) for row in own], [float(row["mib"]) for row in own], label=label)
    axes.set(xlabel="Distinct shapes run", ylabel="GPU memory of the process (MiB)", xlim=0, ylim=0)
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(target, dpi=100)


if __name__ == "__main__":
    main(*sys.argv[1:])
