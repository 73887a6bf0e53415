"""Continue a prompt with the pretrained language model openai-community/gpt2."""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors import SafetensorError
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

from examples import gpt2
from examples.common import array_library, positive, to_host

MODEL = "openai-community/gpt2"
FILES = "config.json", "model.safetensors", "tokenizer.json"


def fetch(folder: Path | None) -> list[Path]:
    return [folder / name if folder else Path(hf_hub_download(MODEL, name)) for name in FILES]


def continuation(
    xp: Any, model: gpt2.Model, prompt: list[int], count: int, temperature: float, seed: int
) -> Iterator[int]:
    """Up to `count` tokens. After the prompt, each step runs one token through the network."""
    cache = xp.empty(gpt2.cache_shape(model, 1, len(prompt) + count), np.float32)
    random, tokens, start = np.random.default_rng(seed % 2**64), prompt, 0
    for _ in range(count):
        logits = to_host(gpt2.next_logits(model, xp.asarray([tokens]), cache, start))[0]
        # The Gumbel-max trick samples from softmax(logits / temperature).
        token = int(np.argmax(logits + temperature * random.gumbel(size=logits.shape)))
        if token == model.config["eos_token_id"]:
            return
        yield token
        tokens, start = [token], start + len(tokens)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m examples.generate", description=__doc__)
    parser.add_argument("prompt", nargs="?", default="The fastest way to multiply two matrices is")
    parser.add_argument("--tokens", type=positive, default=30, help="the most to add")
    parser.add_argument("--temperature", type=float, default=0.7, help="0 takes the likeliest")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--weights",
        type=Path,
        metavar="FOLDER",
        help=f"holds {', '.join(FILES)}; by default the hub does",
    )
    return parser


def main(arguments: Sequence[str] | None = None) -> None:
    options = (parser := _parser()).parse_args(arguments)
    if not 0 <= options.temperature < np.inf:
        parser.error(f"--temperature must be a number from 0 on, not {options.temperature}")
    xp = array_library()
    try:
        config, weights, vocabulary = fetch(options.weights)
        model = gpt2.load(config, weights, xp.asarray)
        tokenizer = Tokenizer.from_buffer(vocabulary.read_bytes())
    except (OSError, ValueError, SafetensorError) as error:
        parser.error(str(error))

    prompt = tokenizer.encode(options.prompt).ids or [model.config["bos_token_id"]]
    if len(prompt) + options.tokens > (most := model.config["n_positions"]):
        parser.error(
            f"the model takes {most} tokens, but the prompt has {len(prompt)} "
            f"and --tokens adds {options.tokens}"
        )
    # A character may span several tokens.
    stream = DecodeStream(skip_special_tokens=True)
    print(options.prompt, end="", flush=True)
    for token in continuation(xp, model, prompt, options.tokens, options.temperature, options.seed):
        print(stream.step(tokenizer, token) or "", end="", flush=True)
    print()


if __name__ == "__main__":
    main()
