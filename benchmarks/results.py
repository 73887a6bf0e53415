"""Reading results, and turning them into Markdown tables. Needs no GPU."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import Any, TypeAlias

Row: TypeAlias = dict[str, Any]

FAMILIES = tuple(
    """psa elementwise softmax batch_norm pooling rank conv models filters resampling ndimage
    linear matmul norms indexing attention training networks""".split()
)
ACCURACY = "accuracy"
PEERS = ("eager", "compiled", "cudnn", "flash", "efficient", "yardstick")
STAGES = ("forward", "backward", "dx", "dw", "both")


def load(family: str) -> dict[str, Any]:
    """The committed results of one family."""
    path = Path(__file__).parent / "data" / f"{family}.json"
    results: dict[str, Any] = json.loads(path.read_text())
    return results


def stages(row: Row) -> list[str]:
    return [stage for stage in STAGES if stage in row]


def passes(row: Row) -> list[str]:
    """The stages that do not overlap."""
    return [stage for stage in stages(row) if stage != "both"] or ["both"]


def best_peer(row: Row, stage: str) -> float:
    times = row[stage]
    return min(float(times[name]) for name in PEERS if name in times)


def speedup(row: Row, stage: str) -> float:
    return best_peer(row, stage) / float(row[stage]["ours"])


def groups(rows: Iterable[Row]) -> dict[str, list[Row]]:
    """The rows with peers that share a precision and a clock."""
    grouped: dict[str, list[Row]] = {}
    for row in (row for row in rows if "errors" in row):
        words = [row["precision"], row.get("kind"), row.get("layout")]
        words += "wall clock" * (row["clock"] == "wall"), "other cases" * ("is_extra" in row)
        title = ", ".join(filter(None, words))
        grouped.setdefault(title, []).append(row)
    return grouped


def table(
    header: Sequence[str], lines: Iterable[Sequence[str]], words: Sequence[int] = (0,)
) -> str:
    """`words` are the columns that are aligned to the left."""
    rule = ["---" if column in words else "--:" for column in range(len(header))]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, rule, *lines))


def _mean(ratios: Sequence[float]) -> str:
    return f"{geometric_mean(ratios):.2f}x ({min(ratios):.2f}x)"


def _all_stages(rows: Sequence[Row]) -> list[str]:
    return [stage for stage in STAGES if any(stage in row for row in rows)]


def summary(rows: Iterable[Row]) -> str:
    def cell(group: list[Row], column: list[str]) -> str:
        return _mean([speedup(row, s) for row in group for s in column if s in row])

    def line(group: list[Row]) -> dict[str, str]:
        columns = {stage: [stage] for stage in _all_stages(group)}
        columns = {"all passes": passes(columns)} | columns
        return {name: cell(group, column) for name, column in columns.items()}

    return _pivot("Mean speed-up (worst)", {t: line(group) for t, group in groups(rows).items()})


def _flagged(row: Row) -> str:
    return str(row["case"]) + "".join(f" ({name} is wrong)" for name in row["wrong_peers"])


def details(rows: Iterable[Row]) -> str:
    def cell(row: Row, stage: str) -> str:
        if stage not in row:
            return ""
        times = row[stage]["ours"], best_peer(row, stage), row[stage].get("floor")
        return " / ".join(f"{taken:.0f}" for taken in times if taken is not None)

    def line(row: Row, columns: list[str]) -> list[str]:
        host = " + ".join(f"{row[stage]['ours_host']:.0f}" for stage in passes(row))
        error = " / ".join(
            f"{row['errors'][n]:.1e}" for n in ("ours", "eager") if n in row["errors"]
        )
        return [_flagged(row), *(cell(row, stage) for stage in columns), host, error]

    def section(title: str, group: list[Row]) -> str:
        columns = _all_stages(group)
        return table([title, *columns, "host", "error"], (line(row, columns) for row in group))

    return "\n\n".join(section(*item) for item in groups(rows).items())


def _pivot(corner: str, cells: Mapping[str, Mapping[str, str]]) -> str:
    columns = list(dict.fromkeys(column for line in cells.values() for column in line))
    lines = ([name, *(line.get(column, "") for column in columns)] for name, line in cells.items())
    return table([corner, *columns], lines)


def shares(rows: Iterable[Row]) -> str:
    """Each case's time, speed-up and share of its floor's speed."""
    cells: dict[str, dict[str, str]] = {}
    for row in rows:
        for stage in passes(row):
            ours, floor = row[stage]["ours"], row[stage]["floor"]
            text = f"{ours:.0f}, {speedup(row, stage):.2f}x, {floor / ours:.0%}"
            cells.setdefault(_flagged(row), {})[f"{row['precision']} {stage}"] = text
    return _pivot("case", cells)


def probes(rows: Iterable[Row], clock: str) -> str:
    """Shares of copy speed, or times beside the yardstick's."""

    def cell(row: Row, stage: str) -> str:
        if clock == "copy":
            return f"{speedup(row, stage):.0%}"
        if "ours_mb" in row[stage]:
            theirs = "{yardstick:.0f} us" + ", {yardstick_mb:.0f} MB" * (clock != "growth")
            form = f"{{ours:.0f}} us, {{ours_mb:.0f}} MB ({theirs})"
            return form.format(**row[stage])
        return "{ours:.1f} ({yardstick:.1f})".format(**row[stage])

    cells: dict[str, dict[str, str]] = {}
    for row in (row for row in rows if row["clock"] == clock):
        text = " / ".join(cell(row, stage) for stage in stages(row))
        cells.setdefault(row["case"], {})[row["precision"]] = text
    if not cells:
        return "Not measured yet."
    return _pivot("forward / backward" if clock == "copy" else "call", cells)


def speedups(rows: Iterable[Row], clock: str) -> str:
    """Forward probes' times beside the yardstick's, and the mean of their ratios."""
    chosen = [row for row in rows if row["clock"] == clock]
    ratios = [speedup(row, "forward") for row in chosen]
    lines = [
        [row["case"], row["precision"], *(f"{t:.0f}" for t in row["forward"].values()), f"{r:.2f}x"]
        for row, r in zip(chosen, ratios, strict=True)
    ]
    lines.append(["Mean (worst)", "", "", "", _mean(ratios)])
    return table(["taps", "dtype", "ours", "CuPy's", "speed-up"], lines, words=(0, 1))


def networks(rows: Iterable[Row]) -> str:
    """The peer whose memory counts is the faster one."""

    def line(row: Row) -> list[str]:
        times, memory = row["both"], row["gigabytes"]
        peer = min((name for name in PEERS if name in times), key=times.get)
        return [
            f"{row['case']}, {row['precision']}",
            *(f"{times[name] / 1e3:.1f}" for name in ("ours", "compiled", "eager")),
            f"{speedup(row, 'both'):.2f}x",
            f"{memory['ours']:.2f} / {memory[peer]:.2f}",
        ]

    header = ["Milliseconds", "Ours", "`torch.compile`", "Eager", "Speed-up", "GB, ours / theirs"]
    return table(header, map(line, rows))


def network_steps(rows: Iterable[Row]) -> str:
    def line(row: Row) -> list[str]:
        return [
            f"{row['case'].partition(',')[0]}, {row['precision']}",
            f"{row['plain']['ours'] / 1e3:.1f}, {speedup(row, 'plain'):.2f}x",
            " / ".join(f"{row['step'][way] / 1e3:.1f}" for way in ("graph", "plain")),
            " / ".join(f"{row['errors'][name]:.2g}" for name in ("ours", "eager")),
        ]

    header = ["Milliseconds", "Neither side in a graph", "A whole step, graph / plain", "error"]
    return table(header, map(line, rows))


def machines(by_family: Mapping[str, Mapping[str, str]]) -> str:
    """Where the results come from. Families are named only if that differs among them."""
    families: dict[str, list[str]] = {}
    for family, machine in by_family.items():
        about = "an {gpu}, with CUDA {cuda}, CuPy {cupy} and PyTorch {torch}, on {date}"
        families.setdefault(about.format(**machine), []).append(f"`{family}`")
    if len(families) == 1:
        return f"Measured on {next(iter(families))}."
    return "\n".join(f"- Measured on {k}: {', '.join(names)}." for k, names in families.items())


def worst_errors() -> str:
    results = load(ACCURACY)
    cells = {
        name: {dtype: "{:.2f} / {:.2f}".format(*pair) for dtype, pair in line.items()}
        for name, line in results["rows"].items()
    }
    return f"{_pivot('value / slope', cells)}\n\nMeasured on an {results['gpu']}."
