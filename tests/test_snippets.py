"""Runs each Python snippet of the README and the docs, on arrays like those that it describes."""

import re
from pathlib import Path

import numpy as np
import pytest

import cupy_kernels as ck

ROOT = Path(__file__).parents[1]
IMAGES = 2, 4, 6, 6
ATTENTION = {"x": (1, 2, 30, 30), "attention": (1, 59 * 59, 30, 30)}
# The shapes of the arrays that a page's snippets take for granted.
SHAPES = {
    "activations.md": dict.fromkeys(("x", "dy", "dest", "src"), IMAGES),
    "batch_norm.md": {"x": IMAGES, "dy": IMAGES}
    | dict.fromkeys(("weight", "bias", "mean", "variance"), (4,)),
    "conv.md": {"x": IMAGES, "dy": IMAGES, "w": (4, 4, 3, 3), "bias": (4,)}
    | {"depthwise_w": (4, 1, 3, 3)},
    "linear.md": {"x": (2, 5, 4), "dy": (2, 5, 4), "queries": (2, 5, 4), "keys": (2, 6, 4)}
    | {"w1": (8, 4), "b1": (8,), "w2": (4, 8), "b2": (4,)},
    "norms.md": {"x": IMAGES, "dy": IMAGES, "weight": (4,), "bias": (4,)},
    "pooling.md": {"x": IMAGES},
    "psa.md": {"x": IMAGES, "attention": (2, 11 * 11, 6, 6)},
    "rank_attention.md": {"x": (5, 4), "param": (3 * 3 * 4, 2), "dy": (5, 2)},
    "rules.md": ATTENTION | {"dy": ATTENTION["x"]},
    "signals.md": {"x": IMAGES, "image": (8, 9), "psf": (3, 3), "grid": (2, 5, 5, 2)},
    "softmax.md": {"x": IMAGES, "dy": IMAGES, "logits": (5, 3)},
}
INTEGERS = {"page_view": [7, 7, 7, 9, 9], "rank": [1, 2, 3, 2, 1], "labels": [0, 2, 1, 1, 0]}
SCALARS = {"mode": "relu", "n": 5, "R": 3, "D": 4, "O": 2}


def snippets(page):
    path = ROOT / page if page == "README.md" else ROOT / "docs" / page
    return re.findall(r"```python\n(.*?)```", path.read_text(), re.DOTALL)


def arrays(xp, shapes):
    random = np.random.default_rng(0)
    return {name: xp.asarray(random.random(shape, np.float32)) for name, shape in shapes.items()}


def run(snippet, **names):
    names |= {"ck": ck, "np": np}
    exec(snippet, names)
    return names


def test_no_page_with_snippets_is_left_out():
    pages = {path.name for path in (ROOT / "docs").glob("*.md") if snippets(path.name)}
    # Those of api.md are doctests, and development.md quotes the source.
    assert pages == {*SHAPES, "api.md", "dask.md", "development.md", "frameworks.md"}


@pytest.mark.parametrize("page", SHAPES)
def test_snippets_on_either_kind_of_array(native, page):
    xp = getattr(native, "cupy", np)
    names = arrays(xp, SHAPES[page]) | {k: xp.asarray(v) for k, v in INTEGERS.items()} | SCALARS
    names = run("\n".join(snippets(page)), cp=xp, **names)
    assert isinstance(names["y"], xp.ndarray)
    assert xp.isfinite(names["y"]).all()


def test_dask():
    pytest.importorskip("dask.array")
    # The page's other snippet needs dask-cuda, and says that it is untested.
    names = run(snippets("dask.md")[0])
    first = names["x"][:1].compute()
    np.testing.assert_allclose(names["y"][:1].compute(), ck.conv(first, names["w"], padding=1))
    assert names["dw"].shape == names["w"].shape


def test_the_readme(gpu):
    names = run(*snippets("README.md"))
    assert names["dattention"].shape == names["attention"].shape


def test_other_frameworks(torch, gpu):
    dlpack, autograd, graph = snippets("frameworks.md")
    assert run(dlpack, torch=torch)["y"].is_cuda

    leaves = {k: torch.randn(s, device="cuda", requires_grad=True) for k, s in ATTENTION.items()}
    run(autograd, torch=torch, **leaves)
    assert leaves["x"].grad.any()

    given = arrays(gpu.cupy, {"x": IMAGES, "w": (4, 4, 3, 3), "next_batch": IMAGES})
    expected = ck.softmax(ck.conv(given["next_batch"], given["w"]), axis=1)
    np.testing.assert_allclose(run(graph, **given)["y"].get(), expected.get(), rtol=1e-5)
