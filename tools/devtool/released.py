"""The programs and tests of the last release, unchanged and compiled with its headers, on today's library."""

import filecmp
import json
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from devtool import build, deps
from devtool.shell import BUILD, PYTHON, ROOT, DevError, run, say

COMMIT = "37398ff651f09facbbae4eabc8a0824c1810a2f4"
FOLDER = BUILD / "released"
MODELS = BUILD / "test-models"
DRIVER = BUILD / "lib" / "libindwell-recording-driver.so"
CLASHING_NAMES = ["kKinds", "kRounds"]  # private to several files
PYTHON_TESTS = ["tests/python/test_python.py", "tests/python/test_images.py", "tests/cli/test_cli.py"]


def check_out() -> bool:
    """False if neither this clone nor its origin has the commit."""
    steps = f"git cat-file -e {COMMIT} || timeout 60 git fetch -q origin {COMMIT}"
    if subprocess.run(["sh", "-c", steps], cwd=ROOT, capture_output=True, check=False).returncode:
        return False
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir()
    run("git", "archive", "-o", FOLDER / "files.tar", COMMIT, "include", "examples", "tests")
    run("tar", "-xf", "files.tar", cwd=FOLDER)
    return True


def join_api_tests() -> Path:
    """As one translation unit, since the headers take most of the time."""
    files = [*sorted(FOLDER.glob("tests/support/*.cpp")), *sorted(FOLDER.glob("tests/api/*.cpp"))]
    joined = FOLDER / "api_tests.cpp"
    lines = []
    for file in files:
        lines += [f"#define {name} {file.stem}_{name}" for name in CLASHING_NAMES]
        lines += [f'#include "{file}"', *(f"#undef {name}" for name in CLASHING_NAMES)]
    joined.write_text("\n".join(lines))
    return joined


def compile_programs(sources: dict[str, Path], jobs: int) -> None:
    cache = (BUILD / "CMakeCache.txt").read_text().splitlines()
    vendors = ("INDWELL_CUDA_INCLUDE_DIR:", "INDWELL_ONNXRUNTIME_INCLUDE_DIR:")
    includes = [f"-isystem{line.partition('=')[2]}" for line in cache if line.startswith(vendors)]
    libraries = [f"-L{BUILD / 'lib'}", f"-Wl,-rpath,{BUILD / 'lib'}", "-lindwell", "-lgmock", "-lgtest_main", "-lgtest"]

    def compile_one(name: str) -> None:
        compiler = ["cc", "-std=c99"] if sources[name].suffix == ".c" else ["c++", "-std=c++20"]
        run(*compiler, "-w", "-Iinclude", "-Itests", *includes, sources[name], *libraries, "-o", name, cwd=FOLDER)

    with ThreadPoolExecutor(jobs) as pool:
        list(pool.map(compile_one, sources))


def emulator_runs() -> list[tuple[list[str], dict[str, str]]]:
    """The arguments and the environment of each run of today's API tests on the emulator."""
    ctest = [deps.cmake_tool("ctest"), "--test-dir", str(BUILD), "--show-only=json-v1"]
    runs = []
    for each in json.loads(run(*ctest, "-R", "^indwell-tests-on-.*emulator$", capture=True))["tests"]:
        (variables,) = (setting["value"] for setting in each["properties"] if setting["name"] == "ENVIRONMENT")
        runs.append((each["command"][1:], dict(variable.split("=", 1) for variable in variables)))
    if not runs:
        raise DevError("this build has no emulator to run the release's GPU tests on")
    return runs


def test(jobs: int | None = None) -> None:
    build.build(jobs=jobs)
    if not check_out():
        say(f"NOT RUN: this clone lacks the release, commit {COMMIT[:7]}, and so does its origin")
        return
    examples = {"queued_runs": FOLDER / "examples/queued_runs.cpp", "app": FOLDER / "tests/package/consumer/app.c"}
    compile_programs({"api-tests": join_api_tests(), **examples}, jobs or build.default_jobs())

    on_cpu = {"INDWELL_TEST_MODELS": str(MODELS), "INDWELL_BUILD": str(BUILD), "PYTHONPATH": str(BUILD / "python")}
    on_emulator = {**on_cpu, "INDWELL_CUDA_DRIVER": str(DRIVER), "INDWELL_REQUIRE_GPU": "1"}
    changed = [FOLDER / file for file in PYTHON_TESTS if not filecmp.cmp(ROOT / file, FOLDER / file, shallow=False)]
    checks: list[tuple[list[str | Path], dict[str, str]]] = [([FOLDER / "api-tests", "--gtest_brief=1"], on_cpu)]
    checks.extend(([FOLDER / "api-tests", *arguments], on_cpu | env) for arguments, env in emulator_runs())
    for name in examples:
        checks.extend(([FOLDER / name, MODELS / "add_one.onnx"], env) for env in (on_cpu, on_emulator))
    # The others are the very files that ./dev test runs.
    checks.extend(([PYTHON, "-m", "pytest", "-q", "-p", "no:cacheprovider", file], on_cpu) for file in changed)
    with ThreadPoolExecutor(jobs or build.default_jobs()) as pool:
        for printed in pool.map(lambda check: run(*check[0], env=check[1], capture=True), checks):
            print(*printed.splitlines()[-2:], sep="\n")
