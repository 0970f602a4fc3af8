import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import special

from genstory.numerics.psis import leave_one_out, tail_length


@pytest.mark.parametrize(("draws", "efficiency"), [(4000, 1.0), (1000, 0.3), (60, 1.0)])
def test_it_equals_arviz_for_light_heavy_and_tied_tails(draws, efficiency):
    rng = np.random.default_rng(0)
    terms = -(rng.normal(size=(12, draws)) ** 2) * np.geomspace(0.01, 30, 12)[:, None] - 500
    terms[0] = np.round(rng.normal(size=draws) * 2)
    elpd, shapes = leave_one_out(terms, tail_length(draws, efficiency))
    weights, theirs = array_stats.psislw(terms, r_eff=efficiency, axis=-1)
    np.testing.assert_allclose(shapes, theirs, rtol=1e-8)
    np.testing.assert_allclose(elpd, special.logsumexp(weights + terms, axis=1), rtol=1e-10)


def test_too_few_draws_for_a_tail_are_called_unreliable():
    elpd, shapes = leave_one_out(np.log([[0.5, 0.25, 0.25]]), tail_length(3, 1.0))
    assert np.exp(elpd) == pytest.approx([0.3]) and shapes[0] == np.inf
