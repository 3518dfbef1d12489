"""Released packages, unedited, give the same results on indwell as on onnxruntime. `./dev test-compat` runs this."""

import difflib
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from programs import PAGES

HERE = Path(__file__).parent
MODELS = Path(os.environ["INDWELL_COMPAT_MODELS"])


@pytest.fixture
def compare(tmp_path):
    """Runs a program on both, asserts that the results agree, and gives indwell's."""

    def run(name, launcher, runtime):
        result = tmp_path / f"{runtime}.npz"
        subprocess.run([sys.executable, *launcher, HERE / "programs.py", name, MODELS, result], check=True)
        arrays = dict(np.load(result))
        assert str(arrays.pop("runtime")).startswith(runtime)
        return arrays

    def both(name):
        theirs, ours = run(name, [], "onnxruntime"), run(name, ["-m", "indwell.compat"], "indwell")
        assert ours.keys() == theirs.keys()
        for key, expected in theirs.items():
            if expected.dtype.kind == "f":
                np.testing.assert_allclose(ours[key], expected, atol=1e-5, err_msg=key, strict=True)
            else:
                np.testing.assert_array_equal(ours[key], expected, err_msg=key, strict=True)
        return ours

    return both


def test_rapidocr(compare):
    truth = json.loads((PAGES / "text.json").read_text())
    read = " ".join(compare("rapidocr")["lines"]).split()
    written = " ".join(truth["page-00.png"] + truth["page-03.png"]).split()
    assert difflib.SequenceMatcher(None, read, written, autojunk=False).ratio() > 0.8


def test_fastembed(compare):
    harbour, sailor, port = compare("fastembed")["vectors"]
    assert harbour @ port > sailor @ port + 0.2


def test_silero_vad(compare):
    (first_start, first_end), *_, (last_start, _) = compare("silero_vad")["spans"] / 16000
    assert first_start == pytest.approx(1, abs=0.2)
    assert last_start - first_end > 1.5


def test_piper(compare):
    spoken = compare("piper")
    assert len(spoken["audio"]) > 3 * 22050
    assert spoken["audio"].std() > 0.02


def test_rembg(compare):
    assert len(np.unique(compare("rembg")["cut_out"][..., 3])) > 100


def test_optimum(compare):
    results = compare("optimum")
    assert results["tokens_bound"].shape == (2, 16)
    assert len(np.unique(results["tokens_bound"][:, 4:])) > 2
    for name in ("tokens", "logits", "beams", "states"):
        np.testing.assert_allclose(results[f"{name}_bound"], results[f"{name}_plain"], atol=1e-5)


def test_onnxruntime_extensions(compare):
    assert compare("extensions")["ids"][[0, 1, -1]].tolist() == [101, 1996, 102]  # [CLS] the ... [SEP]


def test_a_call_costs_about_what_onnxruntimes_does():
    line = subprocess.check_output([sys.executable, HERE.parent / "overhead.py"], text=True)
    assert float(line.split()[-1]) <= 1.1, line
