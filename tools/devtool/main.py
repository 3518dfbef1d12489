"""The command line of ./dev."""

import argparse
import sys
from pathlib import Path

from devtool import build, deps, lint
from devtool.shell import DevError


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="./dev", description="Set up, build, test and package indwell.")
    commands = top.add_subparsers(required=True, metavar="COMMAND")
    building = argparse.ArgumentParser(add_help=False)
    building.add_argument("-j", "--jobs", type=int, help="programs to run at once (one for each core)")
    building.add_argument("--preset", default="release", help="release, asan or tsan (%(default)s)")

    command = commands.add_parser("setup", help="fetch what is missing into .deps/")
    command.set_defaults(action=lambda _: deps.setup())

    command = commands.add_parser("build", parents=[building], help="build into build/")
    command.add_argument("targets", nargs="*", metavar="TARGET")
    command.set_defaults(action=lambda a: build.build(a.targets, a.preset, a.jobs))

    command = commands.add_parser("test", parents=[building], help="build, and run the tests")
    command.add_argument("-R", "--only", default="", metavar="REGEX", help="run only these test programs")
    command.add_argument("--filter", default="", metavar="PATTERN", help="run only these GoogleTest cases")
    command.set_defaults(action=lambda a: build.test(a.preset, a.jobs, a.only, a.filter))

    command = commands.add_parser("lint", help="clang-format, ruff, mypy and clang-tidy")
    command.add_argument("paths", nargs="*", type=Path, metavar="PATH", help="files or folders (all)")
    command.add_argument("--fix", action="store_true", help="reformat in place")
    command.add_argument("--quick", action="store_true", help="leave out mypy and clang-tidy")
    command.add_argument("-j", "--jobs", type=int)
    command.set_defaults(action=lambda a: lint.lint(a.paths, fix=a.fix, quick=a.quick, jobs=a.jobs))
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
