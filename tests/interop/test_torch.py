import numpy as np
import pytest

import cupy_kernels as ck
from tests.interop.calls import DIFFERENTIABLE, TABLE, converted, fresh, names

torch = pytest.importorskip("torch")


@pytest.fixture(params=["cpu", "gpu"])
def place(request):
    if request.param == "gpu":
        request.getfixturevalue("gpu")
    return "cpu" if request.param == "cpu" else "cuda"


CHECKED = [call for call in DIFFERENTIABLE if set(call[1]) != {"x"} or call[0] == "gelu"]


@pytest.mark.parametrize(("name", "arguments"), CHECKED, ids=names(CHECKED))
def test_gradcheck(place, name, arguments):
    function = ck.torch.wrap(getattr(ck, name))
    tensors = converted(lambda array: torch.tensor(array, device=place), arguments)
    expected = fresh(arguments)
    np.testing.assert_allclose(
        function(**tensors).cpu(), getattr(ck, name)(**expected), 1e-12, 1e-12
    )
    if "running_var" in expected:
        np.testing.assert_allclose(tensors["running_var"].cpu(), expected["running_var"], 1e-12)
    keys = [key for key in "x z w weight bias attention param logits".split() if key in tensors]

    def of_leaves(*leaves):
        return function(**tensors | dict(zip(keys, leaves, strict=True)))

    leaves = [tensors[key].requires_grad_() for key in keys]
    is_fast = name not in ("psa", "rank_attention")
    assert torch.autograd.gradcheck(of_leaves, leaves, fast_mode=is_fast)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_autocast(place, dtype):
    torch.manual_seed(0)
    low, table = getattr(torch, dtype), torch.tensor(TABLE, device=place)
    shapes = (5, 8, 3, 3), (25, 8, 1, 1), (32, 4)
    leaves = [torch.randn(shape, device=place).div(2).requires_grad_() for shape in shapes]

    def model(x, w, param):
        features = ck.torch.wrap(ck.psa)(x, torch.nn.functional.conv2d(x, w))
        logits = ck.torch.wrap(ck.rank_attention)(features.mean((2, 3)), table, param)
        loss = ck.torch.wrap(ck.cross_entropy)(logits, table[:, 0])
        return (features.dtype, logits.dtype, loss.dtype), torch.autograd.grad(loss, leaves)

    exact = model(*leaves)[1]
    with torch.autocast(place, low):
        dtypes, gradients = model(*leaves)
    assert dtypes == (low, low, torch.float32)
    for got, expected in zip(gradients, exact, strict=True):
        assert got.dtype == torch.float32
        assert (got - expected).norm() < 4 * torch.finfo(low).eps * expected.norm()


def test_changes_in_place_are_reported_only_where_they_matter(place):
    conv = ck.torch.wrap(ck.conv)
    x, w = torch.ones(1, 1, 2, device=place), torch.ones(1, 1, 1, device=place, requires_grad=True)
    conv(x, w).relu_().sum().backward()
    assert w.grad.item() == 2
    for change in (lambda y: y.mul_(2)), (lambda y: x.mul_(2)):
        change(y := conv(x, w, activation="relu"))
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            y.sum().backward()


def test_the_backward_pass_frees_what_was_saved(gpu):
    x = torch.ones(2**20, device="cuda", requires_grad=True)
    before = torch.cuda.memory_allocated()
    loss = ck.torch.wrap(ck.gelu)(2 * x).sum()
    # Holding the gradients makes the count independent of when autograd's thread lets go of them.
    gradients = []
    for retains, saved in (True, 2), (False, 0):
        gradients += torch.autograd.grad(loss, x, retain_graph=retains)
        assert (torch.cuda.memory_allocated() - before) // x.nbytes == len(gradients) + saved


def test_refusals():
    x = torch.ones(2, requires_grad=True)
    relu = ck.torch.wrap(ck.relu)
    for error, message, call in [
        (
            TypeError,
            "wrap: f must be a cupy_kernels function",
            lambda: ck.torch.wrap(ck.add_tensor),
        ),
        (ValueError, "relu: out= cannot be used", lambda: relu(x, out=x)),
        (TypeError, "relu: x must be a tensor, not list", lambda: relu([1.0])),
        (TypeError, "relu: too many", lambda: relu(x, x)),
        (TypeError, "on the CPU or on CUDA, not meta", lambda: relu(x.to("meta"))),
    ]:
        with pytest.raises(error, match=message):
            call()
    (slope,) = torch.autograd.grad(relu(x).square().sum(), x, create_graph=True)
    with pytest.raises(RuntimeError, match="differentiate twice"):
        slope.sum().backward()


def test_the_current_stream_and_allocator_are_torchs(gpu):
    gelu, x = ck.torch.wrap(ck.gelu), torch.zeros(2**20, device="cuda", requires_grad=True)
    torch.autograd.grad(gelu(x).sum(), x)
    pool_bytes = gpu.cupy.get_default_memory_pool().total_bytes()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        torch.cuda._sleep(10**9)
        y = gelu(x + 20)
        (dx,) = torch.autograd.grad(y.sum(), x)
        assert not stream.query()
        assert (y == 20).all() & (dx == 1).all()
    assert gpu.cupy.get_default_memory_pool().total_bytes() == pool_bytes
