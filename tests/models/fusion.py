"""Models for api/fusion_test.cpp, and cases.txt, which lists them: name;type;input shapes."""

import sys
from pathlib import Path

import onnx

from _fusion_graph import Graph
from _fusion_page import LINES, render
from _fusion_random import RandomNetwork

FOLDER = Path(sys.argv[1], "fusion")
RANDOM_NETWORKS = 60
lines = []


def save(name, model, half, shapes, **options):
    onnx.save(model, FOLDER / f"{name}.onnx", **options)
    sizes = ",".join("x".join(map(str, shape)) for shape in shapes)
    lines.append(f"{name};{'half' if half else 'float'};{sizes}\n")


FOLDER.mkdir(exist_ok=True)

g = Graph(8)
inner = g.op("Relu", g.normalise(g.same("x", 12)))
block = g.op("Relu", g.op("Add", "x", g.normalise(g.same(inner, 8))))
model = g.model([g.op("Where", g.op("Less", "x", 0), "x", block)], ["n", 8, "h", "w"])
external = {"save_as_external_data": True, "location": "pattern_external_weights.data", "size_threshold": 256}
(FOLDER / external["location"]).unlink(missing_ok=True)
save("pattern_external_weights", model, False, [(2, 8, 6, 10)], **external)

for seed in range(RANDOM_NETWORKS):
    half = seed % 4 == 3
    model, shapes = RandomNetwork(seed, half).build()
    save(f"random_{seed}", model, half, shapes)

(FOLDER / "page.grey").write_bytes(render().tobytes())
(FOLDER / "page.txt").write_text("\n".join(LINES))
(FOLDER / "cases.txt").write_text("".join(lines))
