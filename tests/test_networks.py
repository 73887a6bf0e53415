"""The networks that the benchmark times, at small sizes."""

import numpy as np
import pytest

import cupy_kernels as ck
from cupy_kernels._core import trees
from examples.networks import gpt2, psanet, resnet50, unet
from examples.networks.parameters import initial, running_statistics
from tests.support.compare import assert_same, relative_error

NETWORKS = pytest.mark.parametrize("network", [resnet50, gpt2, unet, psanet])


def inputs(network, dtype):
    """The parameters, and the other arguments of its loss."""
    random = np.random.default_rng(0)
    sizes, shape, label_shape = {
        resnet50: ((2, 5), (4, 3, 64, 64), (4,)),
        gpt2: ((24, 5, 9), (2, 7), (2, 7)),
        unet: ((8, 5), (2, 1, 16, 8, 8), (2, 16, 8, 8)),
        psanet: ((4, 7, 5), (2, 16, 7, 7), (2, 7, 7)),
    }[network]
    shapes, labels = network.shapes(*sizes), random.integers(5, size=label_shape)
    params = trees.mapped(
        lambda x: (x + random.normal(0, 0.01, x.shape)).astype(dtype), initial(shapes, random)
    )
    if network is gpt2:
        return params, dtype, random.integers(5, size=shape), labels
    x = random.normal(size=shape).astype(dtype)
    running = trees.mapped(lambda x: x.astype(dtype), running_statistics(np, shapes))
    return (params, x, labels) if network is unet else (params, running, x, labels)


def converted(convert, tree):
    return trees.mapped(lambda x: x if isinstance(x, str) else convert(x), tree)


@NETWORKS
def test_the_peers_are_the_same_networks(torch, network):
    from benchmarks import torch_networks

    given = inputs(network, "float64")
    tensors = converted(torch.tensor, given)
    leaves = [tensor.requires_grad_() for tensor in trees.leaves(tensors[0])]
    value = getattr(torch_networks, network.__name__.rpartition(".")[2])(*tensors)
    expected = value.detach(), *torch.autograd.grad(value, leaves)
    results = trees.leaves(ck.value_and_grad(network.loss)(*given))
    for got, exact in zip(results, expected, strict=True):
        assert np.linalg.norm(got - exact.numpy()) < 1e-6 * float(exact.norm())


@NETWORKS
def test_a_gpu_agrees_with_numpy_and_a_graph_with_plain_calls(gpu, network):
    step, given = ck.value_and_grad(network.loss), inputs(network, "float64")
    placed = converted(gpu.put, given)
    results, graphed = (trees.leaves(x) for x in (step(*placed), ck.capture(step, *placed)()))
    for got, again, exact in zip(results, graphed, trees.leaves(step(*given)), strict=True):
        assert relative_error(gpu.get(got), exact) < 1e-9
        assert_same(gpu.get(again), gpu.get(got))
