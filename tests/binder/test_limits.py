"""Past a limit a story is refused at once; below it, work grows with the story's length."""

import pytest
from language_cases import DATA, bound, log_density
from scipy import stats

import genstory as gs
from genstory.algebra.expression import postorder

TOO_MUCH = {
    "200,000": "y ~ Normal(m, 1) #" + "x" * 200_000,
    "2,000 lines": "y ~ Normal(m, 1)" + "\nm > 0" * 2000,
    "2,000 names": ", ".join(f"a{n}" for n in range(2001)) + " ~ Normal(0, 1)",
    "40 deep": f"y ~ Normal({'(' * 40}m{')' * 40}, 1)",
    "200 operations": f"y ~ Normal({'m + ' * 200}m, 1)",
    "more than 200": f"y ~ Normal({'-' * 5000}m, 1)",
    "1,000,000 values": "m[k] ~ Normal(0, 1) for k in 1..1e12; y ~ Normal(sum(m), 1)",
    "10,000,000": "m[j, k] ~ Normal(0, 1) for j in 1..5000, k in 1..5000; y ~ Normal(sum(m), 1)",
    "1,000,000,000": "m[k] ~ Normal(0, 1) for k in 1..50000; y ~ Normal(m·diag(m)·m, 1)",
    "100 lags": "y[t] ~ Normal(sum(f[k]*y[t-k]), 1) for k in 1..101",
    "inf is not allowed": "y ~ Normal(m + 9^9^9^9, 1)",
    "too large": "y ~ Normal(m + 1e999, 1)",
    "power is too large": f"y ~ Normal(m{'⁹' * 400}, 1)",
}


@pytest.mark.parametrize("words", TOO_MUCH)
def test_refused(words):
    with pytest.raises(gs.StoryError, match=words):
        bound(TOO_MUCH[words])


@pytest.mark.parametrize("step", ["({0} + {0})/2", "where(hit, {0}, 2*{0} - {0})", "sqrt({0}*{0})"])
def test_a_chain_that_reuses_its_links_stays_linear(step):
    links = (f"s{n + 1} = {step.format(f's{n}')}" for n in range(300))
    model = bound("\n".join(("y ~ Normal(0, sd=s300)", *links)))
    assert len(list(postorder(model.variables[0].inputs()))) < 4 * 300
    assert log_density(model, {"s0": 2}) == pytest.approx(stats.norm.logpdf(DATA["y"], 0, 2).sum())


def test_a_long_chain_reaches_into_a_line_about_groups():
    links = (f"s{n + 1} = (s{n} + s{n})/2" for n in range(300))
    model = bound("\n".join(("y ~ Normal(a[g], 1); a[g] ~ Normal(s300, 1); s0 = b*u", *links)))
    density = log_density(model, {"a": 0, "b": 2}, observed=False)
    assert density == pytest.approx(stats.norm.logpdf(2 * DATA["u"][::2]).sum())


@pytest.mark.parametrize("wrap", ["center({})", "m[({}) > 0]", "m[m[{} == 1] == 1]", "x·x·x·({})"])
def test_deep_nesting_is_read_in_one_pass(wrap):
    text = "x"
    for _ in range(38 // max(wrap.count("(") + wrap.count("["), 1)):
        text = wrap.format(text)
    assert bound(f"y ~ Normal(0*({text}), s)").unknowns[-1].name == "s"
