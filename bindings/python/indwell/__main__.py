"""The indwell command, pointed at the libraries that are installed in this Python."""

import os
import subprocess
import sys
from pathlib import Path

from indwell._libraries import search_path


def main() -> int:
    command = [str(Path(__file__).with_name("indwell")), *sys.argv[1:]]
    env = {**os.environ, "INDWELL_LIBRARY_PATH": search_path()}
    if os.name == "posix":
        os.execve(command[0], command, env)
    return subprocess.call(command, env=env)


if __name__ == "__main__":
    sys.exit(main())
