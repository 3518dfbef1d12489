"""The C++ headers in programs that are set up differently from ours."""

import subprocess
from pathlib import Path

import pytest

INCLUDE = Path(__file__).parents[2] / "include"


def compile_errors(source, *flags):
    command = ["c++", "-std=c++20", *flags, "-fsyntax-only", f"-I{INCLUDE}", "-xc++", "-"]
    done = subprocess.run(command, input=source, capture_output=True, text=True)
    return [line for line in done.stderr.splitlines() if "error:" in line]


def test_a_macro_named_check_is_left_alone():
    source = "#define check(condition) static_assert(condition)\n#include <indwell/vulkan.hpp>\ncheck(true);"
    assert compile_errors(source) == []


@pytest.mark.parametrize("header", ["indwell.hpp", "vulkan.hpp"])
@pytest.mark.parametrize(("flag", "words"), [("-std=c++17", "needs C++20"), ("-fno-exceptions", "needs exceptions")])
def test_unsuitable_settings_give_one_error(header, flag, words):
    (error,) = compile_errors(f"#include <indwell/{header}>", flag)
    assert words in error


def test_the_c_header_serves_those_settings():
    assert compile_errors("#include <indwell/indwell.h>", "-std=c++17", "-fno-exceptions") == []
