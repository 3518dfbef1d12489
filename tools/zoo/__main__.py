"""Export the zoo's networks, check them, and time them against ONNX Runtime and torch.compile.

Run as `python -m zoo`, with tools/ and indwell's package on PYTHONPATH. Needs PyTorch, torchvision, timm,
transformers and onnxscript, and no network. Stock is the ONNX Runtime in the folder INDWELL_ONNXRUNTIME.
Files that are already in the folder of models are used as they are.
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Collection
from pathlib import Path

import numpy as np

from zoo.catalog import EXPORTERS, NETWORKS, PRECISIONS, Subject
from zoo.report import Report
from zoo.schedule import SIDES, Schedule

WORKER_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
    "HF_HUB_OFFLINE": "1",
    "PYTORCH_NVML_BASED_CUDA_CHECK": "1",  # so that asking whether there is a GPU does not start CUDA before a fork
}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("zoo", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument

    def add_list(flag: str, choices: Collection[str], default: Collection[str], meaning: str) -> None:
        def chosen(text: str) -> list[str]:
            words = [] if text == "none" else text.split(",")
            if not set(words) <= set(choices):
                raise argparse.ArgumentTypeError(f"choose among {','.join(choices)}")
            return words

        add(flag, type=chosen, default=list(default), metavar=",".join(choices), help=meaning)

    add("networks", nargs="*", metavar="NETWORK", help=f"(all): {' '.join(NETWORKS)}")
    add_list("--precisions", PRECISIONS, PRECISIONS, "(both)")
    add_list("--exporters", EXPORTERS, EXPORTERS, "(both)")
    add_list("--sides", SIDES, ["indwell"], "or none, only to export (indwell)")
    add("--small", action="store_true", help="use the cut-down form of each network")
    add("--check", action="store_true", help="time nothing, and run everything at once")
    add("--each", metavar="COMMAND", help="then run this on each file, filling in {model}, {shapes} and {name}")
    add("--save-inputs", action="store_true", help="write each shape's inputs beside the models")
    add("--device", choices=["cuda", "cpu"], default="cuda", help="(%(default)s)")
    add("--executor", choices=["engine", "auto", "onnxruntime"], help="indwell's (engine, or auto on the CPU)")
    add("--quick", action="store_true", help="give the peers only the usual shape, and do not measure their memory")
    add("--exhaustive", action="store_true", help="also try stock with cuDNN's exhaustive search")
    add_list("--load-alone", SIDES, ["indwell"], "whose loading is timed one process at a time, or none (indwell)")
    add("--seconds", type=float, default=0.25, help="to time each warm run for (%(default)s)")
    add("--timeout", type=float, default=30, help="seconds for each step of indwell's, or command (%(default)s)")
    add("--build-timeout", type=float, default=240, help="the same for exports and the peers (%(default)s)")
    add("--deadline", type=float, default=520, help="seconds after which it reports what it has (%(default)s)")
    add("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="(%(default)s)")
    add("--resident", type=int, default=25, help="processes that wait on the GPU to be timed (%(default)s)")
    add("--models", type=Path, help="where exports go (zoo-full or zoo-small, among the temporary files)")
    add("--out", type=Path, default=Path(), help="where zoo.json and the logs go (here)")
    options = parser.parse_intermixed_args()
    if unknown := set(options.networks) - set(NETWORKS):
        parser.error(f"the zoo has no {', '.join(sorted(unknown))}")
    if "stock" in options.sides and "INDWELL_ONNXRUNTIME" not in os.environ:
        parser.error("stock needs INDWELL_ONNXRUNTIME, the folder of ONNX Runtime's libraries")
    options.executor = options.executor or ("auto" if options.device == "cpu" else "engine")
    options.models = options.models or Path(tempfile.gettempdir(), "zoo-small" if options.small else "zoo-full")
    return options


def save_inputs(subject: Subject, precision: str) -> None:
    for shape in range(len(subject.form.sizes)):
        file = subject.folder / f"{subject.network.name}.{precision}.{shape}.npz"
        np.savez(file, allow_pickle=False, **subject.inputs(shape, precision))


def main() -> int:
    options = parse()
    tools = str(Path(__file__).resolve().parents[1])
    os.environ.update(WORKER_ENVIRONMENT, PYTHONPATH=os.pathsep.join(filter(None, [tools, os.getenv("PYTHONPATH")])))
    options.models.mkdir(parents=True, exist_ok=True)
    subjects = [
        Subject(NETWORKS[name], options.small, options.models.resolve()) for name in options.networks or NETWORKS
    ]
    if options.save_inputs:
        for subject in subjects:
            for precision in options.precisions:
                save_inputs(subject, precision)
    about = {"commit": os.getenv("INDWELL_COMMIT"), "device": options.device, "small": options.small}
    report = Report(options.out, about)
    try:
        Schedule(options, subjects, report).run()
    finally:
        report.save()
        print(report.summary(), flush=True)
    return 1 if report.failures else 0


if __name__ == "__main__":
    sys.exit(main())
