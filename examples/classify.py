"""Classify a photograph with the pretrained ResNet-18 timm/resnet18.a1_in1k."""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from matplotlib.figure import Figure
from PIL import Image, ImageOps
from safetensors import SafetensorError
from safetensors.numpy import load_file
from tqdm import tqdm

import cupy_kernels as ck
from examples.common import array_library, open_photo, png_path, sample_photo, save, to_host
from examples.resnet import Array, channels_last, folded, resnet18

MODEL = "timm/resnet18.a1_in1k"
# That model's files do not name ImageNet's classes, and this one's configuration does.
NAMES = "microsoft/resnet-50"
# How the model was validated: the middle 95% of the largest square, at this size.
SIDE, BLEED = 224, 0.025
MEAN, STD = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)


def fetch(folder: Path | None) -> tuple[dict[str, Array], dict[str, str]]:
    """The weights, and the classes' names by their numbers, if those are known."""
    if folder is None:
        weights, config = (
            hf_hub_download(MODEL, "model.safetensors"),
            hf_hub_download(NAMES, "config.json"),
        )
    else:
        weights, config = folder / "model.safetensors", folder / "config.json"
    names = (
        json.loads(Path(config).read_text()).get("id2label", {}) if Path(config).exists() else {}
    )
    return load_file(weights), names


def as_batch(picture: Image.Image) -> Array:
    return ((np.asarray(picture, np.float32) / 255 - MEAN) / STD)[None].transpose(0, 3, 1, 2)


def draw(picture: Image.Image, best: dict[str, float]) -> Figure:
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    left, right = figure.subplots(1, 2)
    left.imshow(picture)
    left.axis("off")
    right.barh(list(best)[::-1], list(best.values())[::-1])
    right.set(xlabel="probability", xlim=(0, 1))
    return figure


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m examples.classify", description=__doc__)
    parser.add_argument("photo", nargs="?", type=Path, default=sample_photo())
    parser.add_argument(
        "--weights",
        type=Path,
        metavar="FOLDER",
        help="holds model.safetensors; by default the hub does",
    )
    parser.add_argument("--output", type=png_path, default="build/classify.png")
    options = parser.parse_args(arguments)
    if options.output.resolve() == options.photo.resolve():
        parser.error("--output would overwrite the photograph")
    try:
        picture = ImageOps.fit(open_photo(options.photo), (SIDE, SIDE), bleed=BLEED)
        weights, names = fetch(options.weights)
        host_layers = folded(weights)
    except (OSError, ValueError, SafetensorError) as error:
        parser.error(str(error))
    except KeyError as error:
        parser.error(f"the weights are not those of a ResNet-18: they lack {error}")

    xp = array_library()
    layers = {
        name: (channels_last(xp.asarray, w), xp.asarray(bias))
        for name, (w, bias) in tqdm(host_layers.items(), desc="Loading", unit="layer")
    }
    logits = resnet18(layers, channels_last(xp.asarray, as_batch(picture)))
    chances = to_host(ck.softmax(logits))[0]
    best = {
        names.get(str(i), f"class {i}").split(",")[0]: chances[i] for i in np.argsort(-chances)[:5]
    }
    for name, chance in best.items():
        print(f"{chance:6.1%} {name}")
    save(draw(picture, best), options.output)


if __name__ == "__main__":
    main()
