"""Measuring one family's cases in turn, and saving the results."""

import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from benchmarks.results import ACCURACY, Row, groups, speedup, stages, summary
from benchmarks.workers import JobError, Worker


def _line(family: str, row: Row) -> str:
    if family == ACCURACY:
        return str(row)
    cells = [f"{s} {row[s]['ours']:7.1f} {speedup(row, s):4.2f}x " for s in stages(row)]
    return " ".join(cells + [f"({name} is wrong)" for name in row.get("wrong_peers", ())])


def measure(
    worker: Worker, family: str, labels: Mapping[int, str], with_compile: bool
) -> dict[int, Row]:
    """The rows of the cases that passed. A fault of the GPU or the process ends the family."""
    heading = "the worst errors" if family == ACCURACY else "our microseconds, and the speed-up"
    print(f"{family}: {heading}", flush=True)
    rows = {}
    for number, label in labels.items():
        try:
            rows[number] = worker("measure", family, number, with_compile)
        except JobError as error:
            print(f"{label} FAILED\n{error.args[1]}", file=sys.stderr, flush=True)
        else:
            print(f"{label:46}", _line(family, rows[number]), flush=True)
        if not worker.recover():
            break
    if groups(rows.values()):
        print(summary(rows.values()), flush=True)
    return rows


def save(
    path: Path,
    family: str,
    labels: Mapping[int, str],
    rows: Mapping[int, Row],
    machine: Mapping[str, str],
) -> None:
    """Results with cases missing go beside `path`, so that they cannot pass for the whole."""
    results: dict[str, Any] = {"machine": machine, "rows": list(rows.values())}
    if family == ACCURACY:
        results = {"gpu": machine["gpu"], "rows": {labels[n]: row for n, row in rows.items()}}
    if missing := [label for number, label in labels.items() if number not in rows]:
        results["missing"] = missing
        path = path.with_suffix(".partial.json")
    path.write_text(json.dumps(results, indent=1) + "\n")
