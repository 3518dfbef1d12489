"""Models with strings, sequences, maps and optional values."""

import sys
from pathlib import Path

import onnx

HEADER = '<ir_version: 10, opset_import: ["" : 21, "ai.onnx.ml" : 3]>'
MODELS = {
    "strings": "(string[n] x) => (string[m] y) { y = Concat<axis = 0>(x, x) }",
    "sequence": """(seq(float[]) s, float[4] x) => (seq(float[]) longer, float[4] doubled) {
        doubled = Add(x, x)
        longer = SequenceInsert(s, doubled)
    }""",
    "optional": """(optional(float[n]) x) => (bool present, optional(float[n]) y) {
        present = OptionalHasElement(x)
        y = Identity(x)
    }""",
    "zip_map": """(float[n, 2] x) => (seq(map(string, float)) y) {
        y = ai.onnx.ml.ZipMap<classlabels_strings = ["cat", "dog"]>(x)
    }""",
    "map": """(map(string, float) x) => (float[1, 3] y) {
        y = ai.onnx.ml.DictVectorizer<string_vocabulary = ["a", "b", "c"]>(x)
    }""",
}

for name, text in MODELS.items():
    onnx.save(onnx.parser.parse_model(f"{HEADER} {name}_model {text}"), Path(sys.argv[1], f"value_{name}.onnx"))
