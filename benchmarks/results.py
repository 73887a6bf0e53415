"""Reading results, and turning them into Markdown tables. Needs no GPU."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import Any, TypeAlias

Row: TypeAlias = dict[str, Any]

FAMILIES = ("psa",)
STAGES = ("forward", "backward", "both")


def load(family: str) -> dict[str, Any]:
    """The committed results of one family."""
    path = Path(__file__).parent / "data" / f"{family}.json"
    results: dict[str, Any] = json.loads(path.read_text())
    return results


def best_peer(row: Row, stage: str) -> float:
    return min(float(row[stage][name]) for name in ("eager", "compiled") if name in row[stage])


def speedup(row: Row, stage: str) -> float:
    return best_peer(row, stage) / float(row[stage]["ours"])


def groups(rows: Iterable[Row]) -> dict[str, list[Row]]:
    """The rows that share a precision and a clock."""
    grouped: dict[str, list[Row]] = {}
    for row in rows:
        title = row["precision"] + (", wall clock" if row["clock"] == "wall" else "")
        grouped.setdefault(title, []).append(row)
    return grouped


def _table(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    rule = ["---"] + ["--:"] * (len(header) - 1)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, rule, *lines))


def summary(rows: Iterable[Row]) -> str:
    def cell(group: list[Row], stage: str) -> str:
        ratios = [speedup(row, stage) for row in group]
        return f"{geometric_mean(ratios):.2f}x ({min(ratios):.2f}x)"

    lines = [[title, *(cell(group, s) for s in STAGES)] for title, group in groups(rows).items()]
    return _table(["Mean speed-up (worst)", *STAGES], lines)


def details(rows: Iterable[Row]) -> str:
    def cell(row: Row, stage: str) -> str:
        times = row[stage]["ours"], best_peer(row, stage), row[stage].get("floor")
        return " / ".join(f"{taken:.0f}" for taken in times if taken is not None)

    def line(row: Row) -> list[str]:
        flags = "".join(f" ({name} is wrong)" for name in row["wrong_peers"])
        host = " + ".join(f"{row[stage]['ours_host']:.0f}" for stage in STAGES[:2])
        error = f"{row['errors']['ours']:.1e} / {row['errors']['eager']:.1e}"
        return [row["case"] + flags, *(cell(row, stage) for stage in STAGES), host, error]

    return "\n\n".join(
        _table([title, *STAGES, "host", "error"], map(line, group))
        for title, group in groups(rows).items()
    )
