"""Images and weights as six axes: two outer ones, the channels in a group, and three of cells."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from cupy_kernels._runtime.extent import PACK_BYTES
from cupy_kernels._types import Array, Shape

THREADS = 128


class Strides(NamedTuple):
    outer: Shape
    cells: Shape


class View(NamedTuple):
    """`array` only says where the first element is. Strides count elements."""

    array: Array
    shape: Shape
    steps: Shape

    @classmethod
    def of(cls, array: Array, groups: int, grouped_axis: int) -> "View":
        shape, steps = list(array.shape), [stride // array.itemsize for stride in array.strides]
        shape[2:2], steps[2:2] = [1] * (5 - array.ndim), [0] * (5 - array.ndim)
        in_group = shape[grouped_axis] // groups
        shape[grouped_axis : grouped_axis + 1] = groups, in_group
        steps.insert(grouped_axis, in_group * steps[grouped_axis])
        telling = (step * (size > 1) for size, step in zip(shape, steps, strict=True))
        return cls(array, tuple(shape), tuple(telling))

    @classmethod
    def of_images(cls, array: Array, groups: int) -> "View":
        """(image, group, channel, cells...)."""
        return cls.of(array, groups, 1)

    @classmethod
    def of_weights(cls, array: Array, groups: int, is_transposed: bool = False) -> "View":
        """(group, the target's channel, the source's channel, taps...)."""
        view = cls.of(array, groups, 0)
        return view.swapped(1, 2) if is_transposed else view

    def permuted(self, order: Sequence[int]) -> "View":
        shape, steps = (tuple(items[axis] for axis in order) for items in self[1:])
        return View(self.array, shape, steps)

    def swapped(self, a: int, b: int) -> "View":
        return self.permuted([{a: b, b: a}.get(axis, axis) for axis in range(6)])

    def with_channels(self, channels: int) -> "View":
        return self._replace(shape=(*self.shape[:2], channels, *self.shape[3:]))

    @property
    def channels(self) -> int:
        return self.shape[2]

    @property
    def pixels(self) -> int:
        return prod(self.shape[3:])

    @property
    def pack(self) -> int:
        """The elements in 16 bytes."""
        return int(PACK_BYTES // self.array.itemsize)

    @property
    def strides(self) -> Strides:
        return Strides(self.steps[:3], self.steps[3:])

    @property
    def reach(self) -> int:
        """The furthest that two elements lie apart."""
        return sum(abs(step) * size for size, step in zip(*self[1:], strict=True))

    @property
    def pixel_step(self) -> int | None:
        """The stride of the cells as one axis, if they can be seen so."""
        axes = [axis for axis in (3, 4, 5) if self.shape[axis] > 1]
        step = self.steps[axes[-1]] if axes else 0
        merges = all(self.steps[a] == step * prod(self.shape[a + 1 :]) for a in axes)
        return step if merges else None

    def _is_aligned(self, width: int, numbers: Sequence[int]) -> bool:
        start = self.array.data.ptr // self.array.itemsize
        return not any(number % width for number in (start, *numbers))

    def has_channel_packs(self, width: int) -> bool:
        others = self.steps[:2] + self.steps[3:]
        return self.steps[2] == 1 and self._is_aligned(width, (self.channels, *others))

    def has_pixel_packs(self, width: int) -> bool:
        return self.pixel_step == 1 and self._is_aligned(width, (self.pixels, *self.steps[:3]))

    def is_packed(self, takes_pixels: bool) -> bool:
        """Whether it is whole packs of channels, or of pixels if those will do."""
        pack = self.pack
        return self.has_channel_packs(pack) or (takes_pixels and self.has_pixel_packs(pack))

    @property
    def is_channels_last(self) -> bool:
        """Whether channels are nearer to each other than pixels are."""
        cells = [abs(step) for step in self.steps[3:] if step]
        return self.channels > 1 and all(abs(self.steps[2]) < step for step in cells)
