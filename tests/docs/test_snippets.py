"""Every snippet in the manual is compiled or run here, or is consecutive lines of a file that the tests build."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ["INDWELL_BUILD"])
PAGES = [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md"))]
SUFFIXES = {"c": ".c", "cpp": ".cpp", "csharp": ".cs", "cmake": ".txt", "python": ".py"}


def snippets(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def is_in_a_source(snippet, language):
    folders = ["examples", "tests", "bindings", "bench"]
    files = (file for folder in folders for file in (ROOT / folder).rglob(f"*{SUFFIXES[language]}"))
    return any("".join(snippet.split()) in "".join(file.read_text().split()) for file in files)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_snippets(page):
    for language in SUFFIXES.keys() - {"python", "cpp"}:
        for snippet in snippets(page, language):
            assert is_in_a_source(snippet, language), f"no file that is built holds:\n{snippet}"
    if script := "".join(snippet for snippet in snippets(page, "python") if not is_in_a_source(snippet, "python")):
        subprocess.run([sys.executable, "-c", script], cwd=BUILD / "test-models", check=True)
    for command in snippets(page, "sh"):
        if command.startswith("indwell "):
            path = f"{BUILD / 'bin'}{os.pathsep}{os.environ['PATH']}"
            subprocess.run(
                ["sh", "-ec", command], cwd=BUILD / "test-models", env={**os.environ, "PATH": path}, check=True
            )


def test_cpp_snippets_compile():
    """Each is the body of a function, with the names of ambient.hpp in scope."""
    source = ['#include "ambient.hpp"']
    for page in PAGES:
        for snippet in snippets(page, "cpp"):
            if not is_in_a_source(snippet, "cpp"):
                line = page.read_text().partition(snippet)[0].count("\n") + 1
                source.append(f'void snippet_{len(source)}() {{\n#line {line} "{page.name}"\n{snippet}}}')
    folders = [f"-I{ROOT / 'include'}", f"-I{Path(__file__).parent}"]
    command = ["c++", "-std=c++20", "-fsyntax-only", *folders, "-xc++", "-"]
    subprocess.run(command, input="\n".join(source), text=True, check=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)#\s]+\.\w+)[)#]", page.read_text()):
        assert (page.parent / target).exists()
