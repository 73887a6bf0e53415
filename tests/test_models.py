import os
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from examples import classify, digits, psa_head
from examples.common import open_photo, sample_photo
from examples.resnet import BLOCKS, channels_last, folded, resnet18


def percentages(example, tmp_path, capsys, *arguments):
    example.main([*arguments, "--output", str(tmp_path / "picture.png")])
    assert np.asarray(Image.open(tmp_path / "picture.png").convert("RGB")).std() > 10
    return [float(number) for number in re.findall(r"([\d.]+)%", capsys.readouterr().out)]


def test_the_cnn_reaches_98_percent(tmp_path, capsys):
    cnn, selu = percentages(digits, tmp_path, capsys, "--epochs", "4")
    assert cnn >= 98
    assert selu >= 93


def test_the_psa_head_carries_the_colour(tmp_path, capsys):
    with_psa, without = percentages(psa_head, tmp_path, capsys, "--steps", "120")
    assert with_psa > 75 > 50 > without


@pytest.fixture(scope="module")
def folder():
    if os.environ.get("CUPY_KERNELS_WEIGHTS"):
        return Path(os.environ["CUPY_KERNELS_WEIGHTS"])
    try:
        return Path(classify.hf_hub_download(classify.MODEL, "model.safetensors")).parent
    except OSError as error:
        pytest.skip(f"needs the Hugging Face hub or CUPY_KERNELS_WEIGHTS: {error}")


def test_the_portrait_is_classified(folder, tmp_path, capsys):
    source = ["--weights", str(folder)] if os.environ.get("CUPY_KERNELS_WEIGHTS") else []
    classify.main([*source, "--output", str(tmp_path / "picture.png")])
    assert re.search(r"\)\.\n *6\d\.\d% (bow tie|class 457)\n", capsys.readouterr().out)
    assert Image.open(tmp_path / "picture.png").size > (100, 100)


def test_the_logits_are_those_of_torch(torch, native, folder):
    functional, weights = torch.nn.functional, classify.fetch(folder)[0]
    batch = classify.as_batch(open_photo(sample_photo()).resize((224, 224)))
    tensors = {name: torch.tensor(array) for name, array in weights.items()}

    def layer(x, conv, norm, stride):
        w, names = tensors[f"{conv}.weight"], ("running_mean", "running_var", "weight", "bias")
        y = functional.conv2d(x, w, stride=stride, padding=w.shape[-1] // 2)
        return functional.batch_norm(y, *(tensors[f"{norm}.{name}"] for name in names))

    x = functional.max_pool2d(layer(torch.tensor(batch), "conv1", "bn1", 2).relu(), 3, 2, 1)
    for block in BLOCKS:
        shrinks = block in ("layer2.0", "layer3.0", "layer4.0")
        y = layer(x, f"{block}.conv1", f"{block}.bn1", 1 + shrinks).relu()
        x = layer(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if shrinks else x
        x = (x + layer(y, f"{block}.conv2", f"{block}.bn2", 1)).relu()
    expected = functional.linear(x.mean((2, 3)), tensors["fc.weight"], tensors["fc.bias"])

    layers = {
        n: (channels_last(native.put, w), native.put(b)) for n, (w, b) in folded(weights).items()
    }
    got = native.get(resnet18(layers, channels_last(native.put, batch)))
    np.testing.assert_allclose(got, expected.numpy(), rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    ("example", "arguments", "message"),
    [
        (classify, ["missing.jpg"], "No such file"),
        (classify, ["--weights", "missing"], "No such file"),
        (classify, ["--weights", "."], "header"),
        (classify, ["photo.png", "--output", "photo.png"], "would overwrite the photograph"),
        (digits, ["--epochs", "0"], "must be a whole number from 1 on"),
        (psa_head, ["--output", "model.safetensors"], "must name a .png file"),
    ],
)
def test_bad_arguments(tmp_path, monkeypatch, capsys, example, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.safetensors").write_text("notes")
    with pytest.raises(SystemExit):
        example.main(arguments)
    assert message in capsys.readouterr().err
