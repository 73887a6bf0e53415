import pytest


@pytest.fixture(params=["cpu", "gpu"])
def place(request):
    """A PyTorch device."""
    if request.param == "gpu":
        request.getfixturevalue("gpu")
    return "cpu" if request.param == "cpu" else "cuda"
