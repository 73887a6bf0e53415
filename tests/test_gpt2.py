"""The GPT-2 example, against the transformers library."""

import json

import numpy as np
import pytest
from safetensors.numpy import save_file

from examples import generate, gpt2


@pytest.fixture(scope="module")
def folder():
    try:
        return generate.fetch(None)[0].parent
    except OSError as error:
        pytest.skip(f"needs the Hugging Face hub: {error}")


@pytest.fixture
def transformers(torch):
    return pytest.importorskip("transformers")


def assert_logits_agree(torch, transformers, backend, folder, tokens, stops):
    """The tokens go through the cache in pieces that end at `stops`."""
    with torch.no_grad():
        reference = transformers.GPT2LMHeadModel.from_pretrained(folder).eval()
        expected = reference(torch.tensor(tokens)).logits.numpy()
    model = gpt2.load(*generate.fetch(folder)[:2], backend.put)
    cache = backend.put(np.full(gpt2.cache_shape(model, *tokens.shape), np.nan, np.float32))
    for start, stop in zip((0, *stops), stops, strict=False):
        logits = gpt2.next_logits(model, backend.put(tokens[:, start:stop]), cache, start)
        np.testing.assert_allclose(backend.get(logits), expected[:, stop - 1], rtol=0, atol=1e-3)


def test_the_logits_are_the_reference_ones(torch, transformers, native, folder):
    tokenizer = generate.Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokens = np.array([tokenizer.encode(generate.__doc__ + gpt2.next_logits.__doc__).ids * 3])
    assert_logits_agree(torch, transformers, native, folder, tokens, [70, 71, 72, 80])


def test_a_saved_random_model(torch, transformers, backend, tmp_path):
    torch.manual_seed(0)
    sizes = {"n_layer": 2, "n_head": 2, "n_embd": 128, "n_positions": 80, "vocab_size": 50}
    config = transformers.GPT2Config(**sizes, initializer_range=0.2, bos_token_id=0, eos_token_id=0)
    transformers.GPT2LMHeadModel(config).save_pretrained(tmp_path)
    tokens = np.random.default_rng(0).integers(50, size=(2, 80))
    assert_logits_agree(torch, transformers, backend, tmp_path, tokens, [70, 71, 72, 80])


def test_a_prompt_is_continued(folder, capsys):
    generate.main(["Monday, Tuesday, Wednesday,", "--tokens", "3", "--temperature", "0"])
    assert capsys.readouterr().out.endswith("\nMonday, Tuesday, Wednesday, Thursday, Friday\n")


def test_the_text_must_fit_the_model(folder, capsys):
    with pytest.raises(SystemExit):
        generate.main(["Hello", "--tokens", "1024", "--weights", str(folder)])
    assert "takes 1024 tokens, but the prompt has 1 and" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("config", "arguments", "message"),
    [
        ({}, ["--weights", "missing"], "No such file"),
        ({}, ["--weights", "."], "not those of a GPT-2: they lack n_layer"),
        ({"model_type": "bert"}, ["--weights", "."], "model_type must be 'gpt2', not 'bert'"),
        ({}, ["--temperature", "-1"], "must be a number from 0 on"),
    ],
)
def test_bad_arguments(tmp_path, monkeypatch, capsys, config, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "config.json").write_text(json.dumps(config))
    save_file({"x": np.ones(1)}, tmp_path / "model.safetensors")
    with pytest.raises(SystemExit):
        generate.main(arguments)
    assert message in capsys.readouterr().err
