"""Time families of operators against PyTorch, eager and compiled, on this machine's GPU."""

import argparse
import re
import sys
import time
from contextlib import closing
from pathlib import Path

from benchmarks.family import measure, save
from benchmarks.results import ACCURACY, FAMILIES
from benchmarks.workers import JobError, Worker, precompile

EVERYTHING = (*FAMILIES, ACCURACY)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    names = (*EVERYTHING, "all")
    parser.add_argument("family", nargs="+", choices=names, metavar="FAMILY", help=", ".join(names))
    parser.add_argument("--filter", default="", metavar="REGEX", help="run only matching cases")
    parser.add_argument("--no-compile", action="store_true", help="leave torch.compile out")
    parser.add_argument("--jobs", type=int, default=1, help="processes that compile ahead")
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--precompile", action="store_true", help="compile ahead, and time nothing")
    either.add_argument(
        "--save",
        type=Path,
        metavar="PATH",
        help="write the results as JSON: into a folder, or to a file for one family",
    )
    return parser


def _files(path: Path, families: list[str]) -> dict[str, Path]:
    """Where each family's results go. A bad path must fail before the work, not after it."""
    if len(families) > 1 or path.is_dir():
        path.mkdir(parents=True, exist_ok=True)
        return {family: path / f"{family}.json" for family in families}
    if not path.parent.is_dir():
        raise FileNotFoundError(f"the folder {path.parent} does not exist")
    return {families[0]: path}


def _run(parser: argparse.ArgumentParser, options: argparse.Namespace, worker: Worker) -> bool:
    families = list(EVERYTHING if "all" in options.family else dict.fromkeys(options.family))
    with_compile, marks, report = not options.no_compile, [time.perf_counter()], []

    def note(step: str, outcome: str = "") -> None:
        marks.append(time.perf_counter())
        report.append(f"{step:12} {marks[-1] - marks[-2]:4.0f} s  {outcome}".rstrip())
        print(report[-1], end="\n\n", flush=True)

    try:
        matches = re.compile(options.filter).search
        files = _files(options.save, families) if options.save else {}
        machine = worker("machine")
        cases = {
            family: chosen
            for family in families
            if (chosen := {n: s for n, s in enumerate(worker("labels", family)) if matches(s)})
        }
    except re.error as error:
        parser.error(f"--filter: {error}")
    except OSError as error:
        parser.error(f"--save: {error}")
    except JobError as error:
        parser.error(f"{error}. The benchmarks need a GPU, and what make benchmark installs")
    if not cases:
        parser.error(f"no {' or '.join(families)} case matches {options.filter!r}")
    note("start", machine["gpu"])

    if options.jobs > 1 or options.precompile:
        # What fails here is compiled when it is timed.
        is_ready = precompile(cases, options.jobs, with_compile)
        note("compiling", "" if is_ready else "incomplete")
        if options.precompile:
            return is_ready

    passed = True
    for family, labels in cases.items():
        rows = measure(worker, family, labels, with_compile)
        if files:
            save(files[family], family, labels, rows, machine)
        missing = len(labels) - len(rows)
        note(family, f"FAILED: {missing} of {len(labels)} cases are missing" * bool(missing))
        passed &= not missing
    print(*report, f"{'in all':12} {marks[-1] - marks[0]:4.0f} s", sep="\n")
    return passed


def main(arguments: list[str] | None = None) -> int:
    """The status is 1 if any case failed."""
    parser = _parser()
    options = parser.parse_args(arguments)
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    with closing(Worker()) as worker:
        return 0 if _run(parser, options, worker) else 1


if __name__ == "__main__":
    sys.exit(main())
