"""The host's side of kernels_cu/common/elementwise/activation.cu, and of fused activations."""

from functools import lru_cache
from typing import NamedTuple

from cupy_kernels._blocks.activations.problem import Activation, Blend, Draws
from cupy_kernels._blocks.elementwise import ElementwiseKernel
from cupy_kernels._blocks.passes import Pass
from cupy_kernels._types import Array


class Stream(NamedTuple):
    seed: int
    start: int


@lru_cache(maxsize=64)
def functor(formula: str) -> str:
    return "".join(map(str.capitalize, formula.split("_")))


def seed_arguments(draws: Draws | None) -> tuple[Stream, Array | None]:
    """A kernel takes its seed by value, or else through a pointer."""
    seed, start = draws or (0, 0)
    return (Stream(seed, start), None) if isinstance(seed, int) else (Stream(0, start), seed)


def _value_and_pointer(scalar: float | Array | None, default: float) -> tuple[float, Array | None]:
    if isinstance(scalar, (float, int)):
        return scalar, None
    return default, scalar


def launch(
    problem: Activation, stage: Pass, blend: Blend, x: Array, dy: Array | None, out: Array
) -> None:
    """`x` broadcasts to `out`. One of the two may be float32, and the other of a half type."""
    draws = problem.draws
    (seed, first_draw), seed_array = seed_arguments(draws)
    alpha, alpha_array = _value_and_pointer(blend.alpha, 1)
    beta, beta_array = _value_and_pointer(blend.beta, 0)
    name, pointers = "activation", [seed_array]
    if alpha_array is not None or beta_array is not None:
        name, pointers = "activation_with_device_scalars", [seed_array, alpha_array, beta_array]
    accumulation = 2 if beta_array is None else 3
    template = (
        ("T", out.dtype),
        ("In", x.dtype),
        ("Function", functor(problem.formula)),
        ("kPass", int(stage)),
        ("kBlend", int(blend.alpha is not None) if blend.beta is None else accumulation),
        ("kSeed", 0 if draws is None else 1 if seed_array is None else 2),
    )
    ElementwiseKernel("common/elementwise/activation.cu", name, template, counts=True).run(
        (out, x, dy),
        *pointers,
        first_index=None if draws is None else first_draw,
        first=problem.first,
        second=problem.second,
        alpha=alpha,
        beta=beta,
        seed=seed,
    )
