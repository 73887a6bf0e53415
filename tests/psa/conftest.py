import pytest

from cupy_kernels._ops.psa import reference
from cupy_kernels._ops.psa.cuda import plan as dense
from cupy_kernels._ops.psa.cuda.windowed import plan
from cupy_kernels._runtime import replay


@pytest.fixture
def take_path(monkeypatch):
    """Overrule the choice between the dense and the windowed path, and the latter's limits."""

    def take(path, **limits):
        monkeypatch.setattr(plan, "is_faster", lambda *_: path == "windowed")
        for name, value in limits.items():
            monkeypatch.setattr(plan, name, value)
        plan.make_plan.cache_clear()
        dense.make_plan.cache_clear()
        # An earlier example of the same shapes would be replayed with its own plan.
        replay.forget()

    yield take
    plan.make_plan.cache_clear()
    dense.make_plan.cache_clear()


@pytest.fixture(params=["dense", "windowed"])
def each_path(request, monkeypatch, take_path):
    """With tiles, and NumPy's blocks, so small that even a small image has pixels outside them."""
    take_path(request.param, TILE_SHAPES=[(2, 2)])
    if request.param == "windowed":
        monkeypatch.setattr(reference, "BLOCK_ELEMENTS", 100)
