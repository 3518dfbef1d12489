"""Times released packages beside onnxruntime-gpu: `PROGRAMS_ON_GPU=1 timing.py FOLDER [PROGRAM...]`.

Each program of programs.py runs in a process for each runtime. All import at once, and then run one at a time. Every
call of `run` or `run_with_iobinding` is timed at first sight, and again as the median of some repeats. RapidOCR instead
reads pages of different sizes for some seconds, after one to warm up, and each is timed from end to end.
"""

import functools
import importlib
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

MODULES = {
    "rapidocr": "rapidocr",
    "fastembed": "fastembed",
    "piper": "piper",
    "silero_vad": "silero_vad",
    "rembg": "rembg",
    "optimum": "optimum.onnxruntime.modeling_decoder",
}
REPEATS = 7
PAGE_COUNT = 12
PAGE_SECONDS = 12


def milliseconds(work):
    start = time.perf_counter()
    result = work()
    return 1000 * (time.perf_counter() - start), result


def record_calls(session_class):
    calls = []

    def timed(method):
        def call(session, *arguments, **options):
            def once():
                result = method(session, *arguments, **options)
                if hasattr(arguments[0], "synchronize_outputs"):
                    arguments[0].synchronize_outputs()
                return result

            first, result = milliseconds(once)
            calls.append((first, statistics.median(milliseconds(once)[0] for _ in range(REPEATS))))
            return result

        return call

    for name in ("run", "run_with_iobinding"):
        setattr(session_class, name, timed(getattr(session_class, name)))
    return calls


def read_pages(programs):
    from rapidocr import RapidOCR

    reader = RapidOCR(params={"EngineConfig.onnxruntime.use_cuda": programs.ON_GPU})
    first, *pages = sorted(programs.PAGES.glob("*.png"))[: PAGE_COUNT + 1]
    reader(first)
    calls, words, end = [], {}, time.monotonic() + PAGE_SECONDS
    for page in pages:
        taken, result = milliseconds(functools.partial(reader, page))
        calls.append((taken, taken))
        words[page.stem] = " ".join(result.txts).split()
        if time.monotonic() > end:
            break
    return calls, words


def work(name, folder, result):
    import onnxruntime
    import programs

    importlib.import_module(MODULES[name])
    print("ready", flush=True)
    sys.stdin.readline()
    if name == "rapidocr":
        calls, arrays = read_pages(programs)
    else:
        calls = record_calls(onnxruntime.InferenceSession)
        arrays = getattr(programs, name)(Path(folder))
    arrays.pop("seeded", None)  # each runtime has its own random numbers on a GPU
    np.savez(result, calls=json.dumps(calls), **arrays)


def difference(ours, theirs):
    """The relative error of floats, and otherwise the share of the elements that differ."""
    if ours.dtype.kind == "U":
        return len(set(ours) ^ set(theirs)) / len(set(theirs))
    if ours.shape != theirs.shape:
        return np.inf
    if ours.dtype.kind != "f":
        return np.mean(np.abs(ours.astype(np.int64) - theirs) > (1 if ours.dtype == np.uint8 else 0))
    return np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)


def report(name, ours, theirs):
    own, stock = (np.array(json.loads(str(each.pop("calls")))) for each in (ours, theirs))
    own, stock = own[: len(stock)], stock[: len(own)]
    ratios = stock / own
    cells = [name, len(own)]
    for column in (0, 1):
        cells += [f"{own[:, column].sum():.1f}", f"{stock[:, column].sum():.1f}", f"{ratios[:, column].min():.2f}"]
        cells.append((ratios[:, column] < 1).sum())
    cells.append(f"{max(difference(ours[key], theirs[key]) for key in theirs.keys() & ours.keys()):.1e}")
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def compare(folder, names):
    sides = {"indwell": ["-m", "indwell.compat"], "stock": []}
    with tempfile.TemporaryDirectory() as results:
        workers = {
            (name, side): subprocess.Popen(
                [sys.executable, *launcher, __file__, "--work", name, folder, f"{results}/{name}-{side}.npz"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
            )
            for name in names
            for side, launcher in sides.items()
        }
        for worker in workers.values():
            worker.stdout.readline()
        columns = (f"{each} ms | stock's | least ratio | slower |" for each in ("first", "warm"))
        print("| program | calls |", *columns, "difference |")
        failed = False
        for name in names:
            for side in sides:
                workers[name, side].communicate(b"\n")
            if any(workers[name, side].returncode for side in sides):
                failed = True
                print(f"| {name} | failed |")
            else:
                report(name, *(dict(np.load(f"{results}/{name}-{side}.npz")) for side in sides))
    return failed


if __name__ == "__main__":
    if sys.argv[1] == "--work":
        work(*sys.argv[2:])
    else:
        sys.exit(compare(sys.argv[1], sys.argv[2:] or list(MODULES)))
