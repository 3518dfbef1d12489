"""Packs a build for a GPU host that has no network and takes only small uploads."""

import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from devtool import build, bundle_bindings, deps
from devtool.shell import BUILD, PYTHON, ROOT, TOOLS, DevError, run, say

LIMIT_MIB = 61  # hosts take 64, and the checkout travels too
# What a Vulkan program needs beside NVIDIA's driver, which opens libEGL itself.
VULKAN_LOADERS = {
    package: f"/usr/lib/x86_64-linux-gnu/{library}"
    for package, library in {
        "libvulkan1": "libvulkan.so.1",
        "libegl1": "libEGL.so.1",
        "libglvnd0": "libGLdispatch.so.0",
    }.items()
}
HOST_SCRIPTS = ["gpu_host.py", "export_models.py", "vision_networks.py"]
NEEDS_NO_GPU = re.compile("driver|recording|provider-checks|fuzz|unit-tests")
LARGE_FILE = 64 << 10
HOST_PYTHON = "3.12"
QUICK_PACKER = "xz -T0 -0"
# The programs share much code, which only a large dictionary finds.
TIGHT_PACKER = "xz --x86 --lzma2=preset=1,dict=48MiB"
# Takes over a minute, once, and saves 4 MiB.
RUNTIME_PACKER = "xz -T1 --x86 --lzma2=preset=6,dict=128MiB"


def packed_onnxruntime(arch: int) -> Path:
    def fill(folder: Path) -> None:
        deps.install_packages({"zstd": "zstd", "xz-utils": "xz"})
        packer = TOOLS / "pack_onnxruntime.py"
        run(PYTHON, packer, deps.onnxruntime(gpu=True), folder / "onnxruntime.tar.xz", "--arch", str(arch))
        run("xz", "--decompress", "--force", folder / "onnxruntime.tar.xz")
        run(*RUNTIME_PACKER.split(), folder / "onnxruntime.tar")

    return deps.once(f"onnxruntime-pack-sm{arch}", [deps.ONNXRUNTIME, RUNTIME_PACKER], fill) / "onnxruntime.tar.xz"


def copy_stripped(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, target, follow_symlinks=False)
    if not target.is_symlink():
        with target.open("rb") as file:
            is_elf = file.read(4) == b"\x7fELF"
        if is_elf:
            run("strip", "--strip-debug", target)  # function names stay, for backtraces


def stage(folder: Path, targets: Sequence[str], extras: Sequence[Path]) -> None:
    programs = [path for path in BUILD.glob("bin/*") if not targets or {path.name, f"{path.name}-cli"} & {*targets}]
    for path in [*programs, *BUILD.glob("lib/*.so*")]:
        if path.is_file() and not NEEDS_NO_GPU.search(path.name):
            copy_stripped(path, folder / path.relative_to(BUILD))
    deps.install_packages(VULKAN_LOADERS)
    (folder / "loaders").mkdir()
    for loader in VULKAN_LOADERS.values():
        shutil.copy(loader, folder / "loaders")
    shutil.copy(BUILD / "gpu-tests.txt", folder)
    shutil.copytree(TOOLS / "zoo", folder / "python" / "zoo", ignore=shutil.ignore_patterns("__pycache__"))
    for extra in extras:
        if extra.is_dir():
            shutil.copytree(extra, folder / extra.name, symlinks=True)
        else:
            copy_stripped(extra, folder / extra.name)
    (folder / "commit").write_text(run("git", "describe", "--always", "--dirty", capture=True).strip())


def stage_models(folder: Path, *, large: bool) -> None:
    def left_out(parent: str, names: list[str]) -> list[str]:
        files = [Path(parent, name) for name in names]
        return [file.name for file in files if not large and file.is_file() and file.stat().st_size > LARGE_FILE]

    shutil.copytree(BUILD / "test-models", folder / "test-models", ignore=left_out)
    shutil.rmtree(folder / "test-models" / "pages")  # 4 MiB that the host can draw for itself
    shutil.copy(ROOT / "tests/models/pages.py", folder / "draw_pages.py")


def bundle(
    output: Path,
    targets: Sequence[str],
    extras: Sequence[Path],
    arch: int,
    jobs: int | None,
    *,
    python: str,
    csharp: bool,
    engine_only: bool,
) -> None:
    needs_models = bool(targets) or not engine_only
    if engine_only:
        targets = [*targets, "indwell-cli"]
    build.build([*targets, "indwell", *(["indwell-test-models"] * needs_models)] if targets else [], jobs=jobs)
    output.mkdir(parents=True, exist_ok=True)
    for stale in [*output.glob("*.extra.tar.xz"), *output.glob("onnxruntime.tar.xz")]:
        stale.unlink()
    if not engine_only:
        shutil.copy(packed_onnxruntime(arch), output)
    for script in HOST_SCRIPTS:
        shutil.copy(TOOLS / script, output)
    with tempfile.TemporaryDirectory() as work:
        stage(Path(work), targets, extras)
        if needs_models:  # beside ONNX Runtime, there is room for the large ones or the bindings' tests
            stage_models(Path(work), large=engine_only or not (python or csharp))
        bundle_bindings.stage_python(Path(work), python or HOST_PYTHON, jobs)
        if python:
            shutil.copy(bundle_bindings.stage_python_tests(Path(work)), output)
        if csharp:
            shutil.copy(bundle_bindings.stage_csharp(Path(work)), output)
        packer = QUICK_PACKER if engine_only else TIGHT_PACKER
        run("tar", "--sort=name", "-I", packer, "-cf", output / "build.tar.xz", "-C", work, ".")
    size = sum(path.stat().st_size for path in output.iterdir()) / 2**20
    if size > LIMIT_MIB:
        raise DevError(f"{output} holds {size:.1f} MiB, over the limit of {LIMIT_MIB}: name fewer targets")
    shown = output.relative_to(ROOT) if output.is_relative_to(ROOT) else output
    steps = "--zoo=--check" if engine_only else "--tests --bench"
    say(f"{size:.1f} MiB. On the GPU host: python3 {shown}/gpu_host.py {steps}")
