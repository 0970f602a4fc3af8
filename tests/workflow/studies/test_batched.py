"""The summaries of an importance sample."""

import numpy as np

from genstory.workflow.studies.batched import _mean_and_interval


def test_an_interval_ends_where_the_weights_pass_its_tails_and_lost_weights_spoil_one_set():
    values = np.tile([4.0, 1.0, 3.0, 2.0], (2, 1))[:, :, None]
    weights = np.array([[0.05, 0.05, 0.5, 0.4], [np.nan] * 4])
    summaries = _mean_and_interval(values, weights, (0.1, 0.9))
    np.testing.assert_allclose(summaries[:, 0, 0], [2.55, 2.0, 3.0])
    assert np.isnan(summaries[0, 1, 0])
