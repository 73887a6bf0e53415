import numpy as np
import pytest

import cupy_kernels as ck
from tests.attention.oracle import arrays, exact_and_bounds
from tests.support.cases import F32, F64

Q, K, V = np.ones((2, 4, 3, 8)), np.ones((2, 2, 5, 8)), np.ones((2, 2, 5, 6))
LONG = np.broadcast_to(K[:, :, :1], (2, 2, 2**28, 8))


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"q": Q[:, :3]}, ValueError, "k and v have 2 heads, which do not divide q's 3"),
        ({"k": K[:, :0], "v": V[:, :0]}, ValueError, "0 heads, which do not divide q's 4"),
        ({"v": V[:, :1]}, ValueError, "v has a head count of 1, but k has 2"),
        ({"v": V[:, :, :4]}, ValueError, "v has length 4, but k has 5"),
        ({"k": K[..., :7]}, ValueError, "k has head dimension 7, but q has 8"),
        ({"k": K[:1]}, ValueError, r"k has batch axes \(1,\), but q has \(2,\)"),
        ({"q": Q[0]}, ValueError, r"same 2 to 7 axes, but got \(4, 3, 8\) and \(2, 2, 5, 8\)"),
        ({"v": np.ones((2, 2, 5, 257))}, ValueError, "v's last axis may be 256 long, but got 257"),
        ({"k": LONG, "v": LONG}, ValueError, "k may have 536870912 rows in all"),
        (dict.fromkeys("qkv", LONG[0, 0]), ValueError, "there may be 1125899906842624 logits"),
        ({"mask": np.ones((5, 3), bool)}, ValueError, r"\(5, 3\).*logits' shape \(2, 4, 3, 5\)"),
        ({"bias": np.ones((2, 3, 5))}, ValueError, r"bias has shape \(2, 3, 5\)"),
        ({"mask": np.ones(5)}, TypeError, "mask must be bool, not float64: pass an additive"),
        ({"mask": [1, 1, 0, 0, 0]}, TypeError, "mask must be bool, not int64: pass mask != 0"),
        ({"bias": np.ones(5, bool)}, TypeError, "bias must hold numbers, not bool"),
        ({"bias": [True] * 5}, TypeError, "bias must hold numbers, not bool"),
        ({"k": K.astype(F32)}, TypeError, "k is float32, but q is float64"),
        ({"causal": True}, ValueError, "3 queries and 5 keys.*'bottom_right'.*'top_left'"),
        ({"causal": "lower"}, ValueError, "causal must be 'top_left' or 'bottom_right'"),
        ({"causal": None}, TypeError, "causal must be True or False"),
        ({"scale": np.inf}, ValueError, "scale must be finite in float64"),
        ({"scale": np.nan}, ValueError, "scale must be finite in float64"),
        ({"scale": "1"}, TypeError, "scale must be a real number"),
        ({"dropout": 1.5}, ValueError, "dropout must be from 0 to 1, but got 1.5"),
        ({"out": np.ones(Q.shape)}, ValueError, r"the result has shape \(2, 4, 3, 6\)"),
    ],
)
def test_errors(changes, error, message):
    with pytest.raises(error, match=f"^attention: .*{message}"):
        ck.attention(**{"q": Q, "k": K, "v": V} | changes)


def test_the_gradient_of_dropout_needs_its_seed():
    with pytest.raises(ValueError, match="seed must be that of the forward pass"):
        ck.attention_backward(Q[..., :6], Q, K, V, dropout=0.1)


def test_lists_numbers_and_integers(backend):
    q, k, v = backend.put_all(
        np.zeros((1, 1), F32), np.zeros((3, 1), int), np.array([[1], [2], [6]])
    )
    options = {"mask": [False, True, True], "scale": np.float32(2), "causal": np.False_}
    assert backend.get(ck.attention(q, k, v, bias=0, **options)).tolist() == [[4]]
    assert backend.get(ck.attention(q, k, v, bias=[0, 0, -np.inf], **options)).tolist() == [[2]]


def test_out_may_be_an_input(backend):
    call = arrays(np.random.default_rng(0), F64, (2,), 70, 70, 8)
    q, k, v = backend.put_all(call["q"], call["k"], call["v"])
    assert ck.attention(q, k, v, out=k) is k
    np.testing.assert_allclose(backend.get(k), exact_and_bounds(**call)[0][0], atol=1e-14)


def test_a_replay_takes_a_new_seed_and_probability(device, launches):
    q, k, v, _ = arrays(np.random.default_rng(0), F64, (2,), 20, 20, 8).values()
    placed = device.put_all(q, k, v)
    for seed, p in enumerate([0.1, 0.2, 0.3]):
        y = device.get(ck.attention(*placed, dropout=p, seed=seed))
        np.testing.assert_allclose(y, ck.attention(q, k, v, dropout=p, seed=seed), atol=1e-14)
    assert len(launches) == 1


def test_grad_goes_through_a_fused_projection(backend):
    random = np.random.default_rng(0)
    qkv, dy = random.normal(size=(2, 9, 3, 2, 8)), random.normal(size=(2, 9, 16))

    def loss(qkv, dy, mask):
        q, k, v = qkv.transpose(2, 0, 3, 1, 4)
        return (ck.attention(q, k, v, mask=mask).transpose(0, 2, 1, 3).reshape(2, 9, 16) * dy).sum()

    got = backend.call(ck.grad(loss), qkv, dy, np.tri(9, dtype=bool)).transpose(2, 0, 3, 1, 4)
    heads = *qkv.transpose(2, 0, 3, 1, 4), dy.reshape(2, 9, 2, 8).transpose(0, 2, 1, 3)
    _, *gradients = (exact for exact, _ in exact_and_bounds(*heads, causal=True))
    np.testing.assert_allclose(got, gradients, atol=1e-13)
