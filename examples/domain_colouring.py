"""Colour the complex plane by exp_log_pow: hue is the argument, and bands mark doubling sizes."""

import argparse
from typing import Any

import numpy as np
from matplotlib.colors import hsv_to_rgb
from matplotlib.figure import Figure

import cupy_kernels as ck
from examples.common import array_library, png_path, save, to_host

REACH, SIDE = 10, 600


def colours(w: Any) -> Any:
    hue = np.angle(w) / (2 * np.pi) % 1
    with np.errstate(all="ignore"):
        band = np.nan_to_num(np.log2(abs(w)) % 1)
    return hsv_to_rgb(np.stack([np.nan_to_num(hue), np.full_like(hue, 0.8), 0.7 + 0.3 * band], -1))


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m examples.domain_colouring", description=__doc__)
    parser.add_argument("--power", type=complex, default=1.5 + 0.5j, help="such as 2 or 1.5+0.5j")
    parser.add_argument("--output", type=png_path, default="build/exp_log_pow.png")
    options = parser.parse_args(arguments)
    xp = array_library()
    line = xp.linspace(-REACH, REACH, SIDE)
    z = (line + 1j * line[:, None]).astype(xp.complex64)
    try:
        w, pullback = ck.vjp(ck.exp_log_pow, z, options.power)
    except ValueError as error:
        parser.error(str(error))
    pictures = {
        f"Log(exp z) ** ({options.power:g})": w,
        "its derivative": pullback(xp.ones_like(z)).conj(),
    }

    figure = Figure(figsize=(10, 5.2), layout="constrained")
    for axes, (title, values) in zip(figure.subplots(1, 2), pictures.items(), strict=True):
        axes.imshow(colours(to_host(values)), origin="lower", extent=(-REACH, REACH) * 2)
        axes.set(title=title, xlabel="Re z", ylabel="Im z")
    save(figure, options.output)


if __name__ == "__main__":
    main()
