"""Runs a Python program with indwell in place of onnxruntime."""

import os
import runpy
import sys

from indwell.compat import install

USAGE = "usage: python -m indwell.compat (SCRIPT | -m MODULE | -c CODE) [ARGUMENT...]"


def main(arguments: list[str]) -> int:
    first = arguments[0] if arguments else "-"
    if first in ("-h", "--help"):
        print(f"{USAGE}\n{__doc__}")
        return 0
    if first.startswith("-") and not (first in ("-m", "-c") and len(arguments) > 1):
        print(USAGE, file=sys.stderr)
        return 2
    install()
    if first == "-m":
        sys.argv = arguments[1:]
        runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
    elif first == "-c":
        sys.argv = [first, *arguments[2:]]
        exec(compile(arguments[1], "<string>", "exec"), {"__name__": "__main__"})
    elif os.path.exists(first):
        sys.argv = arguments
        if not sys.flags.safe_path:
            sys.path[0] = os.path.dirname(os.path.realpath(first))  # as Python does for a script
        runpy.run_path(first, run_name="__main__")
    else:
        print(f"indwell.compat: there is no script {first!r}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
