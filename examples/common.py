"""What the examples share: where they run, and where their pictures go."""

import argparse
from pathlib import Path
from typing import Any

import matplotlib.cbook
import numpy as np
from matplotlib.figure import Figure
from PIL import Image, ImageOps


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


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number from 1 on, not {text}")
    return int(text)


def sample_photo() -> Path:
    """The portrait that comes with Matplotlib."""
    return Path(str(matplotlib.cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)))


def open_photo(path: Path) -> Image.Image:
    """Upright, and in 8-bit colour."""
    with Image.open(path) as file:
        image = ImageOps.exif_transpose(file)
        if image.mode.startswith("I"):
            # Pillow would clip 16-bit greys rather than scale them.
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        return image.convert("RGB")


def png_path(text: str) -> Path:
    path = Path(text)
    if path.suffix.lower() != ".png" or path.is_dir() or any(map(Path.is_file, path.parents)):
        raise argparse.ArgumentTypeError(f"must name a .png file, not {text}")
    return path


def parse_with_photo(
    parser: argparse.ArgumentParser, output: Path, arguments: list[str] | None
) -> tuple[argparse.Namespace, Image.Image]:
    """For a program that reads a photograph and writes a picture."""
    parser.add_argument("photo", nargs="?", type=Path, default=sample_photo())
    parser.add_argument("--output", type=png_path, default=str(output))
    options = parser.parse_args(arguments)
    try:
        photo = open_photo(options.photo)
        if options.output.exists() and options.output.samefile(options.photo):
            parser.error("--output would overwrite the photograph")
    except OSError as error:
        parser.error(str(error))
    return options, photo


def psnr(squared_error: float) -> float:
    """In dB, for values from 0 to 1. An error of 0 counts as float32's rounding."""
    return float(-10 * np.log10(max(squared_error, 2.0**-48)))


def save(figure: Figure, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=90)
    print(f"Wrote {path}")
