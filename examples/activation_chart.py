"""Draw every activation with its derivative."""

import argparse
import inspect

from matplotlib.figure import Figure

import cupy_kernels as ck
from examples.common import array_library, png_path, save, to_host

COLUMNS = 6


def activation_names() -> list[str]:
    """The operators that need nothing but `x`, and work along no axis."""

    def needs(name: str) -> list[str]:
        parameters = inspect.signature(getattr(ck, name)).parameters.values()
        return [p.name for p in parameters if p.default is p.empty or p.name in ("axis", "size")]

    operators = (name for name in ck.__all__ if f"{name}_backward" in ck.__all__)
    return [name for name in operators if needs(name) == ["x"] and not name.endswith("norm")]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m examples.activation_chart", description=__doc__)
    parser.add_argument("--output", type=png_path, default="build/activations.png")
    output = parser.parse_args(arguments).output
    xp, names = array_library(), activation_names()
    x = xp.linspace(-7, 7, 1401, dtype=xp.float32)

    rows = -(-len(names) // COLUMNS)
    figure = Figure(figsize=(2 * COLUMNS, 1.8 * rows), layout="constrained")
    for index, name in enumerate(names, start=1):
        y, pullback = ck.vjp(getattr(ck, name), x)
        axes = figure.add_subplot(rows, COLUMNS, index, title=name)
        axes.plot(to_host(x), to_host(y), label="value")
        axes.plot(to_host(x), to_host(pullback(xp.ones_like(x))), label="derivative")
        axes.grid(alpha=0.3)
    figure.legend(handles=figure.axes[0].lines, loc="outside lower center", ncols=2)
    save(figure, output)


if __name__ == "__main__":
    main()
