"""Rewrite the tables and the charts in the docs from the committed results."""

import re
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.results import (
    FAMILIES,
    Row,
    details,
    groups,
    load,
    passes,
    probes,
    shares,
    speedup,
    summary,
    worst_errors,
)

ROOT = Path(__file__).parents[1]
MEMORY_BOUND = ("softmax", "batch_norm", "pooling")


def _headline() -> str:
    """One line for each precision of each family whose cases are bound by memory."""
    return summary(
        row | {"precision": f"{family.replace('_', ' ')}, {row['precision']}"}
        for family in MEMORY_BOUND
        for row in load(family)["rows"]
        if not row.get("is_extra")
    )


def _section(name: str) -> str:
    if name in ("accuracy", "headline"):
        return worst_errors() if name == "accuracy" else _headline()
    family, kind = name.split()
    results = load(family)
    machine = "{gpu}, CuPy {cupy}, PyTorch {torch}, CUDA {cuda}, {date}".format(
        **results["machine"]
    )
    rows = results["rows"]
    if kind in ("summary", "main"):
        shown = (row for row in rows if kind == "summary" or "is_extra" not in row)
        return f"{summary(shown)}\n\nMeasured on one {machine}."
    tables = {"details": details, "shares": shares}
    return tables[kind](rows) if kind in tables else probes(rows, kind)


def filled(text: str) -> str:
    """`text`, with what lies between `<!-- name -->` and `<!-- end -->` made afresh."""
    return re.sub(
        r"<!-- ([\w ]+) -->\n.*?<!-- end -->",
        lambda found: f"<!-- {found[1]} -->\n{_section(found[1])}\n<!-- end -->",
        text,
        flags=re.DOTALL,
    )


def chart(rows: list[Row]) -> Figure:
    """Each case's speed-up, in one panel for each precision."""
    main = (row for row in rows if row["clock"] == "device" and not row.get("is_extra"))
    panels = groups(row | {"kind": ""} for row in main)
    names = list(dict.fromkeys(row["case"] for group in panels.values() for row in group))
    figure = Figure(figsize=(11, 1.2 + 0.3 * len(names)), layout="constrained")
    grid = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (title, group) in zip(grid, panels.items(), strict=True):
        height = 0.8 / len(passes(group[0]))
        for index, stage in enumerate(passes(group[0])):
            places = [names.index(row["case"]) - 0.4 + (index + 0.5) * height for row in group]
            axes.barh(places, [speedup(row, stage) for row in group], height, label=stage)
        if max(speedup(row, stage) for row in group for stage in passes(row)) > 12:
            axes.set_xscale("log", base=2)
            axes.xaxis.set_major_formatter("{x:g}")
        axes.axvline(1, color="black", linewidth=1)
        axes.set(title=title, ylim=(len(names) - 0.5, -0.5))
    figure.supxlabel("speed-up over the faster peer", fontsize="medium")
    grid[0].set_yticks(range(len(names)), names)
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside lower left", ncols=3)
    return figure


def main() -> None:
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        page.write_text(filled(page.read_text()))
    for family in FAMILIES:
        chart(load(family)["rows"]).savefig(ROOT / "docs" / f"speed_{family}.png", dpi=80)


if __name__ == "__main__":
    main()
