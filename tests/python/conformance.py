"""Run the onnx package's backend tests. Fails if indwell fails a case that stock ONNX Runtime passes.

On a GPU each case also runs three times on changed inputs, against a session with no graphs and no fusion. Stock is
the installed onnxruntime: if that lacks the CUDA provider, it is given the one in the folder INDWELL_ONNXRUNTIME.

With `--executor engine`, every case that the engine covers must pass on it, whatever stock does.
"""

import argparse
import ctypes
import functools
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

SUITES = ["node", "simple", "pytorch-converted", "pytorch-operator"]
CUDA = "CUDAExecutionProvider"
CONTEXT_LOST = 15
TIMED_OUT = 124
RANDOM_OPERATORS = ("Random", "Bernoulli", "Multinomial", "Dropout")
# With onnx 1.21. Raise it when the engine gains an operator.
LEAST_COVERED = 1336
ALIGNS_TO_FRACTION = "its data aligns to a fractional length, unlike the specification's text, ONNX Runtime and PyTorch"
DRAWS = "its data holds NumPy's random numbers"
WRAPS = "its data wraps around, where the specification and ONNX Runtime saturate"
ENGINE_EXCEPTIONS = {
    **{f"test_qlinearmatmul_{rank}D_int8_float{bits}": WRAPS for rank in (2, 3) for bits in (16, 32)},
    "test_resize_downsample_scales_cubic_align_corners": ALIGNS_TO_FRACTION,
    "test_resize_downsample_scales_linear_align_corners": ALIGNS_TO_FRACTION,
    "test_maxunpool_export_with_output_shape": "its indices ignore the output's shape, unlike ONNX Runtime's",
    **{f"test_bernoulli{kind}{form}": DRAWS for kind in ("", "_double", "_seed") for form in ("", "_expanded")},
    **{f"test_training_dropout{kind}{mask}": DRAWS for kind in ("", "_default") for mask in ("", "_mask")},
}
# Where the result is 0, their data has a rounding error of 2e-7, from sums of numbers up to 99.
ABSOLUTE_TOLERANCES = {"test_dft_inverse": 1e-5, "test_dft_inverse_opset19": 1e-5}


def read_value(path, declared):
    kind = declared.type.WhichOneof("value")
    message, convert = {
        "tensor_type": (onnx.TensorProto, numpy_helper.to_array),
        "sequence_type": (onnx.SequenceProto, numpy_helper.to_list),
        "optional_type": (onnx.OptionalProto, numpy_helper.to_optional),
    }[kind]
    return convert(message.FromString(path.read_bytes()))


def read_case(folder):
    """Each data set's inputs by name, and its expected outputs."""
    graph = onnx.load(folder / "model.onnx").graph
    weights = {tensor.name for tensor in graph.initializer}
    inputs = [port for port in graph.input if port.name not in weights]
    for data in sorted(folder.glob("test_data_set_*")):
        feeds = {port.name: read_value(data / f"input_{i}.pb", port) for i, port in enumerate(inputs)}
        yield feeds, [read_value(data / f"output_{i}.pb", port) for i, port in enumerate(graph.output)]


def compare(actual, expected, rtol=1e-3, atol=1e-7):
    if expected is None:
        assert actual is None
    elif isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            compare(*pair, rtol, atol)
    else:
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), f"{actual.dtype} {actual.shape}"
        if expected.dtype.kind in "biuO":
            np.testing.assert_array_equal(actual, expected)
        else:
            rtol = max(rtol, 2**-6) if expected.dtype.name == "bfloat16" else rtol
            np.testing.assert_allclose(actual.astype(np.float64), expected.astype(np.float64), rtol, atol)


def changed(value, shift):
    """The same numbers in other places, so that they stay in each operator's domain. Indices and shapes stay."""
    return np.roll(value, shift) if isinstance(value, np.ndarray) and value.dtype.kind in "fV" else value


def check_replays(session, plain, feeds):
    if any(name.startswith(RANDOM_OPERATORS) for name in session.describe()["operators"]):
        return
    for shift in (1, 2, 3):
        fresh = {name: changed(value, shift) for name, value in feeds.items()}
        try:
            expected = list(plain.run(fresh).values())
        except RuntimeError:  # these numbers are not valid here, such as a scale on the batch axis
            continue
        compare(list(session.run(fresh).values()), expected, atol=1e-5)


def run_indwell(folder, device):
    import indwell

    options = {"device": device, "tf32": False, "intra_op_threads": 1}
    session = indwell.Session(folder / "model.onnx", **options, fusion=True)
    for feeds, expected in read_case(folder):
        compare(list(session.run(feeds).values()), expected)
        if session.device.is_gpu:
            plain = indwell.Session(folder / "model.onnx", **options, graphs="off", fusion=False)
            check_replays(session, plain, feeds)
    return session.stats()["replays"] > 0


def run_engine(folder, device):
    import indwell

    session = indwell.Session(folder / "model.onnx", device=device, tf32=False, executor="engine")
    for feeds, expected in read_case(folder):
        for _ in range(3):  # the later ones replay
            actual = list(session.run(feeds).values())
            if folder.name in ENGINE_EXCEPTIONS:
                assert [(each.dtype, each.shape) for each in actual] == [(each.dtype, each.shape) for each in expected]
            else:
                compare(actual, expected, atol=ABSOLUTE_TOLERANCES.get(folder.name, 1e-7))
    return session.stats()["replays"] > 0


def stock_input(onnxruntime, value):
    """onnxruntime takes the types that NumPy lacks only as raw bytes."""
    if not isinstance(value, np.ndarray) or value.dtype.type.__module__ != "ml_dtypes":
        return value
    tensor = numpy_helper.from_array(value)
    raw = np.frombuffer(tensor.raw_data.ljust(value.nbytes, b"\0"), f"u{value.itemsize}").reshape(value.shape)
    return onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(raw.copy(), tensor.data_type)


def stock_output(value, like):
    if like.dtype.type.__module__ != "ml_dtypes":
        return value.numpy()
    tensor = numpy_helper.from_array(like)
    assert list(value.shape()) == list(like.shape)
    tensor.raw_data = ctypes.string_at(value.data_ptr(), len(tensor.raw_data))
    return numpy_helper.to_array(tensor)


def stock_session(onnxruntime, model, device):
    if device == "cpu":
        return onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"], enable_fallback=0)
    if not cuda_devices(onnxruntime):
        session = onnxruntime.InferenceSession(model, providers=[(CUDA, {"use_tf32": 0})], enable_fallback=0)
    else:
        options = onnxruntime.SessionOptions()
        options.add_provider_for_devices(cuda_devices(onnxruntime)[:1], {"use_tf32": "0"})
        session = onnxruntime.InferenceSession(model, options, enable_fallback=0)
    if CUDA not in session.get_providers():
        sys.exit("stock ONNX Runtime could not load its CUDA provider")
    return session


@functools.cache
def cuda_devices(onnxruntime):
    """For a CPU build of onnxruntime, which can load the provider that indwell uses as a library."""
    if CUDA in onnxruntime.get_available_providers():
        return []
    folder = Path(os.environ["INDWELL_ONNXRUNTIME"])
    onnxruntime.register_execution_provider_library(CUDA, str(folder / "libonnxruntime_providers_cuda.so"))
    return [each for each in onnxruntime.get_ep_devices() if each.ep_name == CUDA] or sys.exit("stock sees no GPU")


def run_stock(folder, device):
    import onnxruntime

    onnxruntime.set_default_logger_severity(4)
    session = stock_session(onnxruntime, folder / "model.onnx", device)
    for feeds, expected in read_case(folder):
        given = {name: stock_input(onnxruntime, value) for name, value in feeds.items()}
        if any(isinstance(like, np.ndarray) and like.dtype.type.__module__ == "ml_dtypes" for like in expected):
            wrap = onnxruntime.OrtValue.ortvalue_from_numpy
            given = {name: wrap(value) if isinstance(value, np.ndarray) else value for name, value in given.items()}
            compare(list(map(stock_output, session.run_with_ort_values(None, given), expected)), expected)
        else:
            compare(session.run(None, given), expected)
    return False


def serve(runner, device):
    for folder in sys.stdin.read().splitlines():
        try:
            verdict = {"replayed": runner(Path(folder), device)}
        except Exception as error:
            verdict = {"error": f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"}
            if getattr(error, "code", None) == CONTEXT_LOST:
                raise
        print(json.dumps(verdict), flush=True)


def run_all(who, folders, device, jobs, seconds):
    """In other processes, so that a crash loses one case."""

    deadline = time.monotonic() + seconds

    def run_share(share):
        verdicts = {}
        while (rest := share[len(verdicts) :]) and (left := deadline - time.monotonic()) > 0:
            command = ["timeout", f"{left:.2f}", sys.executable, __file__, "--device", device, "--serve", who]
            done = subprocess.run(command, input="\n".join(map(str, rest)), capture_output=True, text=True)
            answers = [json.loads(line) for line in done.stdout.splitlines() if line.startswith('{"')]
            if done.returncode != TIMED_OUT and (done.returncode != 0 or not answers):
                answers.append({"error": f"crashed ({done.returncode}): {done.stderr[-300:]}"})
            verdicts |= dict(zip(rest, answers, strict=False))
        return verdicts

    with ThreadPoolExecutor(jobs) as pool:
        shares = pool.map(run_share, [folders[i::jobs] for i in range(jobs)])
        return {folder: verdict for share in shares for folder, verdict in share.items()}


def judge_engine(folders, options):
    verdicts = run_all("engine", folders, options.device, options.jobs, options.seconds)
    errors = {folder: verdict["error"] for folder, verdict in verdicts.items() if "error" in verdict}
    uncovered = {folder for folder, error in errors.items() if "the engine does not cover" in error}
    for folder in sorted(errors.keys() if options.verbose else errors.keys() - uncovered):
        print(f"{folder.name}: {errors[folder]}")
    covered = len(verdicts) - len(uncovered)
    failed = len(errors) - len(uncovered)
    excepted = sum(folder.name in ENGINE_EXCEPTIONS and folder not in errors for folder in verdicts)
    replayed = sum(verdict.get("replayed", False) for verdict in verdicts.values())
    print(
        f"The engine covers {covered} of {len(folders)} cases: {covered - failed - excepted} pass, {failed} fail, and "
        f"{excepted} are checked only for types and shapes. {replayed} replay; "
        f"{len(folders) - len(verdicts)} did not run in time"
    )
    if not options.only and covered < LEAST_COVERED:
        return f"it used to cover {LEAST_COVERED}"
    return 1 if failed or len(verdicts) < len(folders) else 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", help="by default cpu, or cuda for the engine")
    parser.add_argument("--executor", choices=["auto", "engine"], default="auto")
    parser.add_argument("--data", type=Path, default=Path(onnx.__file__).parent / "backend/test/data")
    parser.add_argument("--jobs", type=int, default=min(8, os.cpu_count()))
    parser.add_argument("--only", default="", help="run the cases with this in their name")
    parser.add_argument("--seconds", type=float, default=600, help="report what has run by then")
    parser.add_argument("--verbose", action="store_true", help="show the cases that both fail, or that are not covered")
    parser.add_argument("--serve", choices=["indwell", "engine", "stock"], help=argparse.SUPPRESS)
    options = parser.parse_args()
    options.device = options.device or ("cuda" if options.executor == "engine" else "cpu")
    if options.serve == "stock" and "INDWELL_ONNXRUNTIME" in os.environ:
        sys.path.insert(0, os.environ["INDWELL_ONNXRUNTIME"])  # the same release, if that names a folder of packages
    if options.serve:
        return serve({"indwell": run_indwell, "engine": run_engine, "stock": run_stock}[options.serve], options.device)

    models = [model for suite in SUITES for model in sorted(options.data.glob(f"{suite}/*{options.only}*/model.onnx"))]
    if not models:
        return f"no cases in {options.data}"
    if options.executor == "engine":
        return judge_engine([model.parent for model in models], options)
    ours = run_all("indwell", [model.parent for model in models], options.device, options.jobs, options.seconds)
    failed = sorted(folder for folder, verdict in ours.items() if "error" in verdict)
    stock = run_all("stock", failed, options.device, options.jobs, options.seconds)
    stock = {folder: stock.get(folder, {}) for folder in failed}
    for suite in SUITES:
        verdicts = [verdict for folder, verdict in ours.items() if folder.parent.name == suite]
        passed = [verdict["replayed"] for verdict in verdicts if "error" not in verdict]
        print(f"{suite}: {len(passed)} of {len(verdicts)} pass, {sum(passed)} with replays")
    crashed = {
        folder for side in (ours, stock) for folder in failed if side[folder].get("error", "").startswith("crash")
    }
    faults = [folder for folder in failed if "error" not in stock[folder] or folder in crashed]
    for folder in failed if options.verbose else faults:
        print(f"{folder.name}\n  indwell: {ours[folder]['error']}\n  stock:   {stock[folder].get('error', 'passes')}")
    print(
        f"{len(faults)} crash, or fail where stock ONNX Runtime passes; {len(models) - len(ours)} did not run in time"
    )
    return 1 if faults or len(ours) < len(models) else 0


if __name__ == "__main__":
    sys.exit(main())
