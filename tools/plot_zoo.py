"""Draw the zoo.json of a run with indwell and its peers: plot_zoo.py zoo.json docs/images/zoo.png

Needs matplotlib.
"""

import importlib
import json
import statistics
import sys
from pathlib import Path
from typing import Any

from zoo.catalog import NETWORKS, PRECISIONS

PEERS = {"stock": ("ONNX Runtime", "#3b6ea5", -0.2), "compile": ("torch.compile", "#e0812f", 0.2)}
TICKS = [0.5, 1, 2, 4, 8, 16]


def speedups(trials: list[dict[str, Any]], precision: str, peer: str) -> dict[str, float]:
    """The peer's best time over indwell's worst, among the exporters and the variants that were right."""

    def times(network: str, side: str) -> list[float]:
        wanted = network, precision, side
        chosen = [each for each in trials if (each["network"], each["precision"], each["side"]) == wanted]
        return [each["warm_ms"] for each in chosen if "warm_ms" in each and not each["fault"]]

    pairs = {network: (times(network, peer), times(network, "indwell")) for network in NETWORKS}
    return {network: min(theirs) / max(ours) for network, (theirs, ours) in pairs.items() if theirs and ours}


def draw(axes: Any, trials: list[dict[str, Any]], precision: str) -> None:
    for peer, (label, colour, offset) in PEERS.items():
        if ratios := speedups(trials, precision, peer):
            rows = [list(NETWORKS).index(network) + offset for network in ratios]
            lengths = [min(ratio, TICKS[-1]) - 1 for ratio in ratios.values()]
            on_scale = [ratio for ratio in ratios.values() if ratio <= TICKS[-1]]  # an outlier would flatter the mean
            mean = f"{label}: {statistics.geometric_mean(on_scale):.2f} in the mean of {len(on_scale)}"
            bars = axes.barh(rows, lengths, 0.4, 1, color=colour, label=mean)
            axes.bar_label(bars, [f"{ratio:.2f}" for ratio in ratios.values()], padding=2, fontsize=7)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlim=(TICKS[0], 1.5 * TICKS[-1]), ylim=(len(NETWORKS) - 0.4, -0.6))
    axes.set_xlabel(f"The peer's time over indwell's, in {precision}")
    axes.set_xticks(TICKS, [f"{tick}\N{MULTIPLICATION SIGN}" for tick in TICKS])
    axes.set_yticks(range(len(NETWORKS)), NETWORKS)
    axes.minorticks_off()
    axes.grid(axis="x", alpha=0.3)
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), frameon=False)


def main(source: str, target: str) -> None:
    pyplot = importlib.import_module("matplotlib.pyplot")
    zoo = json.loads(Path(source).read_text())
    figure, panels = pyplot.subplots(1, len(PRECISIONS), figsize=(9, 8), sharey=True, layout="constrained")
    for axes, precision in zip(panels, PRECISIONS, strict=True):
        draw(axes, zoo["trials"], precision)
    figure.suptitle(f"A warm run on an {zoo['card']}")
    figure.savefig(target, dpi=100)


if __name__ == "__main__":
    main(*sys.argv[1:])
