"""GPT-2 (Radford et al., 2019), whose output layer is its embedding."""

import cupy_kernels as ck
from examples.networks.parameters import Array, Layers, Shapes, biased, norm

BLOCKS, HEADS = 12, 12
GELU = "gelu", {"approximate": "tanh"}


def shapes(width: int = 768, words: int = 50257, positions: int = 1024) -> Shapes:
    layers: Shapes = {"words": {"w": (words, width)}, "positions": {"w": (positions, width)}}
    for block in range(BLOCKS):
        layers[f"{block}.attention.norm"] = layers[f"{block}.mlp.norm"] = norm(width)
        layers[f"{block}.qkv"] = biased(3 * width, width)
        layers[f"{block}.merge"] = biased(width, width)
        layers[f"{block}.up"] = biased(4 * width, width)
        layers[f"{block}.down"] = biased(width, 4 * width)
    return layers | {"norm": norm(width)}


def loss(params: Layers, dtype: str, tokens: Array, next_tokens: Array) -> Array:
    """The activations are of `dtype`."""
    (batch, length), words = tokens.shape, params["words"]["w"]
    x = ck.gather(words, tokens, check=False) + params["positions"]["w"][:length]
    x = x.astype(dtype)
    for block in range(BLOCKS):
        y = ck.layer_norm(x, **params[f"{block}.attention.norm"])
        qkv = ck.linear(y, **params[f"{block}.qkv"]).reshape(batch, length, 3, HEADS, -1)
        y = ck.attention(*qkv.transpose(2, 0, 3, 1, 4), causal=True)
        x = ck.linear(y.swapaxes(1, 2).reshape(x.shape), **params[f"{block}.merge"], residual=x)
        y = ck.layer_norm(x, **params[f"{block}.mlp.norm"])
        y = ck.linear(y, **params[f"{block}.up"], activation=GELU)
        x = ck.linear(y, **params[f"{block}.down"], residual=x)
    logits = ck.linear(ck.layer_norm(x, **params["norm"]), words)
    return ck.cross_entropy(logits, next_tokens, axis=-1)
