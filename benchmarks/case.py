"""What a family tells the harness about each of its cases."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

Tensor: TypeAlias = Any
Function: TypeAlias = Callable[..., Any]


@dataclass(frozen=True)
class Case:
    """`function(*arrays, **options)` against `peer(*tensors)`, on the same memory.

    `precision` is a dtype's name, or "tf32". `floors` takes the CuPy arrays and returns, for each
    pass, the bare work that any implementation must do. `cached_peer` builds the eager peer, where
    that gains from work done ahead, and `backends` are more peers by name. A `wall_clock` case is
    timed with the host's share included.

    The last inputs are passed to us as `keywords`, and keep their dtype. The last `states` of them
    have no gradient. `apart` names the inputs, if each one's gradient is timed on its own. An
    `is_extra` case counts in a mean of its own, and so does each `layout` and each `kind`. A random
    operator's `exact` is a peer that draws our numbers, and only our result is held against it.
    """

    name: str
    precision: str
    function: Function
    options: Mapping[str, object]
    inputs: Callable[[], list[Tensor]]
    peer: Function
    floors: Callable[..., Mapping[str, Callable[[], object]]]
    cached_peer: Callable[[], Function] | None = None
    backends: Mapping[str, Function] = field(default_factory=dict)
    wall_clock: bool = False
    compiles: bool = True
    keywords: tuple[str, ...] = ()
    states: int = 0
    apart: tuple[str, ...] = ()
    is_extra: bool = False
    layout: str = ""
    kind: str = ""
    exact: Function | None = None

    @property
    def label(self) -> str:
        return " ".join(filter(None, (self.precision, self.layout, self.name)))

    @property
    def dtype(self) -> str:
        return "float32" if self.precision == "tf32" else self.precision


@dataclass(frozen=True)
class Probe:
    """A call that is held against a yardstick, and not against a peer.

    `build` checks the results, and returns our work and the yardstick's for each pass. On the
    "copy" clock, the yardstick is a copy of as many bytes. On the "host" clock it is `cupy.exp`.
    The "waiting", "changing" and "tracing" clocks are the wall's too, for calls that wait for the
    device, whose arguments change, or that are traced. Any other name is the device's clock, and
    only sorts rows into tables. `weighs` adds the peak memory. One that runs only another probe's
    kernels clears `has_new_kernels`, and is not compiled ahead.
    """

    name: str
    precision: str
    clock: str
    build: Callable[[], Mapping[str, tuple[Callable[[], object], Callable[[], object]]]]
    weighs: bool = False
    has_new_kernels: bool = True

    @property
    def label(self) -> str:
        return f"{self.precision} {self.name} ({self.clock})"
