"""compute-sanitizer finds nothing in the workload, which reaches every kernel."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.hardening.sanitized import SHARES

TOOLS = ["memcheck", "racecheck", "initcheck"]


def complaints_of(tool, share):
    command = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "9"]
    command += ["--report-api-errors", "no", "--print-limit", "5", "--show-backtrace", "no"]
    command += [sys.executable, "-m", "tests.hardening.sanitized", str(share)]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    is_clean = all(line in done.stdout for line in ("all results are right", "SUMMARY: 0 "))
    return "" if is_clean and not done.returncode else f"{tool}:\n{done.stdout}{done.stderr}"


@pytest.mark.parametrize("share", range(len(SHARES)))
def test_no_errors(gpu, share):
    if not shutil.which("compute-sanitizer"):
        pytest.skip("needs compute-sanitizer")
    # This fills the disk cache, so that the tools need not compile.
    for case in SHARES[share]:
        case.check(gpu)
    complaints = "".join(complaints_of(tool, share) for tool in TOOLS)
    assert not complaints, complaints
