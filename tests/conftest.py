import fcntl
import gc
import os
import shutil
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from cupy_kernels._runtime import kernel, replay, setup, sources
from cupy_kernels._runtime.launch import Launch
from tests import emulator
from tests.support.backends import DeviceBackend, NumpyBackend, real_cupy
from tests.support.cards import posing_as

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("CUPY_KERNELS_EXAMPLES", 40)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        fixtures = getattr(item, "fixturenames", ())
        values = item.callspec.params.values() if hasattr(item, "callspec") else ()
        if "torch" in fixtures:
            item.add_marker("torch")
        if "gpu" in fixtures or any(isinstance(value, str) and value == "gpu" for value in values):
            item.add_marker("gpu")


def pytest_collection_finish():
    """The modules and the collected tests stay to the end, so no collection need scan them."""
    gc.freeze()


@pytest.fixture
def torch():
    """Asking for this puts a test among those of `make test-torch`."""
    return pytest.importorskip("torch")


@pytest.fixture(autouse=True)
def _without_replays():
    """A replay would bypass what a test patches or watches."""
    replay.forget()


@pytest.fixture
def emulated(monkeypatch):
    if not shutil.which("g++"):
        # In CI a skip would leave every kernel untested without anyone noticing.
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the emulator needs g++")
    monkeypatch.setitem(sys.modules, "cupy", emulator.cupy)
    monkeypatch.setattr(setup, "library", emulator.LIBRARIES.get)
    return DeviceBackend("emulator", emulator.cupy)


@pytest.fixture
def gpu(request):
    if (cupy := real_cupy()) is None:
        pytest.skip("needs CuPy and a GPU")
    with ExitStack() as stack:
        if arch := os.environ.get("CUPY_KERNELS_ARCH"):
            stack.enter_context(posing_as(int(arch), cupy))
        # Several test processes share one GPU, which has room for one huge test.
        if request.node.get_closest_marker("huge"):
            fcntl.flock(stack.enter_context(Path(__file__).open()), fcntl.LOCK_EX)
        yield DeviceBackend("gpu", cupy)
        cupy.get_default_memory_pool().free_all_blocks()


@pytest.fixture(params=["emulated", "gpu"])
def device(request):
    """Each backend that runs the kernels."""
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["numpy", "emulated", "gpu"])
def backend(request):
    return NumpyBackend() if request.param == "numpy" else request.getfixturevalue(request.param)


@pytest.fixture(params=["numpy", "gpu"])
def native(request):
    """For tests of too many shapes, or too large ones, for the emulator."""
    return NumpyBackend() if request.param == "numpy" else request.getfixturevalue("gpu")


@pytest.fixture
def launches(monkeypatch):
    """The kernel instances that have run, such as "copy_matrices<float, float, true, false>"."""
    names, launch = [], Launch.__call__

    def record(self, *arrays, **changes):
        launch(self, *arrays, **changes)
        names.append(self.signature.instance)

    monkeypatch.setattr(Launch, "__call__", record)
    return names


@pytest.fixture
def use_sources(monkeypatch, tmp_path):
    """Load these files, beside the common headers, as a new process would."""

    def forget():
        sources.load_source.cache_clear()
        kernel.forget()

    def use(files):
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        forget()

    shutil.copytree(sources.ROOT / "common", tmp_path / "common")
    monkeypatch.setattr(sources, "ROOT", tmp_path)
    yield use
    forget()


@pytest.fixture
def nvrtc():
    try:
        from cuda.bindings import nvrtc
    except ImportError:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs pip install '.[nvrtc]'")
    return nvrtc


@pytest.fixture
def vectors():
    """The folder of third-party expected results."""
    if not os.environ.get("CUPY_KERNELS_VECTORS"):
        pytest.skip("CUPY_KERNELS_VECTORS is not set")
    return Path(os.environ["CUPY_KERNELS_VECTORS"])
