"""clang-tidy, on several files at once.

Nearly all its time goes on the headers and their templates, so files that share them are checked as one translation
unit. Such a batch can fail only because its files clash, so one that fails is split until single files decide.
"""

import json
import re
import shlex
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from devtool import build, deps
from devtool.shell import BUILD, DevError, run

# From version 22 it skips system headers, which saves a third of its time or more. Few distributions have that yet.
CLANG_TIDY = ["clang-tools ==22.1.0", "clang-22 ==22.1.0"]
BATCH_SIZE = 16
UNNAMED_NAMESPACE = re.compile(r"^namespace \{$(.*?)^\}  // namespace$", re.DOTALL | re.MULTILINE)
DECLARATION = re.compile(
    r"^(?:(?:struct|class|enum class) (\w+)|(?!template|using|TEST)[\w\[][^(={\n]* (\w+) ?[(={;])", re.MULTILINE
)


@dataclass
class Batch:
    settings: tuple[object, ...]
    files: list[Path] = field(default_factory=list)
    names: set[str] = field(default_factory=set)


def private_names(file: Path) -> set[str]:
    """Roughly, the names that a file expects to have to itself. One that this misses costs only time."""
    text = file.read_text()
    found = DECLARATION.findall("\n".join(UNNAMED_NAMESPACE.findall(text)))
    once_per_file = re.findall(r"^(int main|IW_MODULE)\(", text, re.MULTILINE)
    return {kind or other for kind, other in found} | set(once_per_file)


def compiler_flags() -> dict[Path, list[str]]:
    build.configure()
    run("ninja", "-C", BUILD, "build.ninja", capture=True)  # picks up new files
    flags = {}
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        words = shlex.split(re.sub(r" -Winvalid-pch| -include \S+cmake_pch\.hxx", "", entry["command"]))  # GCC's
        flags[Path(entry["file"])] = words[1 : words.index("-o")]
    return flags


def make_batches(files: Sequence[Path], flags: dict[Path, list[str]]) -> list[list[Path]]:
    batches: list[Batch] = []
    for file in sorted(files):
        configuration = next(folder for folder in file.parents if (folder / ".clang-tidy").exists())
        settings, names = (configuration, *flags[file]), private_names(file)
        fitting = (each for each in batches if each.settings == settings and len(each.files) < BATCH_SIZE)
        batch = next((each for each in fitting if not each.names & names), None)
        if batch is None:
            batches.append(batch := Batch(settings))
        batch.files.append(file)
        batch.names |= names
    return sorted((batch.files for batch in batches), key=len, reverse=True)


def tidy(files: Sequence[Path], jobs: int) -> None:
    program = deps.once("clang-tidy", CLANG_TIDY, lambda folder: deps.conda(folder, *CLANG_TIDY)) / "bin" / "clang-tidy"
    flags = compiler_flags()

    def count_faulty(batch: list[Path]) -> int:
        *others, last = batch
        options = [*flags[last], "-Wno-unknown-warning-option", *(f"-include{file}" for file in others)]
        exempt = ["--checks=-bugprone-suspicious-include"] if others else []  # which the batch itself would fail
        command = [str(program), "--quiet", *exempt, str(last), "--", *options]
        done = subprocess.run(command, cwd=BUILD, capture_output=True, text=True, check=False)
        if done.returncode == 0:
            return 0
        if not others:
            print(done.stdout or done.stderr, file=sys.stderr, flush=True)
            return 1
        blamed = [file for file in batch if re.search(rf"^{re.escape(str(file))}:[\d:]+ error", done.stdout, re.M)]
        rest = [file for file in batch if file not in blamed]
        half = len(batch) // 2
        parts = [*([file] for file in blamed), rest] if blamed else [batch[:half], batch[half:]]
        return sum(count_faulty(part) for part in parts if part)

    with ThreadPoolExecutor(jobs) as pool:
        failures = sum(pool.map(count_faulty, make_batches([file for file in files if file in flags], flags)))
    if failures:
        raise DevError(f"clang-tidy found faults in {failures} files")
