"""What the examples share: where they run, and where their pictures go."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure


def array_library() -> Any:
    """CuPy if there is a GPU, else NumPy. Says which."""
    try:
        import cupy

        name = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.runtime.getDevice())["name"]
    except (ImportError, RuntimeError) as error:
        print(f"Running on NumPy, since no GPU is usable ({error}).", flush=True)
        return np
    print(f"Running on the GPU ({name.decode()}).", flush=True)
    return cupy


def to_host(array: Any) -> Any:
    return array if isinstance(array, np.ndarray) else array.get()


def png_path(text: str) -> Path:
    path = Path(text)
    if path.suffix.lower() != ".png" or path.is_dir() or any(map(Path.is_file, path.parents)):
        raise argparse.ArgumentTypeError(f"must name a .png file, not {text}")
    return path


def save(figure: Figure, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=90)
    print(f"Wrote {path}")
