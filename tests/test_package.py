"""The package as a whole: its imports, its wheel and its command."""

import ast
import inspect
import os
import re
import subprocess
import sys
import zipfile
from operator import attrgetter
from pathlib import Path

import pytest

import cupy_kernels as ck
from cupy_kernels.__main__ import main
from docs.reference import NAMES

ROOT = Path(__file__).parents[1]
# What each layer may import, besides itself, `_types`, NumPy and the standard library.
MAY_IMPORT = {
    "_autodiff": {"_ops", "_core", "_blocks", "_runtime"},
    "_ops": {"_core", "_blocks", "_runtime"},
    "_core": {"_blocks", "_runtime"},
    "_blocks": {"_runtime"},
    "_runtime": {"cupy"},
}


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = (
                [node.module] if isinstance(node, ast.ImportFrom) else [a.name for a in node.names]
            )
            yield from (name.removeprefix("cupy_kernels.").split(".")[0] for name in names)


def python(code, **options):
    done = subprocess.run([sys.executable, *code], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_layers_import_one_way(layer):
    used = {n for path in (ROOT / "cupy_kernels" / layer).rglob("*.py") for n in imports_of(path)}
    assert used - sys.stdlib_module_names <= MAY_IMPORT[layer] | {layer, "_types", "numpy"}


@pytest.mark.parametrize("adapter", ["dask", "torch"])
def test_adapters_know_no_family(adapter):
    used = {n for path in (ROOT / "cupy_kernels" / adapter).rglob("*.py") for n in imports_of(path)}
    assert not used & {"_ops", "_blocks"}


def test_families_do_not_import_each_other():
    for path in (folder := ROOT / "cupy_kernels" / "_ops").glob("*/**/*.py"):
        families = re.findall(r"cupy_kernels\._ops\.(\w+)", path.read_text())
        assert set(families) <= {path.relative_to(folder).parts[0]}, path
    for path in (folder := ROOT / "kernels_cu").rglob("*.cu*"):
        included = re.findall(r'#include "(\w+)/', path.read_text())
        assert set(included) <= {"common", path.relative_to(folder).parts[0]}, path


def test_numpy_work_never_imports_cupy():
    code = "import sys, cupy_kernels as ck; ck.psa([[[[1]]]], [[[[1]]]]); print(*sys.modules)"
    loaded = {name.split(".")[0] for name in python(["-c", code], cwd=ROOT).split()}
    assert "cupy_kernels" in loaded
    assert not loaded & {"cupy", "dask", "torch", "ml_dtypes"}


def test_cuda_sources_are_ascii_and_keep_ptx_in_its_headers():
    for path in (ROOT / "kernels_cu").rglob("*.cu*"):
        text, is_for_ptx = path.read_text(encoding="ascii"), path.stem in ("ptx", "wgmma")
        assert "asm(" not in text.replace(" volatile", "") or is_for_ptx


@pytest.mark.parametrize("name", NAMES)
def test_public_functions_are_documented_and_typed(name):
    function = attrgetter(name)(ck)
    assert ">>>" in function.__doc__
    assert {*inspect.signature(function).parameters, "return"} == set(function.__annotations__)


def test_the_wheel_works_outside_the_checkout(tmp_path):
    pytest.importorskip("hatchling")
    python(["-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT])
    site = tmp_path / "site"
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(site)

    def listing(folder):
        return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.cu*")}

    assert listing(site / "cupy_kernels" / "_cu") == listing(ROOT / "kernels_cu")
    assert (site / "cupy_kernels" / "py.typed").exists()
    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    code = "from cupy_kernels._runtime import sources as s; print(s.ROOT)"
    assert python(["-c", code], **outside).startswith(str(site))
    assert "self-check on NumPy: passed" in python(["-m", "cupy_kernels"], **outside)


def test_self_check(device, capsys):
    assert main([]) == 0
    output = capsys.readouterr().out
    assert f"cupy_kernels {ck.__version__}" in output
    assert "device 0: " in output
    assert "self-check on the GPU: passed" in output


def test_self_check_without_cupy(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert main([]) == 0
    assert "CuPy cannot be imported: pip install 'cupy-cuda12x[ctk]'" in capsys.readouterr().out


def test_self_check_without_a_driver(emulated, monkeypatch, capsys):
    def fail():
        raise RuntimeError("cudaErrorInsufficientDriver")

    monkeypatch.setattr(emulated.cupy.cuda.runtime, "getDevice", fail)
    assert main([]) == 0
    assert "install an NVIDIA driver" in capsys.readouterr().out


def test_self_check_reports_wrong_results(emulated, monkeypatch, capsys):
    monkeypatch.setattr(emulated.cupy, "matmul", lambda a, b, out: None)
    assert main([]) == 1
    assert "self-check on the GPU: FAILED" in capsys.readouterr().out
