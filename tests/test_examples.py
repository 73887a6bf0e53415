import re

import numpy as np
import pytest
from PIL import Image

from examples import (
    activation_chart,
    click_through,
    deconvolve,
    domain_colouring,
    psa_demo,
    register,
)
from examples.common import open_photo


def test_the_demo_denoises_and_draws(tmp_path, capsys):
    output = tmp_path / "new folder" / "demo.png"
    psa_demo.main(["--steps", "12", "--size", "48", "--output", str(output)])
    printed = capsys.readouterr().out
    assert re.search("Running on (NumPy|the GPU)", printed)
    noisy, denoised = map(float, re.findall(r"([\d.]+) dB", printed))
    assert denoised > noisy + 3
    assert np.asarray(Image.open(output)).std() > 0


def test_deconvolution_sharpens_and_draws(tmp_path, capsys):
    deconvolve.main(["--steps", "30", "--size", "150", "--output", str(tmp_path / "sharp.png")])
    blurred, restored = map(float, re.findall(r"([\d.]+) dB", capsys.readouterr().out))
    assert restored > blurred + 4
    assert np.asarray(Image.open(tmp_path / "sharp.png")).std() > 10


@pytest.mark.parametrize("example", [activation_chart, domain_colouring])
def test_the_pictures_are_drawn(tmp_path, example):
    example.main(["--output", str(tmp_path / "picture.png")])
    assert np.asarray(Image.open(tmp_path / "picture.png").convert("RGB")).std() > 10


def test_rank_attention_predicts_simulated_clicks_better(capsys):
    click_through.main(["--steps", "60"])
    printed = capsys.readouterr().out
    without, with_attention, best = map(float, re.findall(r"0\.\d+", printed))
    assert "simulated" in printed
    assert 0.7 < without < with_attention - 0.02 < best - 0.02


def test_auc_counts_the_pairs_that_are_in_order():
    assert click_through.auc(np.array([0.1, 0.4, 0.35, 0.8]), np.array([0, 0, 1, 1])) == 0.75


def test_registration_finds_the_hidden_warp(tmp_path, capsys):
    register.main(["--steps", "50", "--size", "96", "--output", str(tmp_path / "overlay.png")])
    before, after = map(float, re.findall(r"([\d.]+) pixels off", capsys.readouterr().out))
    assert after < 0.5 < 5 < before
    assert np.asarray(Image.open(tmp_path / "overlay.png")).std() > 10


@pytest.mark.parametrize(
    ("mode", "grey"), [("L", 128), ("I;16", 128 * 257), ("RGBA", (128, 128, 128, 255))]
)
def test_photographs_of_any_kind(tmp_path, mode, grey):
    Image.new(mode, (30, 7), grey).save(tmp_path / "photo.png")
    photo = psa_demo.square_of(open_photo(tmp_path / "photo.png"), 16)
    np.testing.assert_allclose(photo, np.full((3, 16, 16), 128 / 255), rtol=1e-6)


BAD_FILES = [
    (["missing.jpg"], "No such file"),
    (["notes.txt"], "cannot identify image file"),
    (["photo.png", "--output", "photo.png"], "would overwrite the photograph"),
    (["--output", "notes.txt"], "must name a .png file"),
]


@pytest.mark.parametrize(
    ("example", "arguments", "message"),
    [
        *((example, *case) for example in (psa_demo, deconvolve, register) for case in BAD_FILES),
        (psa_demo, ["--steps", "0"], "--steps must be at least 1"),
        (deconvolve, ["--steps", "0"], "--steps: must be a whole number from 1 on"),
    ],
)
def test_bad_arguments(tmp_path, monkeypatch, capsys, example, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("notes")
    Image.new("RGB", (8, 8)).save("photo.png")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(SystemExit):
        example.main(arguments)
    assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
