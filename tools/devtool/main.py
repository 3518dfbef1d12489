"""The command line of ./dev."""

import argparse
import sys
from pathlib import Path

from devtool import build, bundle, compat, deps, fuzz, lint, package, released, suites, video, windows
from devtool.shell import BUILD, PYTHON, ROOT, TOOLS, DevError, run


def demo(arguments: list[str]) -> None:
    build.build(["labels"])
    run(PYTHON, TOOLS / "demo.py", *(arguments or [str(deps.photos())]), cwd=Path.cwd())


def model(folder: str, repository: str, files: list[str]) -> None:
    deps.venv()
    run(PYTHON, TOOLS / "hub_model.py", folder, repository, *files, cwd=Path.cwd())


def compare_ocr() -> None:
    build.build(["ocr", "indwell-test-models"])
    run(PYTHON, TOOLS / "compare_ocr.py", env={"PYTHONPATH": str(deps.wheels("rapidocr", deps.RAPIDOCR))})


def compare_images() -> None:
    build.build(["_core"])
    run(PYTHON, TOOLS / "compare_images.py", env={"PYTHONPATH": str(BUILD / "python")})


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="./dev", description="Set up, build, test and package indwell.")
    commands = top.add_subparsers(required=True, metavar="COMMAND")
    building = argparse.ArgumentParser(add_help=False)
    building.add_argument("-j", "--jobs", type=int, help="programs to run at once (one for each core)")
    building.add_argument("--preset", default="release", help="release, asan or tsan (%(default)s)")

    command = commands.add_parser("setup", help="fetch what is missing into .deps/")
    command.add_argument("--only", choices=deps.BUILD_STEPS)
    command.set_defaults(action=lambda a: deps.BUILD_STEPS[a.only]() if a.only else deps.setup())

    command = commands.add_parser("demo", help="build, and label photos with a pretrained model")
    command.add_argument("arguments", nargs="*", metavar="PHOTO", help="your own PNG or JPEG files, or folders")
    command.set_defaults(action=lambda a: demo(a.arguments))

    command = commands.add_parser("demo-video", help="find objects in a video, and remove its background")
    command.add_argument("videos", nargs="*", metavar="VIDEO", help="your own files")
    command.set_defaults(action=lambda a: video.demo(a.videos))

    command = commands.add_parser("model", help="get a model for the examples from huggingface.co")
    command.add_argument("folder", metavar="FOLDER", help="where to put it")
    command.add_argument("repository", metavar="OWNER/NAME")
    command.add_argument("files", nargs="*", metavar="FILE", help="files to fetch (none: convert a ResNet or DETR)")
    command.set_defaults(action=lambda a: model(a.folder, a.repository, a.files))

    command = commands.add_parser("compare-ocr", help="count the ocr example's errors beside RapidOCR's")
    command.set_defaults(action=lambda _: compare_ocr())

    command = commands.add_parser("compare-images", help="time the image operations on the CPU beside OpenCV's")
    command.set_defaults(action=lambda _: compare_images())

    command = commands.add_parser("build", parents=[building], help="build into build/")
    command.add_argument("targets", nargs="*", metavar="TARGET")
    command.set_defaults(action=lambda a: build.build(a.targets, a.preset, a.jobs))

    command = commands.add_parser("test", parents=[building], help="build, and run the tests")
    command.add_argument("targets", nargs="*", metavar="TARGET", help="build only these")
    command.add_argument("-R", "--only", default="", metavar="REGEX", help="run only these test programs")
    command.add_argument("--filter", default="", metavar="PATTERN", help="run only these GoogleTest cases")
    command.add_argument("--onnxruntime", default="", metavar="VERSION", help="test on this release, on the CPU")
    command.set_defaults(action=lambda a: build.test(a.targets, a.preset, a.jobs, a.only, a.filter, a.onnxruntime))

    command = commands.add_parser("test-slow", help="sanitizers, other ONNX Runtime releases, packages and more")
    command.add_argument("suites", nargs="*", metavar="SUITE", help=f"of {', '.join(suites.SUITES)} (all)")
    command.set_defaults(action=lambda a: suites.test_slow(a.suites))

    command = commands.add_parser("test-released", help="run the last release's tests and programs on this library")
    command.add_argument("-j", "--jobs", type=int)
    command.set_defaults(action=lambda a: released.test(a.jobs))

    command = commands.add_parser("test-windows", help="cross-build with MinGW-w64, and run the tests under Wine")
    command.add_argument("-R", "--only", default="", metavar="REGEX", help="run only these test programs")
    command.add_argument("-j", "--jobs", type=int)
    command.set_defaults(action=lambda a: windows.test(a.jobs, a.only))

    command = commands.add_parser("lint", help="clang-format, ruff, mypy and clang-tidy")
    command.add_argument("paths", nargs="*", type=Path, metavar="PATH", help="files or folders (all)")
    command.add_argument("--fix", action="store_true", help="reformat in place")
    command.add_argument("--quick", action="store_true", help="leave out mypy and clang-tidy")
    command.add_argument("-j", "--jobs", type=int)
    command.set_defaults(action=lambda a: lint.lint(a.paths, fix=a.fix, quick=a.quick, jobs=a.jobs))

    command = commands.add_parser("bundle", help="pack the build for a GPU host with no network")
    command.add_argument("targets", nargs="*", metavar="PROGRAM", help="build and pack only these (all)")
    command.add_argument("-o", "--output", type=Path, default=ROOT / ".bundle", help="folder to write (.bundle)")
    command.add_argument("--add", type=Path, action="append", default=[], metavar="PATH", help="pack this too")
    command.add_argument("--python", default="", metavar="3.N", help="the host's Python (3.12); adds its tests")
    command.add_argument("--engine-only", action="store_true", help="no ONNX Runtime, and only the CLI and PROGRAMs")
    command.add_argument("--csharp", action="store_true", help="add the C# programs and the .NET runtime")
    command.add_argument("--arch", type=int, default=90, help="the host's GPU architecture (%(default)s)")
    command.add_argument("-j", "--jobs", type=int)
    command.set_defaults(
        action=lambda a: bundle.bundle(
            a.output.resolve(),
            a.targets,
            a.add,
            a.arch,
            a.jobs,
            python=a.python,
            csharp=a.csharp,
            engine_only=a.engine_only,
        )
    )

    command = commands.add_parser("package", help="build packages into dist/")
    command.add_argument("kind", nargs="?", choices=package.PACKAGES, help="(all)")
    command.set_defaults(action=lambda a: package.package([a.kind] if a.kind else []))

    command = commands.add_parser("test-packages", help="use each package from outside the checkout")
    command.add_argument("-k", default="", metavar="WORD", help="run only the tests with this in their name")
    command.set_defaults(action=lambda a: package.test_packages(a.k))

    command = commands.add_parser("test-compat", help="run released packages on indwell.compat and on onnxruntime")
    command.add_argument("-k", default="", metavar="WORD", help="run only the tests with this in their name")
    command.set_defaults(action=lambda a: compat.test(a.k))

    command = commands.add_parser("abi", help="add what is new in the C headers to the record of the ABI")
    command.set_defaults(action=lambda _: run(PYTHON, TOOLS / "abi.py", "update"))

    command = commands.add_parser("fuzz", help="fuzz the parsers and the engine's compiler")
    command.add_argument("target", nargs="?", choices=fuzz.TARGETS, help="(all)")
    command.add_argument("--seconds", type=int, default=60, help="for each target (%(default)s)")
    command.add_argument("-j", "--jobs", type=int)
    command.set_defaults(action=lambda a: fuzz.fuzz([a.target] if a.target else [], a.seconds, a.jobs))
    return top


def main() -> int:
    arguments = parser().parse_args()
    try:
        arguments.action(arguments)
    except DevError as error:
        print(f"./dev: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
