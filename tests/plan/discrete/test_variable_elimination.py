from itertools import product

import numpy as np
import pytest
from latent_plans import by_symbol, checked_likelihood, filled
from scipy import special, stats

import genstory as gs
from genstory.algebra.axes import BATCH, Axis
from genstory.plan.discrete.states import states_of
from genstory.plan.modes import Intractable, mode_plan
from genstory.plan.sampling import sampling_plan

Y = np.array([-1.2, 0.3, 2.5, 3.1, -0.4, 1.9, 2.2])
COUNTS, G = np.array([0, 0, 3, 1, 0, 5, 2]), np.array([0, 0, 1, 1, 2, 2, 2])
PI, MU = np.array([0.3, 0.7]), np.array([0.0, 2.0])
CLASS = "z ~ Categorical(pi)\nmu[k] ~ Normal(0, 5) for k in 1..2\ny ~ Normal(mu[z], 1)"
EACH = stats.norm(MU[:, None]).pdf(Y)
# A share of 4,000 draws has a standard error under 0.008; 0.04 is a false alarm under 1e-5 in all.
DRAWS, SHARE_TOLERANCE = (Axis(BATCH, "draw", 4000),), 0.04


def test_a_class_for_each_row():
    assert checked_likelihood(CLASS, {"y": Y}, pi=PI, mu=MU)[0] == pytest.approx(
        np.log(PI @ EACH).sum()
    )


def test_a_frequency_stands_for_rows_with_separate_classes():
    log_likelihood = checked_likelihood(
        f"{CLASS} weighted(n)", {"y": Y, "n": COUNTS}, pi=PI, mu=MU
    )[0]
    assert log_likelihood == pytest.approx(COUNTS @ np.log(PI @ EACH))


def test_a_class_for_each_group():
    text = "z[g] ~ Categorical(pi)\nmu[k] ~ Normal(0, 5) for k in 1..2\ny ~ Normal(mu[z[g]], 1)"
    expected = sum(np.log(PI @ EACH[:, k == G].prod(axis=1)) for k in range(3))
    assert checked_likelihood(text, {"y": Y, "g": G}, pi=PI, mu=MU)[0] == pytest.approx(expected)


def test_a_switch_that_makes_the_rate_zero():
    text = "z ~ Bernoulli(p)\ny ~ Poisson(z*rate)"
    expected = np.log(0.4 * (COUNTS == 0) + 0.6 * stats.poisson(2).pmf(COUNTS)).sum()
    assert checked_likelihood(text, {"y": COUNTS}, p=0.6, rate=2)[0] == pytest.approx(expected)


def test_a_row_switch_inside_a_group_switch():
    text = "a[g] ~ Bernoulli(p)\nb[i] ~ Bernoulli(q)\ny ~ Poisson(a[g]*b[i]*rate)"
    zero = 1.0 * (COUNTS == 0)
    on = 0.3 * zero + 0.7 * stats.poisson(2).pmf(COUNTS)
    expected = sum(np.log(0.4 * zero[k == G].prod() + 0.6 * on[k == G].prod()) for k in range(3))
    log_likelihood = checked_likelihood(text, {"y": COUNTS, "g": G}, p=0.6, q=0.7, rate=2)[0]
    assert log_likelihood == pytest.approx(expected)


def test_crossed_switches():
    text, h = "a[g] ~ Bernoulli(p)\nb[h] ~ Bernoulli(q)\ny ~ Normal(a[g] + 2*b[h], 1)", COUNTS % 2
    expected = sum(
        stats.bernoulli(0.6).pmf(a).prod()
        * stats.bernoulli(0.2).pmf(b).prod()
        * stats.norm(np.take(a, G) + 2 * np.take(b, h)).pdf(Y).prod()
        for a, b in product(product((0, 1), repeat=3), product((0, 1), repeat=2))
    )
    log_likelihood = checked_likelihood(text, {"y": Y, "g": G, "h": h}, p=0.6, q=0.2)[0]
    assert log_likelihood == pytest.approx(np.log(expected))


def test_an_endless_count_and_its_window():
    text, data = "n[i] ~ Poisson(rate)\ny ~ Binomial(n[i], p)", {"y": COUNTS}
    log_likelihood, plan = checked_likelihood(text, data, rate=6, p=0.3)
    assert log_likelihood == pytest.approx(stats.poisson(1.8).logpmf(COUNTS).sum())
    for rate, count in ((6, 0), (120, 1)):
        point = plan.coordinates.point_of(by_symbol(plan.model, {"rate": rate, "p": 0.01}))
        assert len(plan.cautions(point)) == count


def test_a_class_beside_a_continuous_effect():
    text = "z ~ Bernoulli(p)\nu[g] ~ Normal(0, tau)\ny ~ Normal(u[g] + 2*z, 1)"
    u, step = np.linspace(-10, 10, 2001, retstep=True)
    rows = np.einsum("k,kru->ru", PI, stats.norm(MU[:, None, None] + u).pdf(Y[:, None]))
    expected = sum(np.log(rows[k == G].prod(axis=0) @ stats.norm.pdf(u) * step) for k in range(3))
    assert checked_likelihood(text, {"y": Y, "g": G}, p=0.7, tau=1)[0] == pytest.approx(expected)


def draws_at(text, data, **values):
    model = filled(text, data)
    plan = sampling_plan(model, by_symbol(model, values))
    points = np.tile(plan.start, (DRAWS[0].size, 1))
    drawn, _, shares = plan.recover(points, DRAWS, np.random.default_rng(1))
    draws = {u.name: drawn[u.symbol].array((*DRAWS, *u.axes)) for u in model.unknowns}
    return draws, {r.unknown.name: r.probabilities for r in shares}


def test_classes_are_drawn_from_their_responsibilities():
    drawn, shares = draws_at(f"{CLASS}\nordered(mu)", {"y": Y}, pi=PI, mu=MU)
    expected = PI[1] * EACH[1] / (PI @ EACH)
    np.testing.assert_allclose(shares["z"][:, 1], expected)
    np.testing.assert_allclose(drawn["z"].mean(axis=0), expected, atol=SHARE_TOLERANCE)


def test_a_network_of_causes_is_drawn_jointly():
    text = """
        rain ~ Bernoulli(0.2) once
        sprinkler ~ Bernoulli(where(rain, 0.01, 0.4)) once
        wet ~ Bernoulli(1 - (1 - 0.8*rain)*(1 - 0.9*sprinkler))
    """
    joint = np.array([[0, 0.8 * 0.4 * 0.9], [0.2 * 0.99 * 0.8, 0.2 * 0.01 * 0.98]])
    drawn, _ = draws_at(text, {"wet": [1]})
    cells = np.bincount((2 * drawn["rain"] + drawn["sprinkler"]).astype(int), minlength=4)
    assert cells[0] == 0
    np.testing.assert_allclose(cells / 4000, joint.ravel() / joint.sum(), atol=SHARE_TOLERANCE)


def test_a_change_point():
    text = "k ~ DiscreteUniform(1, 6)\ny ~ Poisson(where(year < k, early, late))"
    _, shares = draws_at(text, {"y": COUNTS, "year": np.arange(7)}, early=0.5, late=2)
    logs = [
        stats.poisson(np.where(np.arange(7) < k, 0.5, 2)).logpmf(COUNTS).sum() for k in range(1, 7)
    ]
    np.testing.assert_allclose(shares["k"], special.softmax(logs))


def test_switches_that_meet_in_a_sum_are_summed_jointly():
    x = np.column_stack([COUNTS, G, np.ones(7)])
    text = "on[j] ~ Bernoulli(0.3)\ny ~ Normal(sum(on[j]*x[j]), s)"
    cases = np.array(list(product((0, 1), repeat=3)))
    logs = stats.bernoulli(0.3).logpmf(cases).sum(1) + stats.norm(cases @ x.T, 2).logpdf(Y).sum(1)
    _, shares = draws_at(text, {"y": Y, "x": x}, s=2)
    np.testing.assert_allclose(shares["on"][:, 1], special.softmax(logs) @ cases)


def test_a_markov_chain_agrees_with_every_path():
    text = "z[t] ~ Bernoulli(where(z[t-1], stay, enter))\ny[t] ~ Normal(2*z[t], 1)"
    paths = np.array(list(product((0, 1), repeat=7)))
    moves = stats.bernoulli(np.where(paths[:, :-1], 0.8, 0.1)).pmf(paths[:, 1:]).prod(axis=1)
    weights = 0.5 * moves * stats.norm(2 * paths).pdf(Y).prod(axis=1)
    log_likelihood = checked_likelihood(text, {"y": Y}, stay=0.8, enter=0.1)[0]
    assert log_likelihood == pytest.approx(np.log(weights.sum()))
    drawn, shares = draws_at(text, {"y": Y}, stay=0.8, enter=0.1)
    np.testing.assert_allclose(shares["z"][:, 1], weights @ paths / weights.sum())
    switches = weights @ np.abs(np.diff(paths)) / weights.sum()
    np.testing.assert_allclose(np.abs(np.diff(drawn["z"])).mean(0), switches, atol=SHARE_TOLERANCE)


def test_the_mle_gives_the_likeliest_class():
    mle = gs.Story(f"{CLASS}\nordered(mu)").mle({"y": [-3, -2.5, -3.2, 4, 5]})
    assert mle.latents["z"].values.tolist() == [1, 1, 1, 2, 2]


def test_too_many_joint_states_are_refused():
    text = "z[t] ~ Bernoulli(p)\ny[t] ~ Normal(z[t] + z[t-1] + z[t-2], s)"
    with pytest.raises(Intractable, match="joint states"):
        mode_plan(filled(text, {"y": np.tile(Y, 5)}))


def test_a_window_holds_a_known_prior():
    model = filled("n ~ Poisson(400)\ny ~ Binomial(n, 0.01)", {"y": [3, 5]})
    assert stats.poisson(400).sf(states_of(model, model.unknowns[0])[-1]) < 1e-12
