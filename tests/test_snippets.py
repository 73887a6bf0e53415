"""Runs each Python snippet of the README and the docs, on arrays like those that it describes."""

import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import cupy_kernels as ck
from tests.support.arrays import BFLOAT16, laid_out
from tests.support.compare import assert_same

ROOT = Path(__file__).parents[1]
IMAGES = 2, 4, 6, 6
ATTENTION = {"x": (1, 2, 30, 30), "attention": (1, 59 * 59, 30, 30)}
# The shapes of the arrays that a page's snippets take for granted.
SHAPES = {
    "activations.md": dict.fromkeys(("x", "dy", "dest", "src"), IMAGES),
    "attention.md": {"x": (2, 10, 5), "w": (96, 5), "dy": (2, 4, 10, 8)},
    "batch_norm.md": {"x": IMAGES, "dy": IMAGES}
    | dict.fromkeys(("weight", "bias", "mean", "variance"), (4,)),
    "conv.md": {"x": IMAGES, "dy": IMAGES, "w": (4, 4, 3, 3), "bias": (4,)}
    | {"depthwise_w": (4, 1, 3, 3)},
    "indexing.md": {"table": (3, 4)},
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
INTEGERS["indices"] = [[0, 2], [2, -1]]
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
    assert pages == {*SHAPES, "api.md", "dask.md", "development.md", "frameworks.md", "training.md"}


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


def training_page(backend, *parts):
    """The names after its first snippet, and then these."""
    xp = getattr(backend, "cupy", None) or SimpleNamespace(
        **vars(np) | {"random": np.random}, asnumpy=np.asarray
    )
    xp.random.seed(0)
    names = arrays(xp, {"images": (6, 3, 8, 8)}) | {"labels": xp.arange(6), "cp": xp}
    return run("\n".join(snippets("training.md")[i] for i in (0, *parts)), **names)


def test_training_in_mixed_precision(native):
    names = training_page(native, 1)
    assert names["value"] < np.log(10)
    assert names["grads"]["block"].dtype == np.float32
    assert 0.01 < names["norm"] < 10


def test_training_in_a_graph(gpu):
    assert training_page(gpu, 2)["state"]["step"] == 10


def test_saving_and_resuming(native, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = training_page(native)
    stem = laid_out(native.get(names["params"]["stem"]).astype(BFLOAT16), "channels_last")
    names["params"]["stem"] = native.put(stem)
    saving, _, loading = snippets("training.md")[3].partition("for name, saved")
    names = run(saving, **names)
    before = {name: native.get(array) for name, array in names["arrays"].items()}
    for array in names["arrays"].values():
        array[...] = 0
    run("for name, saved" + loading, **names)
    assert (before["step"], names["params"]["stem"].strides) == (5, stem.strides)
    for name, array in names["arrays"].items():
        assert_same(native.get(array), before[name])


def test_two_workers_give_the_whole_batchs_gradient(native):
    distributed = pytest.importorskip("distributed")
    names = training_page(native, 4)
    # Dropout would draw other numbers for a shard than for the batch.
    exec(snippets("training.md")[0].replace("0.1, seed", "0, seed"), names)
    params, images, labels = (names[name] for name in ("params", "images", "labels"))
    shards = [(images[:4], labels[:4]), (images[4:], labels[4:])]
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        gradients = names["batch_gradients"](client, params, shards, 0)
        assert list(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) == [
            1,
            1,
        ]
    for name, whole in ck.grad(names["loss"])(params, images, labels, 0).items():
        np.testing.assert_allclose(native.get(gradients[name]), native.get(whole), 1e-4, 1e-7)


def test_the_readme(gpu):
    names = run(*snippets("README.md"))
    assert names["grads"]["attention"].shape == names["attention"].shape


def test_other_frameworks(torch, gpu):
    dlpack, autograd, graph = snippets("frameworks.md")
    assert run(dlpack, torch=torch)["y"].is_cuda

    leaves = {k: torch.randn(s, device="cuda", requires_grad=True) for k, s in ATTENTION.items()}
    run(autograd, torch=torch, **leaves)
    assert leaves["x"].grad.any()

    given = arrays(gpu.cupy, {"x": IMAGES, "w": (4, 4, 3, 3), "next_batch": IMAGES})
    expected = ck.softmax(ck.conv(given["next_batch"], given["w"]), axis=1)
    np.testing.assert_allclose(run(graph, **given)["y"].get(), expected.get(), rtol=1e-5)
