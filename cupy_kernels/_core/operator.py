"""What every operator shares: `out=`, `wrt=` and the shape of gradients."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, ClassVar, NamedTuple, TypeAlias

from cupy_kernels._core import scalars
from cupy_kernels._core.call import Call, placeholder
from cupy_kernels._runtime import replay
from cupy_kernels._types import COMPLEX_NAMES, FLOAT32, FLOAT_NAMES, Array, Shape

Wrt: TypeAlias = str | Iterable[str] | None
Arrays: TypeAlias = tuple[Array, ...]
Options: TypeAlias = tuple[object, ...]


_is_dry = ContextVar("is_dry", default=False)


@contextmanager
def dry_run() -> Iterator[None]:
    """NumPy calls are checked as usual, but compute nothing and return placeholders."""
    token = _is_dry.set(True)
    try:
        yield
    finally:
        _is_dry.reset(token)


class _Evaluated(NamedTuple):
    y: Array
    saved: Any


class Operator(ABC):
    """One validated call. A subclass's constructor checks the options and sets `shape`.

    Its constructor takes a `Call` of the arrays, then the public function's other arguments
    in order.
    """

    inputs: ClassVar[tuple[str, ...]]
    # Further arrays, which have no gradient.
    states: ClassVar[tuple[str, ...]] = ()
    # Those of the arrays that hold integers.
    indices: ClassVar[tuple[str, ...]] = ()
    # Whether the result's axes lie in memory as those of the first input do, or in C order.
    keeps_layout: ClassVar[bool] = True
    # The named tuple that holds the gradients, if there are several.
    gradients_type: ClassVar[Any] = None
    takes_complex: ClassVar[bool] = False
    # Whether `backward` takes a float32 `dy` without axes beside a half type.
    takes_wide_dy: ClassVar[bool] = False
    # Whether the GPU has read a place in each input before it writes that place in the result.
    works_in_place: ClassVar[bool] = False
    out_name: ClassVar[str] = "out"

    call: Call
    shape: Shape
    # Whether the result is added to what `out` holds.
    reads_out = False
    is_for_pullback = False

    @abstractmethod
    def __init__(self, call: Call, *options: Any) -> None: ...

    @abstractmethod
    def forward(self, y: Array) -> object:
        """Write the result, and return what would make `backward` cheaper."""

    def backward(self, call: Call, saved: Any, gradients: list[Array | None]) -> None:
        """Write each gradient that is not None. `call` holds `dy` too, and `saved` may be None."""
        raise TypeError(f"{call.function}: this operator has no gradient")

    @staticmethod
    def can_write(array: Array) -> bool:
        """Whether the backends can write a result with these strides. C order must pass."""
        return True

    def prepare_pullback(self) -> None:  # noqa: B027
        """Drop whatever options concern only the forward pass, which has run."""

    @staticmethod
    def saves_only_an_array(options: Options) -> bool:
        """Whether a new operator can take over from what `forward` returns: an array or None."""
        return False

    @staticmethod
    def keeps_result(arguments: Mapping[str, object]) -> bool:
        """Whether a pullback may read the result."""
        return False

    @staticmethod
    def updates(arguments: Mapping[str, object]) -> tuple[str, ...]:
        """Those of the states that the call changes."""
        return ()

    @classmethod
    def make_call(cls, function: str, values: Mapping[str, object]) -> Call:
        dtype_names = FLOAT_NAMES + COMPLEX_NAMES * cls.takes_complex
        return Call(function, values, dtype_names, indices=cls.indices)

    def _check_out(self, call: Call, out: Array | None, shape: Shape) -> None:
        if out is not None:
            call.check_out(self.out_name, out, shape)
        elif self.reads_out:
            raise ValueError(f"{call.function}: a beta other than 0 needs out, but got None")

    def evaluate(self, out: Array | None, *, for_pullback: bool = False) -> tuple[Array, object]:
        """The result, and what the forward pass saved."""
        self._check_out(self.call, out, self.shape)
        if _is_dry.get():
            return placeholder(self.shape, self.call.dtype), None
        self.call.check_size("the result", self.shape)
        self.is_for_pullback = for_pullback
        return self.call.run(self._evaluate, out)

    def _evaluate(self, out: Array | None) -> tuple[Array, object]:
        call = self.call
        if self.is_for_pullback and out is not None:
            for name in call.overlapping(out):
                call.arrays[name] = call.copy(call.arrays[name])
        like = self.inputs[0] if self.keeps_layout else None
        result, written = self._places(call, self.shape, like, out)
        saved = self.forward(written)
        if written is not result:
            call.assign(result, written)
        return _Evaluated(result, saved)

    def _places(
        self, call: Call, shape: Shape, like: str | None, out: Array | None
    ) -> tuple[Array, Array]:
        """The array to return, and the one for the backend to write: the same where possible."""
        model = None if like is None else call.arrays[like]
        result = call.empty(shape, model, getattr(model, "dtype", None)) if out is None else out
        is_free = out is None or call.can_write(out, in_place=self.works_in_place)
        if is_free and self.can_write(result):
            return result, result
        return result, call.copy(out) if self.reads_out else call.empty(shape)

    def gradients(
        self, call: Call, saved: object = None, *, wrt: Wrt = None, out: Array | None = None
    ) -> Any:
        """What `f_backward` returns. `call` holds the inputs and `dy`."""
        if (shape := call.arrays["dy"].shape) != self.shape:
            raise ValueError(
                f"{call.function}: dy has shape {shape}, but the result has shape {self.shape}"
            )
        wanted = self.wanted(call.function, wrt)
        if wrt is not None and (absent := set(wanted) - set(call.arrays)):
            raise ValueError(f"{call.function}: wrt names {min(absent)}, but that is None")
        if out is not None and self.gradients_type is not None:
            raise ValueError(f"{call.function}: out takes one array, but a tuple is returned")
        self._check_out(call, out, call.arrays[self.inputs[0]].shape)
        if _is_dry.get():
            results = [call.placeholder_for(n) if n in wanted else None for n in self.inputs]
        else:
            results = call.run(self._gradients, call, saved, wanted, out)
        return results[0] if self.gradients_type is None else self.gradients_type(*results)

    def _gradients(
        self, call: Call, saved: object, wanted: tuple[str, ...], out: Array | None
    ) -> list[Array | None]:
        places = [
            self._places(call, call.arrays[name].shape, name, out)
            if name in wanted and name in call.arrays
            else (None,) * 2
            for name in self.inputs
        ]
        is_plain = self.takes_wide_dy or call.arrays["dy"].dtype == call.dtype
        backward = self.backward if is_plain else self._backward_in_float32
        backward(call, saved, [written for _, written in places])
        for result, written in places:
            if written is not result:
                call.assign(result, written)
        return [result for result, _ in places]

    def _backward_in_float32(self, call: Call, saved: Any, gradients: list[Array | None]) -> None:
        """For a function of one half number, whose `dy` is float32."""
        arrays = {name: call.converted(array, FLOAT32) for name, array in call.arrays.items()}
        wide = call.converted(gradients[0], FLOAT32)
        self.backward(self.make_call(call.function, arrays), saved, [wide])
        call.assign(gradients[0], call.converted(wide, call.dtype))

    @classmethod
    def wanted(cls, function: str, wrt: Wrt) -> tuple[str, ...]:
        if wrt is None:
            return cls.inputs
        if not isinstance(wrt, Iterable):
            raise TypeError(f"{function}: wrt must be a name or several names, not {wrt!r}")
        names = (wrt,) if isinstance(wrt, str) else tuple(wrt)
        if not names or not all(isinstance(name, str) and name in cls.inputs for name in names):
            raise ValueError(f"{function}: wrt must name some of {cls.inputs}, not {wrt!r}")
        return names

    @classmethod
    def _call_of(cls, function: str, arrays: Arrays, **more: Array) -> Call:
        named = dict(zip(cls.inputs + cls.states, arrays, strict=True))
        return cls.make_call(function, named | more)

    @classmethod
    def _of(cls, call: Call, options: Options) -> "Operator":
        return cls(call, *scalars.snapshot(call.function, options))

    @classmethod
    def apply(cls, function: str, arrays: Arrays, options: Options, out: Array | None) -> Array:
        """The body of a public function. `arrays` are `inputs` and `states`."""
        return replay.call(cls._apply, arrays, (function, options), out)

    @classmethod
    def _apply(cls, arrays: Arrays, function: str, options: Options, out: Array | None) -> Array:
        return cls._of(cls._call_of(function, arrays), options).evaluate(out)[0]

    @classmethod
    def apply_backward(
        cls, function: str, arrays: Arrays, options: Options, out: Array | None, wrt: Wrt = None
    ) -> Any:
        """The body of a public `_backward` function. `arrays` are those of `apply`, then `dy`."""
        if not getattr(arrays[-1], "ndim", 0):
            arrays = *arrays[:-1], scalars.as_dy(function, arrays[-1], arrays[0])
        return replay.call(cls._apply_backward, arrays, (function, options, wrt), out)

    @classmethod
    def _apply_backward(
        cls, arrays: Arrays, function: str, options: Options, wrt: Wrt, out: Array | None
    ) -> Any:
        return cls.apply_saved((*arrays, None), function, options, wrt, out)

    @classmethod
    def apply_saving(cls, arrays: Arrays, function: str, options: Options, out: None) -> Any:
        """The forward half of a `vjp` that `saves_only_an_array`, in the form that is replayed."""
        return cls._of(cls._call_of(function, arrays), options).evaluate(out, for_pullback=True)

    @classmethod
    def apply_saved(
        cls, arrays: Arrays, function: str, options: Options, wrt: Wrt, out: Array | None
    ) -> Any:
        """The other half. `arrays` end with `dy` and what was saved."""
        call = cls._call_of(function, arrays[:-2], dy=arrays[-2])
        return cls._of(call, options).gradients(call, arrays[-1], wrt=wrt, out=out)
