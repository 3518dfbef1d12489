"""Write a function that returns 0 for each CUDA import of the provider, and the symbol versions that it asks for."""

import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

provider, folder = sys.argv[1], Path(sys.argv[2])
imports = subprocess.check_output(["nm", "-D", "--undefined-only", provider], text=True)
by_library = defaultdict(list)
for name, library in re.findall(r"U (\w+)@(libcu[\w.]+)", imports):
    by_library[library].append(name)

names = [name for group in by_library.values() for name in group]
names += ["cuTensorMapEncodeTiled", "cublasSetWorkspace_v2", "cudnnSetStream", "cudnnDestroy"]
(folder / "stubs.c").write_text("".join(f"__attribute__((weak)) int {name}(void) {{ return 0; }}\n" for name in names))
versions = (f"{library} {{ {'; '.join(group)}; }};\n" for library, group in by_library.items())
(folder / "versions.map").write_text("".join(versions))
