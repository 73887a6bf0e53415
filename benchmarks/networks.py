"""The loss and all gradients of whole networks, by the wall clock."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import cupy
import torch

import cupy_kernels as ck
from benchmarks import harness, torch_networks
from benchmarks.case import Function, Tensor
from benchmarks.memory import make_room, peak_in_use
from benchmarks.results import Row
from benchmarks.timing import Work, wall_times
from benchmarks.training_steps import NETWORKS, Network
from cupy_kernels._core import trees

ROUNDS = 10
# A network has hundreds of Triton kernels.
COMPILE_THREADS = 4


def _configure(network: Network, *, tunes: bool) -> None:
    harness.configure(network.precision, tunes=tunes)
    # Each backward pass runs once, so it may reuse the memory of what it saved.
    torch._functorch.config.donated_buffer = True


def _tensors(tree: Any, convert: Callable[[Tensor], Tensor] = lambda tensor: tensor) -> Any:
    return trees.mapped(lambda x: x if isinstance(x, str) else convert(torch.from_dlpack(x)), tree)


def _peer(loss: Function, params: Any, *arguments: Any) -> Work:
    leaves = [tensor.requires_grad_() for tensor in trees.leaves(params)]

    def work() -> tuple[Tensor, ...]:
        value = loss(params, *arguments)
        return value.detach(), *torch.autograd.grad(value, leaves)

    return work


def _torch_loss(network: Network) -> Function:
    loss: Function = getattr(torch_networks, network.module.__name__.rpartition(".")[2])
    return loss


def _exact(network: Network, inputs: Sequence[Any]) -> Any:
    """In the next wider type."""
    wide = "float64" if network.precision == "float32" else "float32"
    tensors = _tensors(inputs, lambda t: t.to(getattr(torch, wide)) if t.is_floating_point() else t)
    tensors = [wide if isinstance(x, str) else x for x in tensors]
    with torch.backends.cudnn.flags(enabled=True, benchmark=False, allow_tf32=False):
        return _peer(_torch_loss(network), *tensors)()


def _as_graph(work: Work) -> Work:
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        work()
    replay: Work = graph.replay
    return replay


def _step(network: Network, arguments: Sequence[Any]) -> Work:
    params = network.params(cupy, "float32")
    state = ck.adam_state(params)
    return lambda: ck.adam_step(
        params, network.value_and_grad(params, *arguments)[1], state, lr=1e-5, max_grad_norm=1
    )


def _contenders(network: Network, inputs: Sequence[Any], with_compile: bool) -> dict[str, Work]:
    losses = {"eager": _torch_loss(network)}
    if with_compile:
        losses["compiled"] = harness.compiled(_torch_loss(network))
    peers = {name: _peer(loss, *_tensors(inputs)) for name, loss in losses.items()}
    return {"ours": lambda: trees.leaves(network.value_and_grad(*inputs)), **peers}


def precompile(network: Network, *, with_compile: bool) -> None:
    _configure(network, tunes=False)
    inputs = network.inputs(cupy)
    works = _contenders(network, inputs, with_compile)
    for work in works["ours"], _step(network, inputs[1:]):
        ck.precompile(work)
    if with_compile:
        with harness.untuned(), torch._inductor.config.patch(compile_threads=COMPILE_THREADS):
            works["compiled"]()


def measure(network: Network, *, with_compile: bool) -> Row:
    """Times are in microseconds. "both" is the better of plain calls and a graph."""
    inputs = network.inputs(cupy)
    _configure(network, tunes=True)
    works = _contenders(network, inputs, with_compile)
    results: dict[str, Any] = {name: work() for name, work in works.items()}
    exact = _exact(network, inputs)
    errors = {name: harness.worst_error(result, exact) for name, result in results.items()}
    del results, exact
    make_room()

    peaks = {name: peak_in_use(work) / 1e9 for name, work in works.items()}
    plain = wall_times(works, ROUNDS)
    make_room()
    graphed: dict[str, float] = {}
    # Each graph has a pool of its own, and together they might not fit.
    for name, work in works.items():
        graphed |= wall_times({name: (ck.capture if name == "ours" else _as_graph)(work)}, ROUNDS)
        make_room()
    (step := _step(network, inputs[1:]))()
    steps = wall_times({"plain": step, "graph": ck.capture(step)}, ROUNDS)
    rounded = partial(trees.mapped, lambda number: float(f"{number:.4g}"))
    row = {
        "case": network.name,
        "precision": network.precision,
        "clock": "wall",
        "errors": {name: float(f"{error:.2g}") for name, error in errors.items()},
        "wrong_peers": [],
        "both": rounded({name: min(plain[name], graphed[name]) for name in works}),
        **rounded({"plain": plain, "graph": graphed, "step": steps, "gigabytes": peaks}),
    }
    # Rounding moves some values across relu's kink, so no fixed tolerance would do.
    if not errors["ours"] <= 2 * errors["eager"]:
        raise AssertionError(f"{network.label}: the error is over twice eager PyTorch's in {row}")
    return row


def cases() -> Iterator[Network]:
    return iter(NETWORKS)
