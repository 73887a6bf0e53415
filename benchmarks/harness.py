"""Checking and timing one case."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import Any, TypeAlias
from unittest.mock import patch

import cupy
import torch
import torch._functorch.config
import torch._inductor.config
from torch._inductor.runtime.triton_heuristics import CachingAutotuner

import cupy_kernels as ck
from benchmarks.case import Case, Function, Probe, Tensor
from benchmarks.memory import peak_bytes
from benchmarks.timing import DeviceClock, host_time, wall_times

# The relative L2 error against float64 that is always allowed. So is twice eager PyTorch's,
# unless that is plainly wrong.
TOLERANCES = {
    "float64": 1e-13,
    "float32": 2e-6,
    "complex64": 2e-6,
    "tf32": 1e-3,
    "float16": 2**-10,
    "bfloat16": 2**-7,
}

# The passes to time. "both" returns the result followed by the gradients.
Contender: TypeAlias = dict[str, Callable[[], Any]]


def _ours(case: Case, tensors: Sequence[Tensor], dy: Tensor) -> Contender:
    *arrays, upstream = (cupy.from_dlpack(tensor) for tensor in (*tensors, dy))
    options = {name: arrays.pop() for name in reversed(case.keywords)} | dict(case.options)
    _, pullback = ck.vjp(case.function, *arrays, **options)
    count = len(tensors) - case.states

    def both() -> tuple[Any, ...]:
        y, pullback = ck.vjp(case.function, *arrays, **options)
        gradients = pullback(upstream)
        return (y, *gradients[:count]) if isinstance(gradients, tuple) else (y, gradients)

    apart: Contender = {f"d{name}": partial(pullback, upstream, wrt=name) for name in case.apart}
    return {
        "forward": lambda: case.function(*arrays, **options),
        **(apart or {"backward": lambda: pullback(upstream)}),
        "both": both,
    }


def _peer(case: Case, function: Function, tensors: Sequence[Tensor], dy: Tensor) -> Contender:
    count = len(tensors) - case.states
    leaves, states = [t.detach().requires_grad_() for t in tensors[:count]], tensors[count:]
    # Later calls update the states, and autograd would refuse those that it had saved.
    kept = function(*leaves, *(state.clone() for state in states))

    def both() -> tuple[Tensor, ...]:
        y = function(*leaves, *states)
        return y.detach(), *torch.autograd.grad(y, leaves, dy)

    backward = partial(torch.autograd.grad, kept, grad_outputs=dy, retain_graph=True)
    apart = {f"d{name}": partial(backward, leaves[i]) for i, name in enumerate(case.apart)}
    return {
        "forward": lambda: function(*tensors),
        **(apart or {"backward": partial(backward, leaves)}),
        "both": both,
    }


def _widened(tensor: Tensor) -> Tensor:
    if not (tensor.is_floating_point() or tensor.is_complex()):
        return tensor
    # In C order, so that a fault in a peer's kernel for another layout shows.
    return tensor.to(torch.complex128 if tensor.is_complex() else torch.float64).contiguous()


def worst_error(results: Sequence[Any], exact: Sequence[Tensor]) -> float:
    """The largest relative L2 error, or NaN."""
    pairs = zip(results, exact, strict=True)
    errors = [(_widened(torch.from_dlpack(a)) - b).norm() / b.norm() for a, b in pairs]
    return float(torch.stack(errors).max())


def configure(precision: str, *, tunes: bool) -> None:
    torch.manual_seed(0)
    torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
    torch.backends.cudnn.allow_tf32 = precision == "tf32"
    # PyTorch keeps the first algorithm that it picks for a shape, whether or not it timed any.
    torch.backends.cudnn.benchmark = tunes
    # A compiled backward pass may otherwise overwrite its saved state, and can then run only once.
    torch._functorch.config.donated_buffer = False


def _set_up(case: Case) -> tuple[list[Tensor], Tensor]:
    tensors = case.inputs()
    count = len(tensors) - len(case.keywords)
    tensors[:count] = [tensor.to(getattr(torch, case.dtype)) for tensor in tensors[:count]]
    return tensors, torch.randn_like(case.peer(*tensors))


def _exact(case: Case, function: Function, tensors: Sequence[Tensor], dy: Tensor) -> Any:
    """In float64. Without cuDNN, which is a contender and would be tuned for this one call."""
    torch.backends.cudnn.enabled = False
    try:
        return _peer(case, function, list(map(_widened, tensors)), _widened(dy))["both"]()
    finally:
        torch.backends.cudnn.enabled = True


def compiled(peer: Function) -> Function:
    torch.compiler.reset()
    function: Function = torch.compile(peer, dynamic=False, fullgraph=True)
    return function


def _skip_tuning(tuner: Any, *_: object, **__: object) -> None:
    tuner.launchers = tuner.launchers[:1]


@contextmanager
def untuned() -> Iterator[None]:
    """Tuning is left to the process that has the GPU to itself."""
    with (
        torch._inductor.config.patch(autotune_local_cache=False),
        patch.object(CachingAutotuner, "autotune_to_one_config", _skip_tuning),
    ):
        yield


def precompile(case: Case | Probe, *, with_compile: bool) -> None:
    """Fill both sides' disk caches."""
    configure(case.precision, tunes=False)
    if isinstance(case, Probe):
        for work in chain(*case.build().values()) if case.has_new_kernels else ():
            work()
        return
    tensors, dy = _set_up(case)
    for work in _ours(case, tensors, dy).values():
        work()
    if not (with_compile and case.compiles):
        return
    cupy.get_default_memory_pool().free_all_blocks()
    with untuned():
        for work in _peer(case, compiled(case.peer), tensors, dy).values():
            work()


def _probe(probe: Probe, clock: DeviceClock) -> dict[str, Any]:
    row: dict[str, Any] = {"case": probe.name, "precision": probe.precision, "clock": probe.clock}
    for stage, (ours, yardstick) in probe.build().items():
        works = {"ours": ours, "yardstick": yardstick}
        on_wall = probe.clock in ("host", "waiting", "changing", "tracing")
        times = wall_times(works) if on_wall else {k: clock(w) for k, w in works.items()}
        if probe.weighs:
            times |= {f"{name}_mb": peak_bytes(work) / 1e6 for name, work in works.items()}
        row[stage] = {name: round(taken, 1) for name, taken in times.items()}
    return row


def measure(case: Case | Probe, clock: DeviceClock, *, with_compile: bool) -> dict[str, Any]:
    """One row of a results file. Raises if our result is wrong; a wrong peer is only flagged."""
    configure(case.precision, tunes=True)
    if isinstance(case, Probe):
        return _probe(case, clock)
    tensors, dy = _set_up(case)
    eager = case.cached_peer() if case.cached_peer else case.peer
    exact = _exact(case, case.exact or eager, tensors, dy)
    contenders = {"ours": _ours(case, tensors, dy), "eager": _peer(case, eager, tensors, dy)}
    contenders |= {name: _peer(case, peer, tensors, dy) for name, peer in case.backends.items()}
    if with_compile and case.compiles:
        contenders["compiled"] = _peer(case, compiled(case.peer), tensors, dy)

    errors = {name: worst_error(works["both"](), exact) for name, works in contenders.items()}
    if case.exact:
        errors = {"ours": errors["ours"]}
    tolerance = TOLERANCES[case.precision]
    theirs = errors.get("eager", 0)
    limit = max(tolerance, 2 * theirs if theirs <= 100 * tolerance else 0)
    if not errors["ours"] <= limit:
        raise AssertionError(f"{case.label}: the error is {errors['ours']:.2g}, above {limit:.2g}")

    row: dict[str, Any] = {
        "case": case.name,
        "precision": case.precision,
        "clock": "wall" if case.wall_clock else "device",
        "errors": {name: float(f"{error:.2g}") for name, error in errors.items()},
        "wrong_peers": [name for name, error in errors.items() if not error <= limit],
    }
    row |= {key: value for key in ("is_extra", "layout", "kind") if (value := getattr(case, key))}
    floors = {} if case.wall_clock else case.floors(*map(cupy.from_dlpack, tensors))
    for stage in contenders["ours"]:
        works = {name: contender[stage] for name, contender in contenders.items()}
        times = wall_times(works) if case.wall_clock else {k: clock(w) for k, w in works.items()}
        if stage in floors:
            times["floor"] = clock(floors[stage])
        times["ours_host"] = host_time(works["ours"])
        row[stage] = {name: round(taken, 1) for name, taken in times.items()}
    return row
