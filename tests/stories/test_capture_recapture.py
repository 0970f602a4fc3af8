"""A population's size from marked animals, against SciPy's hypergeometric masses."""

import numpy as np
from scipy import stats

import genstory as gs


def test_the_mle_of_a_population_is_the_likeliest_whole_number():
    marked, sizes = np.array([7, 11, 6]), np.arange(50, 2000)
    likelihood = stats.hypergeom.logpmf(marked[:, None], sizes, 50, 40).sum(axis=0)
    mle = gs.Story("marked ~ Hypergeometric(N, 50, 40)").mle({"marked": marked})
    assert likelihood[int(mle["N"]) - 50] == likelihood.max()
    assert np.isclose(mle.log_likelihood, likelihood.max())


def test_a_truncation_that_leaves_no_mass_has_no_likelihood():
    story = gs.Story("m ~ Hypergeometric(100, K, 20) truncated(1, inf)")
    sample = stats.hypergeom(100, 15, 20)
    assert story.log_likelihood({"m": [3]}, {"K": 0}) == -np.inf
    assert np.isclose(
        story.log_likelihood({"m": [3]}, {"K": 15}), sample.logpmf(3) - sample.logsf(0)
    )
