"""Read the twenty rendered pages with the `ocr` example and with RapidOCR, on the same models, and count the errors."""

import json
import subprocess
import sys

import numpy as np

from devtool.shell import BUILD

MODELS = BUILD / "test-models"
PAGES = MODELS / "pages"


def edit_distance(a: str, b: str) -> int:
    letters = np.array([ord(letter) for letter in b])
    steps = np.arange(len(b) + 1)
    row = steps
    for letter in a:
        row = np.concatenate([row[:1] + 1, np.minimum(row[1:] + 1, row[:-1] + (letters != ord(letter)))])
        row = np.minimum.accumulate(row - steps) + steps
    return int(row[-1])


def count_errors(truth: list[str], found: list[str]) -> int:
    """Lines are paired nearest first, so their order costs nothing. A line with no partner is all wrong."""
    unpaired = list(found)
    errors = 0
    missed = []
    for line in truth:
        if line in unpaired:
            unpaired.remove(line)
        else:
            missed.append(line)
    pairs = sorted((edit_distance(a, b), i, j) for i, a in enumerate(missed) for j, b in enumerate(unpaired))
    for distance, i, j in pairs:
        if missed[i] and unpaired[j] and distance < max(len(missed[i]), len(unpaired[j])):
            errors += distance
            missed[i] = unpaired[j] = ""
    return errors + sum(map(len, missed + unpaired))


def with_indwell(arguments: list[str]) -> list[list[str]]:
    output = subprocess.check_output([BUILD / "bin" / "ocr", "--models", MODELS, "--json", PAGES, *arguments])
    return [[line["text"] for line in json.loads(page)["lines"]] for page in output.splitlines()]


def with_rapidocr(names: list[str]) -> list[list[str]]:
    from rapidocr_onnxruntime import RapidOCR

    engine = RapidOCR(**{f"{step}_model_path": str(MODELS / f"{step}.onnx") for step in ("det", "cls", "rec")})
    return [[line[1] for line in engine(str(PAGES / name))[0] or []] for name in names]


def report(reader: str, truth: list[list[str]], pages: list[list[str]]) -> list[int]:
    counts = []
    for title, dropped in [("all characters", ""), ("spaces aside", " ")]:
        expected, found = ([[line.replace(dropped, "") for line in page] for page in text] for text in (truth, pages))
        counts.append(sum(count_errors(*pair) for pair in zip(expected, found, strict=True)))
        total = sum(len(line) for page in expected for line in page)
        print(f"{reader}, {title}: {counts[-1]} wrong of {total} ({counts[-1] / total:.2%})", flush=True)
    return counts


if __name__ == "__main__":
    text = json.loads((PAGES / "text.json").read_text())
    ours = report("ocr", list(text.values()), with_indwell(sys.argv[1:]))
    theirs = report("RapidOCR", list(text.values()), with_rapidocr(list(text)))
    sys.exit(any(a > b for a, b in zip(ours, theirs, strict=True)))
