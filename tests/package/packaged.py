"""The packages, each built when a test first asks for it."""

import functools
import os
import subprocess

from devtool import package
from devtool.shell import BUILD, DEPS

MODELS = BUILD / "test-models"
MODEL = MODELS / "add_one.onnx"
DRIVER = BUILD / "lib/libindwell-recording-driver.so"
RUNTIME = {"INDWELL_LIBRARY_PATH": str(DEPS / "runtime")}
FILES = {
    "archive": "*.tar.gz",
    "windows": "*.zip",
    "wheel": "*linux*.whl",
    "windows-wheel": "*win_amd64.whl",
    "nuget": "*.nupkg",
}


@functools.cache
def newest(kind):
    package.package(["windows", kind] if kind == "nuget" else [kind])
    return max(package.DIST.glob(FILES[kind]), key=lambda path: path.stat().st_mtime)


def run(*command, env=RUNTIME, cwd="/", status=0):
    """Returns the standard output, and after a failure the errors too."""
    env = {**os.environ, "PYTHONPATH": "", **env}
    done = subprocess.run(command, env=env, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + (done.stderr if status else "")
