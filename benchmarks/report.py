"""Rewrite the tables and the chart in the docs from the committed results."""

import re
from pathlib import Path

from benchmarks import overview
from benchmarks.results import (
    FAMILIES,
    details,
    load,
    machines,
    network_steps,
    networks,
    probes,
    shares,
    speedups,
    summary,
    worst_errors,
)

ROOT = Path(__file__).parents[1]


def _lines() -> overview.Lines:
    return overview.lines({family: load(family)["rows"] for family in FAMILIES})


def _section(name: str) -> str:
    match name.split():
        case ["accuracy"]:
            return worst_errors()
        case ["headline"]:
            return overview.headline(_lines())
        case ["machines"]:
            return machines({family: load(family)["machine"] for family in FAMILIES})
        case ["ndimage", clock]:
            return speedups(load("ndimage")["rows"], clock)
        case [family, kind]:
            rows = load(family)["rows"]
            tables = {"summary": summary, "details": details, "shares": shares}
            tables |= {"times": networks, "steps": network_steps}
            return tables[kind](rows) if kind in tables else probes(rows, kind)
    raise ValueError(f"no table is named {name!r}")


def filled(text: str) -> str:
    """`text`, with what lies between `<!-- name -->` and `<!-- end -->` made afresh."""
    return re.sub(
        r"<!-- ([\w ]+) -->\n.*?<!-- end -->",
        lambda found: f"<!-- {found[1]} -->\n{_section(found[1])}\n<!-- end -->",
        text,
        flags=re.DOTALL,
    )


def main() -> None:
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        page.write_text(filled(page.read_text()))
    overview.chart(_lines()).savefig(ROOT / "docs" / "speed.png", dpi=100)


if __name__ == "__main__":
    main()
