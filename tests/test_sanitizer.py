"""compute-sanitizer, on a sample of the GPU tests that reaches every kernel."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SAMPLE = (
    "gpu and (any_strides or targets_in_parts or any_out or more_tiles"
    " or any_view or broadcasts or lengths_around or each_plan or is_a_reduction"
    " or any_table or expand_and_merge or any_page_views or bad_table"
    " or any_geometry or any_depthwise or any_patches or any_logits or any_size)"
)


@pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
def test_no_errors(gpu, tool):
    if not shutil.which("compute-sanitizer"):
        pytest.skip("needs compute-sanitizer")
    sanitizer = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "9"]
    sanitizer += ["--report-api-errors", "no"]
    # racecheck takes no such filter: with one, it crashes in cuBLAS's float16 kernels on Hopper.
    only_ours = ["--kernel-name", "kns=ck_"] if tool == "memcheck" else []
    tests = [sys.executable, *"-m pytest -qx --tb=short -p no:cacheprovider -k".split(), SAMPLE]
    # A pool would hide an access past the end of an array inside its own larger blocks.
    settings = {"CUPY_KERNELS_EXAMPLES": "12", "CUPY_KERNELS_NO_POOL": "1"}
    done = subprocess.run(
        [*sanitizer, *only_ours, *tests],
        cwd=Path(__file__).parents[1],
        env=os.environ | settings,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert " passed" in done.stdout
    assert "SUMMARY: 0 " in done.stdout
