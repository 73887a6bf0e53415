"""Rewrite docs/api.md from the public functions' signatures and docstrings."""

import inspect
import re
from collections.abc import Callable
from operator import attrgetter
from pathlib import Path
from typing import Any

import cupy_kernels as ck

PAGE = Path(__file__).with_name("api.md")
MODULES = {"": ck, "ndimage.": ck.ndimage, "cudnn.": ck.cudnn}
NAMES = [prefix + name for prefix, module in MODULES.items() for name in module.__all__]
NAMES += "dask.apply", "torch.wrap"
INTRODUCTION = """# API reference

`make docs` writes this page from the docstrings. The [rules](rules.md) hold for every function.
"""


def _signature(function: Callable[..., Any]) -> str:
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters]))


def _items(text: str) -> str:
    """numpydoc's `name : type` lines with their indented texts, as a list."""
    lines = []
    for head, *rest in (item.split("\n") for item in re.split(r"\n(?=\S)", text)):
        name, _, kind = head.partition(" : ")
        about = " ".join(map(str.strip, rest))
        lines.append(f"- `{name}`" + f" ({kind})" * bool(kind) + f": {about}" * bool(about))
    return "\n".join(lines)


def _entry(name: str) -> str:
    function = attrgetter(name)(ck)
    summary, *rest = re.split(r"\n+(\w+)\n-{3,}\n", inspect.getdoc(function) or "")
    parts = [f"## {name}", f"```python\nck.{name}{_signature(function)}\n```", summary]
    for title, text in zip(rest[::2], rest[1::2], strict=True):
        if title == "Examples":
            parts.append(f"```pycon\n{text.replace('  # doctest: +SKIP', '')}\n```")
        else:
            parts += [text] if title == "Notes" else [f"{title}:", _items(text)]
    return "\n\n".join(parts)


def page() -> str:
    index = ", ".join(f"[{n}](#{n.replace('.', '')})" for n in NAMES if "_backward" not in n)
    return "\n\n".join([INTRODUCTION + "\n" + index, *map(_entry, NAMES)]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
