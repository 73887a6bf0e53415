"""Reading the CUDA sources.

CuPy's disk cache is keyed on the text that it is given and ignores included files. Splicing the
headers into that text makes an edit to any of them a new key.
"""

import re
from functools import lru_cache
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent.parent
# A wheel carries the sources inside the package; a checkout has them beside it.
ROOT = _PACKAGE / "_cu" if (_PACKAGE / "_cu").is_dir() else _PACKAGE.parent / "kernels_cu"

_INCLUDE = re.compile(r'\s*#\s*include\s+"([^"]+)"')


def splice(name: str, root: Path, seen: set[str] | None = None) -> str:
    """The text of `root / name`, with each quoted include replaced by its text, once."""
    seen = set() if seen is None else seen
    if name in seen:
        return ""
    seen.add(name)
    try:
        text = (root / name).read_text(encoding="ascii")
    except FileNotFoundError:
        raise FileNotFoundError(
            f"the CUDA source {name} is missing from {root}: reinstall cupy_kernels"
        ) from None
    lines = [f'#line 1 "{name}"']
    for number, line in enumerate(text.splitlines(), start=1):
        if include := _INCLUDE.match(line):
            lines += [splice(include[1], root, seen), f'#line {number + 1} "{name}"']
        else:
            lines.append("" if line == "#pragma once" else line)
    return "\n".join(lines) + "\n"


@lru_cache(maxsize=64)
def load_source(names: str) -> str:
    """Files of kernels_cu/, with spaces between them, ready to compile. They are read once."""
    seen: set[str] = set()
    return "".join(splice(name, ROOT, seen) for name in names.split())
