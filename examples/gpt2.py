"""GPT-2 (Radford et al., 2019) with a key-value cache, from the files of its Hugging Face model."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from safetensors.numpy import load_file

import cupy_kernels as ck

Array: TypeAlias = Any
GELU = "gelu", {"approximate": "tanh"}
NEEDED = "n_layer n_head n_embd n_positions layer_norm_epsilon bos_token_id eos_token_id".split()
# Settings of a config.json that would make it another network.
USUAL = {
    "model_type": "gpt2",
    "activation_function": "gelu_new",
    "scale_attn_weights": True,
    "scale_attn_by_inverse_layer_idx": False,
}


class Model(NamedTuple):
    weights: dict[str, Array]
    config: dict[str, Any]


def load(config_file: Path, weights_file: Path, put: Callable[[Array], Array]) -> Model:
    """In float32. `put` moves an array to where the model will run."""
    config = json.loads(config_file.read_text(encoding="utf-8"))
    for name, value in USUAL.items():
        if config.get(name, value) != value:
            raise ValueError(f"{config_file}: {name} must be {value!r}, not {config[name]!r}")
    weights = {
        name.removeprefix("transformer."): put(array.astype(np.float32, copy=False))
        for name, array in load_file(weights_file).items()
        # These are stored causal masks.
        if not name.endswith((".attn.bias", ".attn.masked_bias"))
    }
    lacking = [name for name in NEEDED if name not in config]
    lacking += {"wte.weight", f"h.{config.get('n_layer', 1) - 1}.mlp.c_proj.bias"} - weights.keys()
    if lacking:
        raise ValueError(f"the files are not those of a GPT-2: they lack {lacking[0]}")
    return Model(weights, config)


def cache_shape(model: Model, batch: int, length: int) -> tuple[int, ...]:
    """For each layer, the keys and the values."""
    layers, heads, width = (model.config[name] for name in ("n_layer", "n_head", "n_embd"))
    return layers, 2, batch, heads, length, width // heads


def next_logits(model: Model, tokens: Array, cache: Array, start: int) -> Array:
    """For what follows `tokens`, which are (batch, length) and come after `start` cached ones."""
    weights, (batch, length) = model.weights, tokens.shape
    heads, stop = model.config["n_head"], start + length

    def norm(x: Array, name: str) -> Array:
        weight, bias = weights[f"{name}.weight"], weights[f"{name}.bias"]
        return ck.layer_norm(x, weight, bias, eps=model.config["layer_norm_epsilon"])

    def dense(x: Array, name: str, **options: Any) -> Array:
        # The files hold (inputs, outputs).
        w = weights[f"{name}.weight"].swapaxes(0, 1)
        return ck.linear(x, w, weights[f"{name}.bias"], **options)

    x = ck.gather(weights["wte.weight"], tokens)
    ck.add_tensor(x, weights["wpe.weight"][start:stop])
    for layer, past in enumerate(cache):
        qkv = dense(norm(x, f"h.{layer}.ln_1"), f"h.{layer}.attn.c_attn")
        qkv = qkv.reshape(batch, length, 3, heads, -1).transpose(2, 0, 3, 1, 4)
        past[..., start:stop, :] = qkv[1:]
        # None of these views is copied, and merging the heads is a view too.
        y = ck.attention(qkv[0], *past[..., :stop, :], causal="bottom_right")
        x = dense(y.swapaxes(1, 2).reshape(x.shape), f"h.{layer}.attn.c_proj", residual=x)
        hidden = dense(norm(x, f"h.{layer}.ln_2"), f"h.{layer}.mlp.c_fc", activation=GELU)
        x = dense(hidden, f"h.{layer}.mlp.c_proj", residual=x)
    return ck.linear(norm(x[:, -1], "ln_f"), weights.get("lm_head.weight", weights["wte.weight"]))
