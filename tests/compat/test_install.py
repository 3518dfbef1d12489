"""Standing in for onnxruntime. Each case needs a process of its own."""

import subprocess
import sys

import pytest

from samples import MODELS

PROGRAM = f"""
import importlib.util, sys
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
session = onnxruntime.InferenceSession({str(MODELS / "add_one.onnx")!r}, providers=["CPUExecutionProvider"])
assert importlib.util.find_spec("onnxruntime") and onnxruntime.__version__
try:
    session.run(None, {{"x": [1]}})
except InvalidArgument:
    print(__name__, type(session).__module__.split(".")[0], session.run(None, {{"x": [1, 2, 3, 4]}})[0], sys.argv[1:])
sys.exit(3)
"""


def python(*arguments, cwd=None):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, cwd=cwd, timeout=100)


@pytest.mark.parametrize(
    "how", [["folder/program.py"], ["-m", "folder.program"], ["-c", PROGRAM]], ids=str.split("script module code")
)
def test_a_program_runs_as_python_would_run_it(how, tmp_path):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder" / "neighbour.py").write_text("")
    (tmp_path / "folder" / "program.py").write_text(f"if not __package__: import neighbour\n{PROGRAM}")
    done = python("-m", "indwell.compat", *how, "-h", "x", cwd=tmp_path)
    assert (done.returncode, done.stderr, done.stdout) == (3, "", "__main__ indwell [2. 3. 4. 5.] ['-h', 'x']\n")


@pytest.mark.parametrize(("arguments", "words"), [([], "usage"), (["-m"], "usage"), (["absent.py"], "'absent.py'")])
def test_a_bad_command_line_is_explained(arguments, words):
    done = python("-m", "indwell.compat", *arguments)
    assert (done.returncode, words in done.stderr) == (2, True)


def test_the_real_tools_import_and_the_real_runtime_does_not():
    done = python(
        "-c",
        """import indwell.compat, sys
indwell.compat.install()
indwell.compat.install()
import onnxruntime.datasets
session = onnxruntime.InferenceSession(onnxruntime.datasets.get_example("sigmoid.onnx"))
assert not any("pybind11_state" in (getattr(each, "__file__", None) or "") for each in list(sys.modules.values()))
print(type(session) is indwell.InferenceSession)""",
    )
    assert (done.stdout, done.stderr) == ("True\n", "")


def test_installing_too_late_is_refused():
    import onnxruntime

    import indwell.compat

    with pytest.raises(RuntimeError, match="already imported"):
        indwell.compat.install()
    assert sys.modules["onnxruntime"] is onnxruntime
