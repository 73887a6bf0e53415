"""Every family in one table and one chart, for the README and docs/speed.md."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import geometric_mean
from typing import NamedTuple, TypeAlias

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from benchmarks.results import Row, passes, speedup, table

TITLES = {
    "networks": "Training whole networks",
    "conv": "Convolution",
    "linear": "Dense layers",
    "matmul": "Batched products",
    "attention": "Attention",
    "filters": "Long filters, wide pooling",
    "resampling": "grid_sample, resize, pad",
    "softmax": "Softmax",
    "batch_norm": "Batch norm",
    "norms": "Layer, RMS and group norm",
    "pooling": "Pooling",
    "indexing": "Gather and scatter",
    "psa": "Point-wise spatial attention",
    "rank": "Rank attention",
    "elementwise": "Activations, exp_log_pow",
    "models": "Cross-entropy, dropout, resize",
}
NETWORK = "ResNet-18 in inference"
COLOURS = {"float32": "#0072b2", "half": "#d55e00", "tf32": "#009e73", "other": "#777777"}
PRECISIONS = ("float32", "half", "tf32")
# Above this, a pass counts as a tie.
LOSS = 0.98
# The chart's right edge. A few far larger ratios would squeeze the losses out of sight.
LARGEST = 16


class Pass(NamedTuple):
    speedup: float
    precision: str
    is_main: bool
    name: str


Lines: TypeAlias = Mapping[str, Sequence[Pass]]


def _passes(row: Row, is_main: bool) -> list[Pass]:
    words = row["precision"], row["case"], "wall clock" * (row["clock"] != "device")
    about = ", ".join(filter(None, words))
    precision = "half" if row["precision"].endswith("float16") else row["precision"]
    return [Pass(speedup(row, s), precision, is_main, f"{s}, {about}") for s in passes(row)]


def lines(results: Mapping[str, Iterable[Row]]) -> Lines:
    """Each pass that has PyTorch for a peer. Unlike layouts and kinds would hide each other."""
    found: dict[str, list[Pass]] = {}
    for family, title in TITLES.items():
        for row in results[family]:
            # Other families' probes have yardsticks that are not PyTorch.
            if "errors" not in row and family != "models":
                continue
            name = ", ".join(filter(None, (title, row.get("kind") or row.get("layout"))))
            is_main = (row["clock"] == "device" or family == "networks") and not row.get("is_extra")
            if row["clock"] == "waiting":
                name, is_main = NETWORK, True
            found.setdefault(name, []).extend(_passes(row, is_main))
    return found


def headline(found: Lines) -> str:
    def mean(line: Sequence[Pass], precision: str) -> str:
        ratios = [p.speedup for p in line if p.is_main and p.precision == precision]
        return f"{geometric_mean(ratios):.2f}x" if ratios else ""

    def cells(title: str, line: Sequence[Pass]) -> list[str]:
        losses, worst = sum(p.speedup < LOSS for p in line), min(line)
        means = (mean(line, precision) for precision in PRECISIONS)
        return [title, *means, f"{losses} of {len(line)}", f"{worst.speedup:.2f}x", worst.name]

    header = ["Speed-up", *PRECISIONS, f"Under {LOSS}x", "Worst", "Where"]
    return table(header, (cells(*item) for item in found.items()), words=(0, len(header) - 1))


def chart(found: Lines) -> Figure:
    """One mark for each pass."""
    figure = Figure(figsize=(10, 1.3 + 0.46 * len(found)), layout="constrained")
    axes = figure.subplots()
    for place, line in enumerate(found.values()):
        lanes = [k for k in COLOURS if any(_lane(p) == k for p in line)]
        for p in line:
            colour = COLOURS[_lane(p)]
            axes.plot(
                min(p.speedup, LARGEST),
                place + 0.19 * (lanes.index(_lane(p)) - (len(lanes) - 1) / 2),
                ">" if p.speedup > LARGEST else "o",
                color=colour,
                markerfacecolor=colour if p.is_main else "none",
                markersize=4.5,
                alpha=0.75,
            )
        axes.axhline(place + 0.5, color="#dddddd", linewidth=0.6)
    lowest = min(0.5, *(p.speedup for line in found.values() for p in line)) / 1.15
    axes.axvspan(lowest, 1, color="#fbeeee", zorder=0)
    axes.axvline(1, color="black", linewidth=1, zorder=1)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_yticks(range(len(found)), list(found))
    axes.set(xlim=(lowest, 1.1 * LARGEST), ylim=(len(found) - 0.5, -0.5))
    axes.set_xlabel("Speed-up over PyTorch. Each mark is one pass of one case.")
    keys = [(name, "o", colour, colour) for name, colour in COLOURS.items()]
    keys += [("not a main case", "o", "black", "none"), (f"over {LARGEST}x", ">", "black", "black")]
    handles = [Line2D([], [], ls="", label=n, marker=m, color=c, mfc=f) for n, m, c, f in keys]
    figure.legend(handles=handles, loc="outside upper right", ncols=len(keys), frameon=False)
    return figure


def _lane(one: Pass) -> str:
    return one.precision if one.precision in COLOURS else "other"
