"""Time one family of operators against PyTorch, eager and compiled, on this machine's GPU."""

import argparse
import json
import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from datetime import date
from functools import partial
from pathlib import Path

from benchmarks.results import FAMILIES, speedup, stages, summary


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("family", choices=FAMILIES)
    parser.add_argument("--filter", default="", metavar="REGEX", help="run only matching cases")
    parser.add_argument("--no-compile", action="store_true", help="leave torch.compile out")
    parser.add_argument("--jobs", type=int, default=1, help="processes that compile ahead")
    parser.add_argument("--save", type=Path, metavar="FILE", help="write the results as JSON")
    return parser


def _machine() -> dict[str, str]:
    import cupy
    import torch

    return {
        "gpu": torch.cuda.get_device_name(),
        "cupy": cupy.__version__,
        "torch": torch.__version__,
        "cuda": str(torch.version.cuda),
        "date": date.today().isoformat(),
    }


def main() -> None:
    parser = _parser()
    options = parser.parse_args()
    try:
        from benchmarks.harness import measure, precompile, select
        from benchmarks.timing import DeviceClock

        cases, clock = select(options.family, options.filter), DeviceClock()
    except (ImportError, RuntimeError, re.error) as error:
        parser.error(f"{error}. The benchmarks need a GPU and pip install '.[cuda12,benchmarks]'")
    if not cases:
        parser.error(f"no {options.family} case matches {options.filter!r}")
    if options.save and not options.save.parent.is_dir():
        parser.error(f"--save: the folder {options.save.parent} does not exist")
    if options.jobs > 1:
        ahead = partial(precompile, options.family, options.filter, not options.no_compile)
        with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn")) as pool:
            list(pool.map(ahead, range(len(cases))))

    rows = []
    print("Our microseconds, and the speed-up:")
    for case in cases:
        rows.append(row := measure(case, clock, with_compile=not options.no_compile))
        cells = (f"{s} {row[s]['ours']:7.1f} {speedup(row, s):4.2f}x " for s in stages(row))
        wrong = [f"({name} is wrong)" for name in row.get("wrong_peers", ())]
        print(f"{case.label:46}", *cells, *wrong, flush=True)
    print(summary(rows))
    if options.save:
        options.save.write_text(json.dumps({"machine": _machine(), "rows": rows}, indent=1) + "\n")


if __name__ == "__main__":
    main()
