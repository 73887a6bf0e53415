"""Seeded random sizes and options, from the usual to the extreme."""

from cupy_kernels._core.activations import MODES
from tests.support.cases import BF16, F16, F32, F64, FUSED_RANDOM, LAST


class Draws:
    def __init__(self, random):
        self.random = random

    def pick(self, *options):
        return options[self.random.integers(len(options))]

    def size(self, most, least=1):
        """Every scale is as likely, and round sizes are common."""
        size = int(least * ((most + 1) / least) ** self.random.random())
        return self.pick(size, max(least, 1 << size.bit_length() - 1))

    def mostly(self, usual, most):
        return self.pick(usual, usual, self.size(most))

    def form(self):
        return self.pick(F32, F32, F64, F16, BF16), self.pick("contiguous", LAST)

    def image(self, rank=None):
        rank = rank or self.pick(1, 2, 2, 3)
        return [self.size((2**17, 600, 80)[rank - 1]) for _ in range(rank)]

    def images(self, rank=None):
        return self.size(300), self.size(2100), *self.image(rank)

    def activation(self):
        return self.pick(None, None, "relu", self.pick(*sorted(MODES)), FUSED_RANDOM)

    def window(self, image):
        """A window, options, and a size that leaves the window room on each axis."""
        longest = (1100, 70, 12)[len(image) - 1]
        window = [self.mostly(self.pick(1, 2, 3, 3, 5, 7), longest) for _ in image]
        dilation = [self.mostly(1, 2**11 if len(image) == 1 else 300) for _ in image]
        reaches = [(w - 1) * d for w, d in zip(window, dilation, strict=True)]
        options = {
            "stride": [self.mostly(self.pick(1, 1, 2), 40) for _ in image],
            "dilation": dilation,
            "padding": [self.pick(0, reach // 2, reach // 2) for reach in reaches],
        }
        return window, options, [size + reach for size, reach in zip(image, reaches, strict=True)]
