"""Seeded random calls of every family, with sizes and options from the usual to the extreme."""

from math import prod

import cupy_kernels as ck
from cupy_kernels._core.activations import MODES
from tests.hardening import workload
from tests.hardening.case import Case
from tests.hardening.workload import BF16, F16, F32, F64, LAST, of_x

MOST_ELEMENTS = 2**31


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
        return self.pick(None, None, "relu", self.pick(*sorted(MODES)), workload.FUSED_RANDOM)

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

    def elementwise(self):
        shape, function = self.images(), self.pick(ck.dropout, ck.alpha_dropout, ck.rrelu)
        return self.pick(
            of_x(ck.activation, shape, *self.form(), mode=self.pick(*sorted(MODES)), alpha=2),
            of_x(function, shape, *self.form(), **workload.RANDOM),
            Case(ck.add_tensor, {"dest": shape, "src": shape[-1:]}, {}, *self.form()),
            Case(ck.exp_log_pow, {"z": shape}, {"p": self.pick(3, 1.5j)}, self.pick("F", "D")),
        )

    def softmax(self):
        shape = self.pick(self.images(), (self.size(2**20), self.size(2**22)))
        axis = self.pick(-1, 0, 1, None, (0, -1))
        return of_x(self.pick(ck.softmax, ck.log_softmax), shape, *self.form(), axis=axis)

    def cross_entropy(self):
        shape = self.pick(self.images(), (self.size(2**20), self.size(2**18)))
        reduction = self.pick("mean", "sum", "none")
        return workload.cross_entropy(shape, *self.form(), reduction=reduction)

    def batch_norm(self):
        shape = self.size(2**12, 2), self.size(2100), *self.pick(self.image(), self.image(), [])
        options = {"training": self.pick(True, True, False), "activation": self.activation()}
        return workload.batch_norm(shape, *self.form(), **options)

    def pooling(self):
        window, options, image = self.window(self.image())
        shape, function = (*self.images()[:2], *image), self.pick(ck.max_pool, ck.avg_pool)
        options |= {"window": window, "ceil_mode": self.pick(False, True)}
        sliding = of_x(function, shape, *self.form(), **options)
        sizes = [self.mostly(1, 300) for _ in image]
        adaptive = of_x(ck.adaptive_avg_pool, shape, *self.form(), output_size=sizes)
        return self.pick(sliding, sliding, adaptive)

    def resize(self):
        shape = self.images()
        mode = self.pick("nearest", "bilinear") if len(shape) == 4 else "nearest"
        return of_x(ck.resize, shape, *self.form(), size=self.image(len(shape) - 2), mode=mode)

    def _layer(self, groups, sources, targets):
        window, options, image = self.window(self.image())
        dtype, layout = self.form()
        dtype = self.pick(*[dtype] * 9, "complex64")
        options |= {
            "groups": groups,
            "tf32": self.pick(False, False, True),
            "algo": self.pick(*["auto"] * 6, "direct", "implicit_gemm"),
            "activation": None if dtype == "complex64" else self.activation(),
        }
        x = self.size(64), groups * sources, *image
        if self.pick(False, False, True):
            w = groups * sources, targets, *window
            return workload.conv_transpose(x, w, dtype, layout, **options)
        return workload.conv(x, (groups * targets, sources, *window), dtype, layout, **options)

    def conv(self):
        return self._layer(self.mostly(1, 32), self.size(1100), self.size(1100))

    def depthwise(self):
        return self._layer(self.size(600), self.mostly(1, 8), self.mostly(1, 8))

    def rank(self):
        rows, ranks, dtype = self.size(2**22), self.mostly(3, 256), self.form()[0]
        sizes, table = (self.size(1100), self.size(1100)), {"rank_offset": (rows, 2 * ranks + 1)}
        fused = workload.rank_attention(rows, ranks, *sizes, dtype, tf32=self.pick(False, True))
        return self.pick(
            *[fused] * 5,
            Case(ck.rank_expand_input, {"x": fused.shapes["x"], **table}, {}, dtype),
            Case(ck.rank_expand_param, {"param": fused.shapes["param"], **table}, {}, dtype),
            Case(ck.make_rank_offset, {"page_view": (rows,), "rank": (rows,)}, {"max_rank": ranks}),
        )

    def psa(self):
        # Only large maps take the windowed path.
        least = self.pick(1, 48)
        shape = self.size(8), self.size(2100), self.size(160, least), self.size(160, least)
        options = {
            "mode": self.pick("collect", "distribute"),
            "softmax": self.pick(True, True, False),
            "tf32": self.pick(False, False, True),
        }
        return workload.psa(shape, self.size(2 * max(shape[2:])), *self.form(), **options)


FAMILIES = """elementwise softmax cross_entropy batch_norm pooling resize conv depthwise rank
psa""".split()


def draw(family, random):
    """A call whose arrays would fit a card."""
    while True:
        case = getattr(Draws(random), family)()
        if max(map(prod, case.all_shapes().values())) <= MOST_ELEMENTS:
            return case
