"""Configuring, building and testing."""

import os
from collections.abc import Sequence
from pathlib import Path

from devtool import deps
from devtool.shell import BUILD, ROOT, TOOLS, run

SANITIZER_OPTIONS = {
    "ASAN_OPTIONS": "protect_shadow_gap=0:detect_stack_use_after_return=1",  # CUDA maps memory in the gap
    "LSAN_OPTIONS": f"suppressions={TOOLS / 'lsan.supp'}:print_suppressions=0",
    "UBSAN_OPTIONS": "print_stacktrace=1",
    "TSAN_OPTIONS": "ignore_noninstrumented_modules=1:halt_on_error=1",
}
# For a tree that makes packages, whose cache may hold the few architectures of an earlier build.
FORGET_ARCHITECTURES = "-UINDWELL_CUDA_ARCHS"


def build_folder(preset: str) -> Path:
    return BUILD if preset == "release" else ROOT / f"build-{preset}"


def default_jobs() -> int:
    return int(os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or len(os.sched_getaffinity(0)))


def own_architectures() -> dict[str, str]:
    """Each architecture takes about a minute to compile, so a build for this machine has only its own."""
    own = ";".join(f"{each}-real" for each in deps.gpu_architectures() or [90])
    return {"INDWELL_CUDA_ARCHS": os.environ.get("INDWELL_CUDA_ARCHS", own)}


def configure(preset: str = "release") -> Path:
    deps.setup()
    folder = build_folder(preset)
    if not (folder / "build.ninja").exists():
        switches = {"INDWELL_PRECOMPILE": "OFF", "INDWELL_PORTABLE_KERNELS": "ON"}
        options = ["--log-level=WARNING", *(f"-D{name}={os.getenv(name, usual)}" for name, usual in switches.items())]
        run(deps.cmake_tool("cmake"), "--preset", preset, *options, env=own_architectures())
    return folder


def build(targets: Sequence[str] = (), preset: str = "release", jobs: int | None = None) -> Path:
    folder = configure(preset)
    run("ninja", "-C", folder, "-j", str(jobs or default_jobs()), *targets)
    return folder


def test(
    targets: Sequence[str] = (),
    preset: str = "release",
    jobs: int | None = None,
    only: str = "",
    cases: str = "",
    onnxruntime: str = "",
) -> None:
    folder = build(targets, preset, jobs)
    deps.install_packages({"qemu-user": "qemu-x86_64"})
    deps.wheels("plugin-provider", [deps.PLUGIN_PROVIDER])
    env = {**SANITIZER_OPTIONS, **({"GTEST_FILTER": cases} if cases else {})}
    if onnxruntime:
        env["INDWELL_ONNXRUNTIME"] = str(
            deps.wheels(f"onnxruntime-wheel-{onnxruntime}", [f"onnxruntime=={onnxruntime}"])
        )
    options = ["--output-on-failure", "--no-tests=error", "--timeout", "900", "-j", str(jobs or default_jobs())]
    run(deps.cmake_tool("ctest"), "--test-dir", folder, *options, *(["-R", only] if only else []), env=env)
