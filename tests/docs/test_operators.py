"""The manual's table of operators follows the tables of src/ops. Run this file to write it again."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "docs/engine.md"
HEADER = "| File in `src/ops/` | Operators | From `com.microsoft` |\n|---|---|---|\n"
TABLE = re.compile(rf"{re.escape(HEADER)}(\|.*\n)*")
MICROSOFT = "com.microsoft::"


def operators_in(source):
    """A name is followed by a function, which tells it from a list of an attribute's choices."""
    return sorted(re.findall(r'\{\s*"([\w.:]+)",\s*[^"\s]', source.partition("to_array<Operator>")[2]))


def table():
    rows = []
    for file in sorted(ROOT.glob("src/ops/*.cpp")):
        if names := operators_in(file.read_text()):
            standard = [name for name in names if not name.startswith(MICROSOFT)]
            microsoft = [name.removeprefix(MICROSOFT) for name in names if name.startswith(MICROSOFT)]
            rows.append(f"| `{file.name}` | {', '.join(standard)} | {', '.join(microsoft)} |\n")
    return HEADER + "".join(rows)


def test_the_table_of_operators_is_current():
    assert TABLE.search(PAGE.read_text())[0] == table(), "run tests/docs/test_operators.py"


if __name__ == "__main__":
    PAGE.write_text(TABLE.sub(table(), PAGE.read_text()))
