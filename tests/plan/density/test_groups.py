"""Costly terms from tables, against SciPy and against the plain density."""

import numpy as np
import pytest
from scipy import special, stats

import genstory as gs
from genstory.algebra import operations as op
from genstory.algebra.axes import ROW, Axis, size_of
from genstory.algebra.derivative import gradients
from genstory.algebra.expression import constant, postorder, symbol
from genstory.plan.density.groups import tabulated, with_shared_constants
from genstory.plan.density.sufficient_statistics import summed_density

ROWS = 400
rng = np.random.default_rng(0)
x, t, n = rng.normal(size=ROWS), rng.gamma(2, size=ROWS), 1 + rng.poisson(2, ROWS)
d, mean = np.arange(ROWS) % 5 == 3, np.exp(0.3 * x)
COUNTS = stats.nbinom(1.7, 1.7 / (1.7 + mean))
TIMES = stats.gamma(1.7, scale=1 / mean)
CASES = {
    "n ~ NegativeBinomial(exp(b*x), a)": COUNTS.logpmf(n),
    "n ~ NegativeBinomial(exp(b*x), a) truncated(1, inf)": COUNTS.logpmf(n) - COUNTS.logsf(0),
    "n ~ Poisson(a*exp(b*x)) truncated(1, inf)": stats.poisson.logpmf(n, 1.7 * mean)
    - stats.poisson.logsf(0, 1.7 * mean),
    "t ~ Gamma(a, exp(b*x)) censored(right_if=d)": np.where(d, TIMES.logsf(t), TIMES.logpdf(t)),
    "t ~ Gamma(a, exp(b*x)) censored(left_if=d)": np.where(d, TIMES.logcdf(t), TIMES.logpdf(t)),
}


@pytest.mark.parametrize("text", CASES)
def test_no_gamma_function_runs_over_all_the_rows(text):
    model = gs.Story(text)._bind({"x": x, "t": t, "n": n, "d": d}).filled
    at = {u.symbol: constant({"a": 1.7, "b": 0.3}[u.name]) for u in model.unknowns}
    fast, plain = (summed_density(model.observed[0], model, way)[0] for way in (True, False))
    gammas = (y for y in postorder([fast]) if "gamma" in y.operation or "beta" in y.operation)
    assert all(size_of(y.axes) <= d.sum() for y in gammas)
    found, expected = (
        [y.detail for y in op.substitute_all([total, *gradients(total, [*at])], at)]
        for total in (fast, plain)
    )
    np.testing.assert_allclose(found, expected, rtol=1e-11)
    np.testing.assert_allclose(found[0], CASES[text].sum(), rtol=1e-12)


def test_nothing_times_the_log_of_nothing_still_has_a_slope():
    row, rate, share = Axis(ROW, "row", ROWS), symbol("rate"), symbol("share")
    exposure, weight = constant(n - 1, (row,)), constant(t * (n > 1), (row,))
    total = op.total(op.sigmoid(share + op.scale(weight, op.log(rate * exposure))), (row,))
    short = tabulated(total)
    assert short is not total
    at = {rate: constant(2.0), share: constant(0.5)}
    found, expected = (op.substitute(gradients(y, [rate])[0], at).detail for y in (short, total))
    assert found == pytest.approx(expected, rel=1e-12)


def test_a_sum_over_the_rows_inside_a_table_keeps_all_its_rows():
    row, rate = Axis(ROW, "row", ROWS), symbol("rate")
    counts = constant(n, (row,))
    short = tabulated(op.gammaln(counts + op.total(op.exp(-rate * counts), (row,))))
    assert short.operation == "take"
    found = op.substitute(short, {rate: constant(2.0)}).detail
    np.testing.assert_allclose(found, special.gammaln(n + np.exp(-2.0 * n).sum()), rtol=1e-13)


def test_only_equal_arrays_are_shared():
    row, other = Axis(ROW, "row", ROWS), x.copy()
    other[1] += 1e-9
    first, second, third = with_shared_constants([constant(y, (row,)) for y in (x, x + 0, other)])
    assert first is second and third is not first
