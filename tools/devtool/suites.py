"""The suites that are too slow for CI, since most build the library again."""

import time
from collections.abc import Callable, Sequence

from devtool import build, package, video, windows
from devtool.shell import DevError, say

OTHER_ONNXRUNTIMES = ["1.24.1", "1.32.0"]  # the oldest that is supported, and the newest


def address_sanitizer() -> None:
    build.test(preset="asan")


def thread_sanitizer() -> None:
    build.test(["indwell-tests"], "tsan", only="^indwell-tests$", cases="*Thread*")


def other_runtimes() -> None:
    for version in OTHER_ONNXRUNTIMES:
        build.test(only="^(indwell-tests|indwell-unit-tests|cli|python|conformance)$", onnxruntime=version)


SUITES: dict[str, Callable[[], None]] = {
    "asan": address_sanitizer,
    "tsan": thread_sanitizer,
    "runtimes": other_runtimes,
    "packages": package.test_packages,
    "video": video.test,
    "windows": windows.test,
}


def test_slow(names: Sequence[str]) -> None:
    """Run these suites, or all. A failure does not stop the later ones."""
    if unknown := [name for name in names if name not in SUITES]:
        raise DevError(f"there is no suite {unknown[0]!r}. Choose from {', '.join(SUITES)}")
    summary, failed = [], []
    for name in names or SUITES:
        say(f"Suite {name}")
        start = time.monotonic()
        try:
            SUITES[name]()
        except DevError as error:
            say(str(error))
            failed.append(name)
        summary.append(f"{name:<10} {time.monotonic() - start:4.0f} s  {'FAILED' if name in failed else ''}")
    print("\n".join(summary))
    if failed:
        raise DevError(f"failed: {', '.join(failed)}")
