import tracemalloc

import numpy as np
import pytest

import cupy_kernels as ck


def test_it_runs_twice_and_keeps_less():
    calls = []

    def block(x):
        calls.append(1)
        for _ in range(8):
            x = np.tanh(x)
        return x

    def peak(block):
        def f(x):
            for _ in range(8):
                x = block(x)
            return x.sum()

        tracemalloc.start()
        gradient = ck.grad(f)(np.ones(2**16))
        held = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return held / gradient.nbytes, gradient

    (plain, expected), (less, gradient) = peak(block), peak(ck.checkpoint(block))
    assert (plain > 64, less < 26, len(calls)) == (True, True, 8 + 16)
    np.testing.assert_array_equal(gradient, expected)


def test_random_draws_repeat(backend):
    random = np.random.default_rng(0)
    hidden = ck.custom_vjp(ck.dropout, lambda x: ck.vjp(ck.dropout, x))

    @ck.checkpoint
    def block(x):
        x = ck.dropout(x, seed=random.integers(2**63)) * backend.put(random.random(x.shape))
        return hidden(ck.checkpoint(ck.dropout)(ck.dropout(x)))

    y, pullback = ck.vjp(block, ones := backend.put(np.ones(1000)))
    for _ in range(2):
        np.testing.assert_allclose(backend.get(*pullback(ones)), backend.get(y), 1e-15)
    assert 20 < np.count_nonzero(backend.get(y)) < 120


def test_running_statistics_are_updated_once(backend):
    data, running = backend.put(np.array([[1.0], [3.0]])), [np.zeros(1) for _ in range(4)]
    mean, var, plain_mean, plain_var = backend.put_all(*running)

    @ck.checkpoint
    def block(x):
        plain = ck.batch_norm(data, running_mean=plain_mean, running_var=plain_var, training=True)
        return (ck.batch_norm(x, running_mean=mean, running_var=var, training=True) * plain).sum()

    ck.grad(block)(data)
    assert [backend.get(a).item() for a in (mean, var, plain_mean, plain_var)] == [0.2] * 4


def test_a_closure_whose_variables_change_before_the_second_run():
    def f(weights, wrap):
        x, scale, leaked = weights[0], np.ones(1), []
        for n, w in enumerate(weights):
            x = wrap(lambda x: leaked.append(x * w) or np.sin(leaked[-1] * scale + n))(x)  # noqa: B023
            scale *= 2
        return (x + leaked[0]).sum()

    weights = [np.array([0.3]), np.array([0.7]), np.array([1.1])]
    assert ck.grad(f)(weights, ck.checkpoint) == ck.grad(f)(weights, lambda f: f)


@pytest.mark.parametrize("second", [np.transpose, lambda x: x, lambda x: np.sin(np.sin(x))])
def test_a_second_run_that_takes_other_steps_raises(second):
    runs = iter([np.sin, second])
    with pytest.raises(RuntimeError, match="took other steps in the backward pass"):
        ck.grad(ck.checkpoint(lambda x: next(runs)(x)))(1.0)


def test_outside_a_gradient_it_is_the_function():
    assert ck.checkpoint(np.add)(1, 2) == 3


def test_it_can_be_sent_to_a_worker():
    cloudpickle = pytest.importorskip("cloudpickle")
    sent = cloudpickle.dumps(ck.grad(ck.checkpoint(lambda x: x * x)))
    assert cloudpickle.loads(sent)(3.0) == 6
