import gc

import numpy as np
import pytest

import cupy_kernels as ck
from tests.interop.calls import DIFFERENTIABLE, TABLE, converted, fresh, names, with_gradient
from tests.support.calls import public

pytestmark = pytest.mark.torch
torch = pytest.importorskip("torch")


CHECKED = [call for call in DIFFERENTIABLE if set(call[1]) != {"x"} or call[0] == "gelu"]


@pytest.mark.parametrize(("name", "arguments"), CHECKED, ids=names(CHECKED))
def test_gradcheck(place, name, arguments):
    function = ck.torch.wrap(public(name))
    tensors = converted(lambda array: torch.tensor(array, device=place), arguments)
    expected = fresh(arguments)
    np.testing.assert_allclose(function(**tensors).cpu(), public(name)(**expected), 1e-12, 1e-12)
    if "running_var" in expected:
        np.testing.assert_allclose(tensors["running_var"].cpu(), expected["running_var"], 1e-12)
    keys = with_gradient(name, arguments)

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
    conv(x, w, activation="relu").sub_(5).sum().backward()
    assert w.grad.item() == 4
    y = conv(x, w, activation="relu")
    x.mul_(2)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_the_backward_pass_frees_what_was_saved(gpu):
    x = torch.ones(2**20, device="cuda", requires_grad=True)
    gc.collect()
    before = torch.cuda.memory_allocated()
    loss = ck.torch.wrap(ck.gelu)(2 * x).sum()
    # Holding the gradients makes the count independent of when autograd's thread lets go of them.
    gradients = []
    for retains, saved in (True, 1), (False, 0):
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


def test_a_second_derivative_raises(place):
    conv, gelu = ck.torch.wrap(ck.conv), ck.torch.wrap(ck.gelu)
    x, w = (torch.ones(1, 1, 1, device=place, requires_grad=True) for _ in range(2))
    y = conv(x, w).sum()
    (slope,) = torch.autograd.grad(y, x, create_graph=True)
    assert slope.item() == 1
    (squared,) = torch.autograd.grad(gelu(x).square().sum(), x, create_graph=True)
    for call in (
        (y + 10 * slope.square().sum()).backward,
        squared.sum().backward,
        lambda: torch.autograd.functional.hessian(lambda x: gelu(x).sum(), x),
        lambda: torch.autograd.functional.jvp(gelu, x, x),
    ):
        with pytest.raises(RuntimeError, match="cannot differentiate twice"):
            call()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_forward_mode_raises(place):
    gelu, forward_ad = ck.torch.wrap(ck.gelu), torch.autograd.forward_ad
    x = torch.ones(2, device=place, requires_grad=True)
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(x.detach(), x.detach())
        for call in (
            lambda: gelu(dual),
            torch.no_grad()(lambda: gelu(dual)),
            lambda: torch.autograd.grad(gelu(x), x, dual),
        ):
            with pytest.raises(NotImplementedError, match="no forward-mode derivatives"):
                call()
    for transform in torch.func.jacfwd, torch.func.jacrev, torch.func.vmap:
        with pytest.raises(RuntimeError, match=r"forward-mode|functorch|Batching rule"):
            transform(gelu)(x)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")
def test_a_trace_holds_no_constant(place):
    from torch.fx.experimental.proxy_tensor import make_fx

    relu, example = ck.torch.wrap(ck.relu), torch.ones(2, device=place)
    with torch.no_grad():
        traced = torch.jit.trace(lambda x: 2 * relu(x), example)
    x = torch.tensor([-1.0, 3.0], device=place, requires_grad=True)
    assert traced(x).tolist() == [0, 6]
    assert torch.autograd.grad(traced(x).sum(), x)[0].tolist() == [0, 2]
    recorded = make_fx(lambda x: 2 * relu(x))(example)
    assert recorded(x).tolist() == [0, 6]
    assert torch.autograd.grad(recorded(x).sum(), x)[0].tolist() == [0, 2]


RANDOM_CALLS = {
    "dropout": (ck.dropout, {}),
    "rrelu": (ck.rrelu, {"training": True}),
    "conv": (ck.conv, {"w": [[[1.0]]], "activation": ("rrelu", {"training": True})}),
}


@pytest.mark.parametrize("name", RANDOM_CALLS)
@pytest.mark.parametrize("use_reentrant", [False, True])
def test_checkpointing_repeats_the_draws(place, name, use_reentrant):
    from torch.utils.checkpoint import checkpoint

    function, options = ck.torch.wrap(RANDOM_CALLS[name][0]), RANDOM_CALLS[name][1]
    x = torch.full((1, 1, 100), -1.0, device=place, requires_grad=True)
    y = checkpoint(lambda x: function(x, **options).square(), x, use_reentrant=use_reentrant)
    y.sum().backward()
    torch.testing.assert_close(x.grad, -2 * y)


def test_seeds_come_from_torchs_generator_and_only_in_training(place):
    dropout, x = ck.torch.wrap(ck.dropout), torch.ones(100, device=place)
    torch.manual_seed(0)
    first, second = dropout(x), dropout(x)
    torch.manual_seed(0)
    dropout(x, training=False)
    assert torch.equal(dropout(x), first)
    assert not torch.equal(first, second)


def test_a_change_to_running_statistics_is_reported(place):
    batch_norm = ck.torch.wrap(ck.batch_norm)
    x = torch.tensor([[1.0], [3.0]], device=place, requires_grad=True)
    running = {name: torch.ones(1, device=place) for name in ("running_mean", "running_var")}
    for change in running["running_var"].sqrt_, lambda: batch_norm(x, training=True, **running):
        y = batch_norm(x, training=False, **running)
        change()
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            y.sum().backward()
    with torch.inference_mode():
        batch_norm(x, training=True, **{name: t.clone() for name, t in running.items()})
    # Training does not read them again, so a layer may be used twice in a step.
    sum(batch_norm(x, training=True, **running).sum() for _ in range(2)).backward()
    assert x.grad.abs().max() < 1e-6


def test_tensors_as_scalars_and_lazy_signs(place):
    leaky_relu, slope = ck.torch.wrap(ck.leaky_relu), torch.tensor(0.5, device=place)
    x = torch.tensor([1 + 2j, 1 - 3j], device=place).conj().imag
    assert leaky_relu(x, slope).tolist() == [-1, 3]
    with pytest.raises(ValueError, match="negative_slope has no gradient"):
        leaky_relu(x, slope.requires_grad_())
    running = {"running_mean": x, "running_var": torch.ones_like(x)}
    ck.torch.wrap(ck.batch_norm)(torch.eye(2, device=place), training=True, momentum=0.5, **running)
    assert x.tolist() == [-0.75, 1.75]


def test_record_stream_keeps_a_results_memory(gpu):
    relu, x = ck.torch.wrap(ck.relu), torch.ones(2**20, device="cuda")
    y, side = relu(x), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    address = y.data_ptr()
    with torch.cuda.stream(side):
        torch.cuda._sleep(10**9)
    y.record_stream(side)
    del y
    assert address not in {tensor.data_ptr() for tensor in [relu(x) for _ in range(8)]}
    assert relu(x[:0]).shape == (0,)
    side.synchronize()


def test_the_current_stream_and_allocator_are_torchs(gpu):
    gelu, x = ck.torch.wrap(ck.gelu), torch.zeros(2**20, device="cuda", requires_grad=True)
    # A kernel's first launch loads it, which waits for the device.
    torch.autograd.grad(gelu(x + 20).sum(), x)
    pool_bytes = gpu.cupy.get_default_memory_pool().total_bytes()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        torch.cuda._sleep(10**9)
        y = gelu(x + 20)
        (dx,) = torch.autograd.grad(y.sum(), x)
        assert not stream.query()
        assert (y == 20).all() & (dx == 1).all()
    assert gpu.cupy.get_default_memory_pool().total_bytes() == pool_bytes
