"""Reads the C interface from its headers.

abi.py check LIBRARY    compare the headers and the library's exports with tests/package/abi.txt
abi.py update           add what is new to that record; refuses to change or drop a line
abi.py csharp FILE      write the C# declarations
"""

import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from pycparser import c_ast, c_generator, c_parser

ROOT = Path(__file__).resolve().parents[1]
INCLUDE = ROOT / "include"
HEADERS = [INCLUDE / "indwell" / "indwell.h", *sorted((INCLUDE / "indwell" / "c").glob("*.h"))]
RECORD = ROOT / "tests" / "package" / "abi.txt"
SIZES = {8: "byte", 16: "short", 32: "int", 64: "long"}
CSHARP_TYPES = {
    **{f"int{bits}_t": "sbyte" if bits == 8 else name for bits, name in SIZES.items()},
    **{f"uint{bits}_t": "byte" if bits == 8 else f"u{name}" for bits, name in SIZES.items()},
    "char": "byte",
    "void": "void",
    "float": "float",
    "double": "double",
}


@dataclass
class Interface:
    functions: dict[str, c_ast.FuncDecl] = field(default_factory=dict)
    structs: dict[str, list[c_ast.Decl]] = field(default_factory=dict)
    aliases: dict[str, c_ast.Node] = field(default_factory=dict)
    constants: list[str] = field(default_factory=list)


def includes() -> str:
    return "".join(f'#include "{header}"\n' for header in HEADERS)


def parse() -> Interface:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "stdint.h").touch()
        command = ["cc", "-E", "-P", "-nostdinc", f"-I{folder}", f"-I{INCLUDE}", "-D__attribute__(x)=", "-"]
        text = subprocess.check_output(command, input=includes(), text=True)
    integers = "".join(f"typedef int {name};" for name in CSHARP_TYPES if name.endswith("_t"))
    interface = Interface()
    for node in c_parser.CParser().parse(integers + text).ext:
        inner = node.type.type if isinstance(node.type, c_ast.TypeDecl) else node.type
        if isinstance(inner, c_ast.FuncDecl):
            interface.functions[node.name] = inner
        elif isinstance(inner, c_ast.Enum):
            interface.constants += [item.name for item in inner.values.enumerators]
        elif isinstance(inner, c_ast.Struct):
            interface.structs[inner.name] = inner.decls or interface.structs.get(inner.name, [])
        elif node.name not in CSHARP_TYPES:
            interface.aliases[node.name] = node.type
    return interface


def evaluate(expressions: list[str]) -> list[int]:
    """What the C compiler makes of each."""
    lines = "".join(f'printf("%lld\\n", (long long)({expression}));' for expression in expressions)
    source = f"#include <stddef.h>\n#include <stdio.h>\n{includes()}int main(void) {{ {lines} return 0; }}\n"
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "measure")
        strict = ["-std=c99", "-pedantic", "-Wall", "-Werror", f"-I{INCLUDE}"]
        subprocess.run(["cc", *strict, "-xc", "-", "-o", program], input=source, text=True, check=True)
        return [int(line) for line in subprocess.check_output([program], text=True).split()]


def spelling(node: c_ast.Node) -> str:
    return str(c_generator.CGenerator().visit(node))


def parameters(function: c_ast.FuncDecl) -> list[c_ast.Decl]:
    if any(isinstance(parameter, c_ast.EllipsisParam) for parameter in function.args.params):
        sys.exit("a variadic function cannot be bound from other languages")
    return [parameter for parameter in function.args.params if parameter.name]


def record(interface: Interface) -> set[str]:
    measured = {f"constant {name} = ": name for name in interface.constants}
    for name, members in interface.structs.items():
        for member in members:  # offsetof refuses a bit-field
            measured[f"field {name}.{member.name}: {spelling(member.type)} at "] = f"offsetof({name}, {member.name})"
        if members:
            measured[f"size {name} = "] = f"sizeof({name})"
    lines = {f"{line}{value}" for line, value in zip(measured, evaluate(list(measured.values())), strict=True)}
    for name, function in interface.functions.items():
        types = ", ".join(spelling(parameter.type) for parameter in parameters(function))
        lines.add(f"function {name}({types}) -> {spelling(function.type)}")
    return lines | {f"type {name} = {spelling(node)}" for name, node in interface.aliases.items()}


def check(library: str) -> None:
    interface = parse()
    current, recorded = record(interface), set(RECORD.read_text().splitlines())
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", "--format=just-symbols", library], text=True)
    exported, declared = set(symbols.split()), set(interface.functions)
    faults = [
        *(f"changed or removed: {line}" for line in recorded - current),
        *(f"not recorded (run ./dev abi): {line}" for line in current - recorded),
        *(f"exported but not declared: {name}" for name in exported - declared),
        *(f"declared but not exported: {name}" for name in declared - exported),
    ]
    if faults:
        sys.exit("\n".join(sorted(faults)))


def update() -> None:
    current = record(parse())
    lost = set(RECORD.read_text().splitlines()) - current if RECORD.exists() else set()
    if broken := sorted(line for line in lost if not line.startswith("size ")):  # a struct may grow at its end
        sys.exit("\n".join(["These would break programs that are already built:", *broken]))
    RECORD.write_text("".join(f"{line}\n" for line in sorted(current)))


def csharp_type(interface: Interface, node: c_ast.Node) -> str:
    if isinstance(node, c_ast.PtrDecl) and isinstance(node.type, c_ast.FuncDecl):
        parts = [*(parameter.type for parameter in parameters(node.type)), node.type.type]
        return f"delegate* unmanaged<{', '.join(csharp_type(interface, part) for part in parts)}>"
    if isinstance(node, c_ast.PtrDecl | c_ast.ArrayDecl):
        return csharp_type(interface, node.type) + "*"
    name = str(node.type.name if isinstance(node.type, c_ast.Struct) else node.type.names[0])
    if name in interface.aliases:
        return csharp_type(interface, interface.aliases[name])
    return name if name in interface.structs else CSHARP_TYPES[name]


def csharp(path: str) -> None:
    interface = parse()
    lines = ["// <auto-generated> from the C headers, by tools/abi.py </auto-generated>"]
    lines += [
        "using System.Runtime.CompilerServices;",
        "using System.Runtime.InteropServices;",
        "namespace Indwell.Interop;",
    ]
    for name, members in interface.structs.items():
        lines += [f"public unsafe struct {name}", "{"]
        for member in members:
            if isinstance(member.type, c_ast.ArrayDecl):
                length = re.sub(r"\bINDWELL_", "Native.INDWELL_", spelling(member.type.dim))
                element = csharp_type(interface, member.type.type)
                if element in interface.structs:  # a fixed buffer holds only numbers
                    array = f"{member.name}_array"
                    lines.append(f"    [InlineArray({length})] public struct {array} {{ {element} first; }}")
                    lines.append(f"    public {array} @{member.name};")
                else:
                    lines.append(f"    public fixed {element} @{member.name}[{length}];")
            else:
                lines.append(f"    public {csharp_type(interface, member.type)} @{member.name};")
        lines.append("}")
    lines += ["public static unsafe class Native", "{"]
    for name, value in zip(interface.constants, evaluate(interface.constants), strict=True):
        lines.append(f"    public const int {name} = {value};")
    for name, function in interface.functions.items():
        arguments = ", ".join(f"{csharp_type(interface, each.type)} @{each.name}" for each in parameters(function))
        result = csharp_type(interface, function.type)
        lines.append(f'    [DllImport("libindwell")] public static extern {result} {name}({arguments});')
    Path(path).write_text("\n".join([*lines, "}", ""]))


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["check", library]:
            check(library)
        case ["update"]:
            update()
        case ["csharp", path]:
            csharp(path)
        case _:
            sys.exit(__doc__)
