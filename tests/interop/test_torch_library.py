"""Wrapped operators are custom operators to PyTorch: it traces them, and owns what they save."""

import copy
import gc
import inspect
import pickle
from unittest.mock import patch

import pytest

import cupy_kernels as ck
from tests.interop.calls import DIFFERENTIABLE, converted, names, with_gradient
from tests.support.calls import public

pytestmark = [pytest.mark.torch, pytest.mark.filterwarnings("ignore::DeprecationWarning")]
torch = pytest.importorskip("torch")

CHECKED = [call for call in DIFFERENTIABLE if set(call[1]) != {"x"} or call[0] == "gelu"]


def tensors_of(name, arguments, place):
    tensors = converted(lambda array: torch.tensor(array, device=place), arguments)
    for key in with_gradient(name, arguments):
        tensors[key].requires_grad_()
    return tensors


@pytest.mark.parametrize(("name", "arguments"), CHECKED, ids=names(CHECKED))
def test_opcheck(place, name, arguments):
    from cupy_kernels.torch import _library

    function = ck.torch.wrap(public(name))
    with patch.object(_library, "forward", wraps=_library.forward) as forward:
        function(**tensors_of(name, arguments, place))
    results = torch.library.opcheck(torch.ops.cupy_kernels.forward, forward.call_args.args)
    assert set(results.values()) == {"SUCCESS"}


def small_network(place):
    conv, norm, pool, dropout, loss = (
        ck.torch.wrap(f)
        for f in (ck.conv, ck.batch_norm, ck.max_pool, ck.dropout, ck.cross_entropy)
    )
    torch.manual_seed(0)
    x = torch.randn(4, 3, 8, 8, device=place).contiguous(memory_format=torch.channels_last)
    w, scale = (torch.randn(s, device=place, requires_grad=True) for s in [(5, 3, 3, 3), 5])
    labels = torch.randint(5, (4, 4, 4), device=place)

    def network(x, w, scale, running):
        y = conv(x, w, padding=(1, 1), activation="relu")
        y = norm(y + 1, training=True, weight=scale, activation=("elu", {"alpha": 0.5}), **running)
        return loss(dropout(pool(y, 2), 0.25, seed=1), labels)

    def step(f):
        running = {n: torch.ones(5, device=place) for n in ("running_mean", "running_var")}
        value = f(x, w, scale, running)
        return value, torch.autograd.grad(value, (w, scale)), running

    return network, step


def test_a_whole_graph_compiles(place):
    network, step = small_network(place)
    torch.compiler.reset()
    torch.testing.assert_close(step(torch.compile(network, fullgraph=True)), step(network))


@pytest.mark.parametrize("dynamic", [None, True])
def test_compiled_code_follows_new_shapes_and_scalars(place, dynamic):
    def f(x, slope):
        return ck.torch.wrap(ck.leaky_relu)(x, slope)

    torch.compiler.reset()
    compiled = torch.compile(f, fullgraph=True, backend="aot_eager", dynamic=dynamic)
    for size, slope in (3, 0.5), (4, 0.25), (5, 0.125):
        x = torch.full((size,), -1.0, device=place, requires_grad=True)
        y = compiled(x, slope)
        assert y.tolist() == [-slope] * size
        assert torch.autograd.grad(y.sum(), x)[0].tolist() == [slope] * size


def test_compiled_dropouts_draw_anew_and_keep_their_draws(place):
    dropout = ck.torch.wrap(ck.dropout)
    torch.compiler.reset()
    both = torch.compile(lambda x: (dropout(x), dropout(x)), fullgraph=True, backend="aot_eager")
    x = torch.ones(100, device=place, requires_grad=True)
    results = [*both(x), *both(x)]
    assert len({tuple(y.tolist()) for y in results}) == 4
    assert torch.equal(torch.autograd.grad(results[1].sum(), x)[0], results[1])


def test_a_wrapped_function_can_be_pickled_and_copied():
    relu = ck.torch.wrap(ck.relu)
    for twin in pickle.loads(pickle.dumps(relu)), copy.deepcopy(relu):
        assert twin(torch.tensor([-1.0, 2.0])).tolist() == [0, 2]
    assert (relu.__name__, inspect.signature(relu)) == ("relu", inspect.signature(ck.relu))


def test_saved_tensors_may_come_back_in_another_layout(place):
    network, step = small_network(place)
    with torch.autograd.graph.saved_tensors_hooks(lambda t: t.contiguous().clone(), lambda t: t):
        moved = step(network)
    torch.testing.assert_close(moved, step(network))


@pytest.mark.parametrize("way", ["checkpoint", "save_on_cpu"])
def test_pytorch_can_free_what_was_saved(gpu, way):
    from torch.utils.checkpoint import checkpoint

    gelu, x = ck.torch.wrap(ck.gelu), torch.randn(2**20, device="cuda", requires_grad=True)

    def chain(y):
        for _ in range(16):
            y = gelu(y + 1)
        return y

    gc.collect()
    before = torch.cuda.memory_allocated()
    if way == "checkpoint":
        y = checkpoint(chain, x, use_reentrant=False)
    else:
        with torch.autograd.graph.save_on_cpu():
            y = chain(x)
    assert torch.cuda.memory_allocated() - before == x.nbytes
    expected = torch.autograd.grad(chain(x).sum(), x)[0]
    assert torch.equal(torch.autograd.grad(y.sum(), x)[0], expected)
