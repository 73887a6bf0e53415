"""The losses of examples/networks/ in PyTorch, on the same parameters."""

from functools import partial

import torch

from benchmarks.case import Tensor
from benchmarks.torch_psa import attend, logit_index
from examples.networks.gpt2 import BLOCKS, HEADS
from examples.networks.parameters import Layers
from examples.networks.psanet import MODES
from examples.networks.resnet50 import bottlenecks
from examples.networks.unet import GROUPS, LEVELS

F = torch.nn.functional


def _conv_batch_norm(
    params: Layers, running: Layers, name: str, x: Tensor, stride: int = 1
) -> Tensor:
    w, channels = params[name]["w"], params[f"{name}.norm"] | running[f"{name}.norm"]
    x = F.conv2d(x, w, stride=stride, padding=w.shape[-1] // 2)
    return F.batch_norm(x, training=True, **channels)


def resnet50(params: Layers, running: Layers, images: Tensor, labels: Tensor) -> Tensor:
    layer = partial(_conv_batch_norm, params, running)
    x = F.max_pool2d(layer("stem", images, 2).relu_(), 3, 2, 1)
    for name, _, stride in bottlenecks():
        y = layer(f"{name}.spatial", layer(f"{name}.reduce", x).relu_(), stride).relu_()
        if f"{name}.shortcut" in params:
            x = layer(f"{name}.shortcut", x, stride)
        x = layer(f"{name}.expand", y).add_(x).relu_()
    return F.cross_entropy(F.linear(x.mean((2, 3)), *params["head"].values()), labels)


def gpt2(params: Layers, dtype: str, tokens: Tensor, next_tokens: Tensor) -> Tensor:
    def norm(name: str, x: Tensor) -> Tensor:
        return F.layer_norm(x, x.shape[-1:], **params[name])

    def linear(name: str, x: Tensor) -> Tensor:
        return F.linear(x, *params[name].values())

    (batch, length), words = tokens.shape, params["words"]["w"]
    x = (F.embedding(tokens, words) + params["positions"]["w"][:length]).to(getattr(torch, dtype))
    for block in range(BLOCKS):
        qkv = linear(f"{block}.qkv", norm(f"{block}.attention.norm", x))
        heads = (t.view(batch, length, HEADS, -1).transpose(1, 2) for t in qkv.chunk(3, -1))
        y = F.scaled_dot_product_attention(*heads, is_causal=True)
        x = x + linear(f"{block}.merge", y.transpose(1, 2).reshape(x.shape))
        y = F.gelu(linear(f"{block}.up", norm(f"{block}.mlp.norm", x)), approximate="tanh")
        x = x + linear(f"{block}.down", y)
    return F.cross_entropy(F.linear(norm("norm", x), words).flatten(0, 1), next_tokens.flatten())


def unet(params: Layers, volumes: Tensor, labels: Tensor) -> Tensor:
    def block(name: str, x: Tensor) -> Tensor:
        for layer in f"{name}.first", f"{name}.second":
            x = F.conv3d(x, params[layer]["w"], padding=1)
            x = F.group_norm(x, GROUPS, **params[f"{layer}.norm"]).relu_()
        return x

    skips = [block("down.0", volumes)]
    for level in range(1, LEVELS):
        skips.append(block(f"down.{level}", F.max_pool3d(skips[-1], 2)))
    x = skips.pop()
    for level in reversed(range(LEVELS - 1)):
        x = F.interpolate(x, scale_factor=2, mode="trilinear")
        x = block(f"up.{level}", torch.cat([skips.pop(), x], 1))
    return F.cross_entropy(F.conv3d(x, *params["head"].values()), labels)


def psanet(params: Layers, running: Layers, features: Tensor, labels: Tensor) -> Tensor:
    def branch(mode: str) -> Tensor:
        x = resize(layer(f"{mode}.reduce", features).relu_(), half)
        attention = F.conv2d(layer(f"{mode}.adapt", x).relu_(), params[f"{mode}.attention"]["w"])
        return attend(*logit_index(half, half, side, mode, x.device), x, attention)

    layer, side = partial(_conv_batch_norm, params, running), features.shape[-1]
    resize, half = partial(F.interpolate, mode="bilinear", align_corners=True), (side + 1) // 2
    x = resize(layer("project", torch.cat([branch(mode) for mode in MODES], 1)).relu_(), side)
    x = layer("mix", torch.cat([features, x], 1)).relu_()
    return F.cross_entropy(F.conv2d(x, *params["head"].values()), labels)
