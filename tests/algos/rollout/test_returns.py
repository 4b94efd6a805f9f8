import numpy as np
import pytest
from pytest import approx

from rondel.algos.rollout.returns import NStepWindow, Rollout, lambda_returns


def column(*values):
    return np.array(values)[:, None]


@pytest.mark.parametrize(
    ("lambda_", "wanted"), [(0, [6, 12, 3, 24]), (1, [7, 12, 3, 24]), (0.5, [6.5, 12, 3, 24])]
)
def test_lambda_returns_across_a_time_limit_and_a_termination(lambda_, wanted):
    rewards, discounts = column(1.0, 2, 3, 4), column(0.5, 0.5, 0, 0.5)
    cuts = column(False, True, True, True)
    got = lambda_returns(rewards, discounts, column(10, 20, 30, 40), cuts, lambda_)
    assert got.ravel() == approx(wanted)


@pytest.mark.parametrize(("n", "length"), [(1, 4), (3, 1), (3, 4), (7, 2)])
def test_n_step_window_equals_the_literal_definition(n, length):
    rng, shape = np.random.default_rng(n), (40, 3)
    ids = np.arange(120).reshape(shape)
    ended = rng.random(shape) < 0.2
    real = ~np.roll(ended, 1, axis=0)
    discounts = 0.9 * ~(ended & (rng.random(shape) < 0.5))
    whole = Rollout(ids, ids, ids, -ids, rng.random(shape), discounts, ended, real, ids, ids, ids)

    wanted = []
    for start, env in zip(*real[: 41 - n].nonzero(), strict=True):
        total, discount = 0, 1
        for t in range(start, start + n):
            total += discount * whole.rewards[t, env]
            discount *= discounts[t, env]
            if ended[t, env]:
                break
        wanted.append([ids[start, env], ids[start, env], total, discount, -ids[t, env]])

    window = NStepWindow(n)
    parts = [Rollout(*(a[t : t + length] for a in whole)) for t in range(0, 40, length)]
    got = np.vstack([np.column_stack(window.add(part)) for part in parts])
    np.testing.assert_allclose(got, wanted)
