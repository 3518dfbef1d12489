"""Fuzzing with libFuzzer, under AddressSanitizer and UndefinedBehaviorSanitizer."""

import shutil

from devtool import build, deps
from devtool.shell import PYTHON, ROOT, run

TARGETS = ["npy", "model", "engine"]
LARGEST_INPUT = 16_384
NPY_SEEDS = """
import numpy as np
for i, dtype in enumerate(["<f4", ">i2", "?", ">U2", "S3", ">c8", "V2"]):
    np.save(str(i), np.zeros((2, 3, 1)[: i % 4], dtype, "CF"[i % 2]))
"""


def fuzz(targets: list[str], seconds: int, jobs: int | None) -> None:
    deps.install_packages({"clang-19": "clang++-19", "libclang-rt-19-dev": "/usr/lib/llvm-19/lib/clang/19/lib"})
    folder = build.build(["indwell-fuzzer", "indwell-test-models"], "fuzz", jobs)
    for target in targets or TARGETS:
        corpus = folder / "corpus" / target
        corpus.mkdir(parents=True, exist_ok=True)
        seeds = list((ROOT / "tests" / "fuzz" / "inputs" / target).glob("*"))
        if target == "npy":
            run(PYTHON, "-c", NPY_SEEDS, cwd=corpus)
        else:
            seeds += (folder / "test-models").rglob("*.onnx")
        for seed in seeds:
            if seed.is_file() and seed.stat().st_size <= LARGEST_INPUT:
                shutil.copy(seed, corpus)
        limits = [f"-max_total_time={seconds}", f"-max_len={LARGEST_INPUT}", "-timeout=10", "-rss_limit_mb=2048"]
        output = [f"-artifact_prefix={folder}/{target}-", "-verbosity=0", "-print_funcs=0", "-print_final_stats=1"]
        env = {**build.SANITIZER_OPTIONS, "INDWELL_FUZZ_TARGET": target}
        run(folder / "bin" / "indwell-fuzzer", *limits, *output, corpus, env=env)
