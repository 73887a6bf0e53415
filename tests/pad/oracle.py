"""Padding through NumPy's own."""

import numpy as np

MODES = ["constant", "reflect", "symmetric", "edge", "wrap"]


def cells(size, low, high, mode):
    """The cell that each padded one repeats, where `size` stands for the constant."""
    margin = max(abs(low), abs(high))
    options = {"constant_values": size} if mode == "constant" else {}
    # NumPy reflects wrongly when the two sides differ, so they are made equal and then cropped.
    padded = np.pad(np.arange(size), margin, mode, **options)
    return padded[margin - low : margin + size + high]
