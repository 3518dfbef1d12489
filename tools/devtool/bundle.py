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


def packed_onnxruntime(arch: int) -> Path:
    def fill(folder: Path) -> None:
        deps.install_packages({"zstd": "zstd", "xz-utils": "xz"})
        packer = TOOLS / "pack_onnxruntime.py"
        run(PYTHON, packer, deps.onnxruntime(gpu=True), folder / "onnxruntime.tar.xz", "--arch", str(arch))

    return deps.once(f"onnxruntime-pack-sm{arch}", [deps.ONNXRUNTIME], fill) / "onnxruntime.tar.xz"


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
    shutil.copytree(BUILD / "test-models", folder / "test-models")
    shutil.copy(BUILD / "gpu-tests.txt", folder)
    for extra in extras:
        if extra.is_dir():
            shutil.copytree(extra, folder / extra.name, symlinks=True)
        else:
            copy_stripped(extra, folder / extra.name)
    (folder / "commit").write_text(run("git", "describe", "--always", "--dirty", capture=True).strip())


def bundle(
    output: Path,
    targets: Sequence[str],
    extras: Sequence[Path],
    arch: int,
    jobs: int | None,
    *,
    python: str,
    csharp: bool,
) -> None:
    build.build([*targets, "indwell-test-models"] if targets else [], jobs=jobs)
    output.mkdir(parents=True, exist_ok=True)
    shutil.copy(packed_onnxruntime(arch), output)
    for script in HOST_SCRIPTS:
        shutil.copy(TOOLS / script, output)
    with tempfile.TemporaryDirectory() as work:
        stage(Path(work), targets, extras)
        for stale in output.glob("*.extra.tar.xz"):
            stale.unlink()
        if python:
            shutil.copy(bundle_bindings.stage_python(Path(work), python, jobs), output)
        if csharp:
            shutil.copy(bundle_bindings.stage_csharp(Path(work)), output)
        if python or csharp:  # there is no room for these too
            for file in list(Path(work, "test-models").rglob("*")):
                if file.is_file() and file.stat().st_size > LARGE_FILE:
                    file.unlink()
        # The programs share much code, which only a large dictionary finds.
        run("tar", "-I", "xz --x86 --lzma2=preset=1,dict=48MiB", "-cf", output / "build.tar.xz", "-C", work, ".")
    size = sum(path.stat().st_size for path in output.iterdir()) / 2**20
    if size > LIMIT_MIB:
        raise DevError(f"{output} holds {size:.1f} MiB, over the limit of {LIMIT_MIB}: name fewer targets")
    shown = output.relative_to(ROOT) if output.is_relative_to(ROOT) else output
    say(f"{size:.1f} MiB. On the GPU host: python3 {shown}/gpu_host.py --tests --bench")
