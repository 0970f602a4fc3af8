"""Stories from formulas, against statsmodels and patsy."""

import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.othermod.betareg import BetaModel

import genstory as gs
from genstory.formula.parse import parse_formula
from genstory.syntax.printing import to_text

LINKS = sm.families.links


def make_rows(n=240):
    rng = np.random.default_rng(5)
    rows = pd.DataFrame({"x": rng.normal(size=n), "z": rng.uniform(1, 3, n)})
    rows["g"], rows["h"] = rng.choice(list("abc"), n), rng.choice(["p", "q"], n)
    rows["dose"], rows["flag"] = rng.choice([5, 10, 20], n), rng.random(n) < 0.4
    rows["size"] = pd.Categorical(rng.choice(["S", "M", "L"], n), ["S", "XS", "M", "L"])
    rows["site"] = np.repeat(np.arange(n // 12), 12)
    eta = 0.3 * rows.x + 0.3 * (rows.g == "b")
    effects = rng.normal(size=(n // 12, 2))[rows.site]
    rows["y"] = 5 + eta + effects[:, 0] + 0.6 * effects[:, 1] * rows.x + rng.normal(0, 0.5, n)
    rows["slopes"] = rows.y - effects[:, 0]
    rows["nested"] = rows.y + rng.normal(size=(n // 12, 2))[rows.site, (rows.h == "p") * 1]
    rows["count"] = rng.negative_binomial(3, 3 / (3 + rows.z * np.exp(0.5 + eta)))
    rows["time"] = rng.gamma(4, np.exp(eta / 2) / 4)
    chance = 1 / (1 + np.exp(1 - eta))
    rows["won"], rows["n"] = rng.binomial(1, chance), rng.integers(3, 9, n)
    rows["hits"] = rng.binomial(rows.n, chance)
    rows["misses"], rows["share"] = rows.n - rows.hits, rng.beta(8 * chance, 8 * (1 - chance))
    rows["grade"] = np.digitize(eta + rng.logistic(size=n), [-1, 0, 1])
    return rows


ROWS = make_rows()


def mle(formula, rows=ROWS, **options):
    """By the text alone, which must be the whole story."""
    return gs.Story(gs.Story.from_formula(formula, rows, **options).text).mle(rows)


def coefficients(estimate):
    names = (name for name in estimate if name.startswith(("b_", "intercept")))
    numbers = np.concatenate([np.ravel(estimate[name]) for name in names])
    return np.sort(numbers[numbers != 0])


def agrees(estimate, peer, wanted=None, count=None):
    assert estimate.log_likelihood == pytest.approx(peer.llf, abs=1e-4)
    wanted = peer.params if wanted is None else wanted
    np.testing.assert_allclose(coefficients(estimate), np.sort(wanted), rtol=2e-3, atol=2e-4)
    assert count is None or estimate.parameter_count == count


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("1", None),
        ("x*g", None),
        ("g*h*flag", None),
        ("0 + g + h", None),
        ("0 + flag + x", None),
        ("x:g - 1", None),
        ("g/x", None),
        ("g/h + h:g", None),
        ("h + g %in% h", "h + h:g"),
        ("(x + z + g)^2 - x:z", "(x + z + g)**2 - x:z"),
        ("factor(dose) + dose:x", "C(dose) + dose:x"),
        ("relevel(g, ref='c')*x", "C(g, Treatment('c'))*x"),
        ("C(g, Treatment('b')) + I(x > 0):h", "C(g, Treatment('b')) + I(x > 0):h"),
        ("log(z) + I(-x^2) + I((x + z)*x*1e-1)", "np.log(z) + I(-x**2) + I((x + z)*x*0.1)"),
        ("poly(z, 3, raw=TRUE)", "z + I(z**2) + I(z**3)"),
        ("scale(z) + x", "standardize(z, ddof=1) + x"),
    ],
)
def test_least_squares(ours, theirs):
    peer = smf.ols(f"y ~ {theirs or ours}", ROWS).fit()
    estimate = mle(f"y ~ {ours}")
    if ":h" in ours and "x > 0" in ours:  # patsy spans the same columns by other contrasts than R's
        assert estimate.log_likelihood == pytest.approx(peer.llf)
    else:
        agrees(estimate, peer, count=len(peer.params) + 1)


@pytest.mark.parametrize(
    ("family", "link", "outcome", "peer"),
    [
        ("binomial", None, "won", sm.families.Binomial()),
        ("binomial", "probit", "won", sm.families.Binomial(LINKS.Probit())),
        ("binomial", "cloglog", "won", sm.families.Binomial(LINKS.CLogLog())),
        ("binomial", "cauchit", "won", sm.families.Binomial(LINKS.Cauchy())),
        ("binomial", "log", "won", sm.families.Binomial(LINKS.Log())),
        ("binomial", "identity", "won", None),
        ("poisson", None, "count", sm.families.Poisson()),
        ("poisson", "sqrt", "count", None),
        ("poisson", "identity", "count", None),
        ("gaussian", "log", "y", sm.families.Gaussian(LINKS.Log())),
        ("gaussian", "inverse", "y", sm.families.Gaussian(LINKS.InversePower())),
        ("gamma", None, "time", sm.families.Gamma(LINKS.Log())),
        ("gamma", "inverse", "time", None),
        ("gamma", "identity", "time", None),
    ],
)
@pytest.mark.slow
def test_families_and_links(family, link, outcome, peer):
    with warnings.catch_warnings(action="ignore"):  # that the link may leave the family's range
        links = {"identity": LINKS.Identity, "sqrt": LINKS.Sqrt, "inverse": LINKS.InversePower}
        peer = peer or getattr(sm.families, family.capitalize())(links[link]())
        fitted = smf.glm(f"{outcome} ~ x + g", ROWS, family=peer).fit(tol=1e-12)
    estimate = mle(f"{outcome} ~ x + g", family=family, link=link)
    np.testing.assert_allclose(coefficients(estimate), np.sort(fitted.params), atol=1e-5)
    assert set(estimate.status.values()) == {"ok"}


@pytest.mark.parametrize(
    "left", ["cbind(hits, misses)", "cbind(hits, n - hits)", "p(hits, n)", "hits | trials(n)"]
)
def test_successes_among_trials(left):
    peer = smf.glm("hits + misses ~ x", ROWS, family=sm.families.Binomial()).fit()
    agrees(mle(f"{left} ~ x", family="binomial"), peer)


def test_negative_binomial_with_an_offset():
    peer = smf.negativebinomial("count ~ x", ROWS, exposure=ROWS.z).fit(disp=0, gtol=1e-8)
    estimate = mle("count ~ x + offset(log(z))", family="negative_binomial")
    agrees(estimate, peer, peer.params[:2])
    assert 1 / estimate["theta"] == pytest.approx(peer.params["alpha"], rel=1e-3)


def test_beta_and_ordinal():
    peer = BetaModel.from_formula("share ~ x + g", ROWS).fit(disp=0)
    agrees(mle("share ~ x + g", family="beta"), peer, peer.params[:4])
    peer = OrderedModel.from_formula("grade ~ x + g", ROWS, distr="logit").fit(
        method="bfgs", disp=0
    )
    agrees(mle("grade ~ x + g", family="ordinal"), peer, peer.params[:3])


@pytest.mark.parametrize(
    ("formula", "options", "count"),
    [
        ("y ~ x + (1 | site)", {}, 4),
        ("y ~ x + (x | site)", {"re_formula": "x"}, 6),
        ("slopes ~ x + (x - 1 | site)", {"re_formula": "0 + x"}, 4),
        ("y ~ x + (x || site)", {"re_formula": "1", "vc_formula": {"x": "0 + x"}}, 5),
        ("nested ~ x + (1 | site/h)", {"re_formula": "1", "vc_formula": {"h": "0 + C(h)"}}, 5),
    ],
)
@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ConvergenceWarning")
@pytest.mark.slow
def test_random_effects(formula, options, count):
    peer = smf.mixedlm(formula.split(" + (")[0], ROWS, groups="site", **options).fit(
        reml=False, method="bfgs", gtol=1e-7
    )
    agrees(mle(formula), peer, peer.fe_params, count)


def test_weak_priors_are_written_in_the_units_of_the_data():
    rows = {"y": [100, 300, 500], "x": [-0.1, 0, 0.1]}
    text = gs.Story.from_formula("y ~ x", rows, priors="weak").text
    for line in (
        "intercept ~ Normal(300, 500)",
        "b_x ~ Normal(0, 5000)",
        "sigma ~ HalfNormal(500)",
    ):
        assert line in text.splitlines()


def test_the_story_is_one_that_a_person_would_write():
    assert gs.Story.from_formula("y ~ x*size + (1 + x | site)", ROWS).text == (
        "# y ~ x*size + (1 + x | site)  (gaussian, identity link)\n\n"
        "# The first label of a factor is its reference\n"
        'b_size["S"] = 0\n'
        'b_x_size["S"] = 0\n\n'
        "# Effects that vary by group\n"
        "[u_site[site], u_site_x[site]] ~ MvNormal(0, Sigma_site)\n"
        "sd_site = sqrt(diag(Sigma_site))\n\n"
        "mu = intercept + b_x*x + b_size[size] + b_x_size[size]*x + "
        "u_site[site] + u_site_x[site]*x\n"
        "y ~ Normal(mu, sigma)\n"
    )


def test_empty_cells_and_missing_rows_are_treated_as_in_r():
    rows = ROWS[(ROWS.g != "c") | (ROWS.h != "q")].copy()
    assert 'b_g_h["c", "q"] = 0' in gs.Story.from_formula("y ~ g*h", rows).text
    cells = smf.ols("y ~ cell", rows.assign(cell=rows.g + rows.h)).fit()
    for formula in ("y ~ g*h", "y ~ g:h"):
        estimate = mle(formula, rows)
        assert (estimate.log_likelihood, estimate.parameter_count) == (pytest.approx(cells.llf), 6)
    rows.loc[rows.g == "a", "x"] = np.nan
    agrees(mle("y ~ x + g", rows), smf.ols("y ~ x + g", rows[rows.g != "a"]).fit())


def test_names_keep_clear_of_any_column():
    names = {"y": "mu", "x": "Sepal.Length", "z": "sigma", "g": "j", "h": "body mass (g)"}
    rows = ROWS.rename(columns=names)[list(names.values())]
    rows["intercept"] = rows["b_sigma"] = 1.0
    estimate = mle("mu ~ . - intercept - b_sigma + j:`body mass (g)`", rows)
    agrees(estimate, smf.ols("y ~ x + z + g*h", ROWS).fit())


@pytest.mark.parametrize(
    "formula", ["y ~ x + z + g", "y ~ 0 + z", "y ~ 0 + g", "y ~ x + (x | site)"]
)
@pytest.mark.slow
def test_weak_priors_follow_the_units(formula):
    """Far from zero and in other units, they still cost the likelihood next to nothing."""
    rows = ROWS.assign(y=1e6 + 1e3 * ROWS.y, z=1990 + ROWS.z, x=ROWS.x / 1e3)
    story = gs.Story.from_formula(formula, rows, priors="weak")
    model = story._bind(rows)
    assert all(model.variable_of(unknown) for unknown in model.parameters)
    assert story.map(rows).log_likelihood > mle(formula, rows).log_likelihood - 0.5


def test_terms_expand_as_in_r():
    def terms(right):
        return [":".join(map(to_text, term)) for term in parse_formula(f"y ~ {right}", []).terms]

    assert terms("a*b*c - a:b:c") == ["", "a", "b", "c", "a:b", "a:c", "b:c"]
    assert terms("(a + b)/c + 0") == ["a", "b", "a:b:c"]
    assert terms("a + (b - a) + (c - 1)") == ["a", "b", "c"]
    assert terms("I(2^3^x) + I((a + b)*c) + I(a + b*c)")[1:] == [
        "I(2^3^x)",
        "I((a + b)*c)",
        "I(a + b*c)",
    ]


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("y ~ x z", {}, "from z on"),
        ("y ~ x +", {}, "ends too soon"),
        ("", {}, "cannot be read"),
        ("x + z", {}, "no outcome"),
        ("y ~ `x", {}, "no partner"),
        ("y ~ x | site", {}, r"\(1 \| g\)"),
        ("y ~ x*(1 | site)", {}, "only be added"),
        ("y ~ x^2", {}, r"I\(x\^2\)"),
        ("y ~ 2*x", {}, "inside I"),
        ("y ~ flagg", {}, "Did you mean flag"),
        ("y ~ poly(x, 2)", {}, "raw=TRUE"),
        ("y ~ C(g, Sum)", {}, r"sum\(b_g\) = 0"),
        ("y ~ relevel(g, 'd')", {}, "no label 'd'"),
        ("y ~ x:offset(z)", {}, "Add it alone"),
        ("y ~ y + x", {}, "both sides"),
        ("y ~ system('ls')", {}, "system"),
        ("Surv(time, won) ~ x", {}, "censored"),
        ("g ~ x", {}, "holds labels"),
        ("cbind(hits, misses) ~ x", {}, 'family="binomial"'),
        ("y ~ x", {"family": "poison"}, "Did you mean poisson"),
        ("y ~ x", {"family": "poisson"}, "column y"),
        ("y ~ x", {"link": "logit"}, "identity, log or inverse"),
        ("y ~ x", {"priors": "strong"}, "weak"),
        ("y ~ " + "*".join(f"I(x + {k})" for k in range(40)), {}, "more than 150 terms"),
        ("y ~ " + "(" * 1000 + "x" + ")" * 1000, {}, "nested too deeply"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_refusals_say_what_to_write(formula, options, words):
    with pytest.raises(gs.GenstoryError, match=words):
        gs.Story.from_formula(formula, ROWS, **options)


def test_a_measurement_with_a_typing_error_is_not_taken_for_a_factor():
    rows = ROWS.assign(x=["1.O", *ROWS.x[1:].round(2).astype(str)])
    with pytest.raises(gs.DataError, match=r"(?s)1\.O.*factor\(x\)"):
        gs.Story.from_formula("y ~ x", rows)


def test_a_panel_whose_columns_are_i_and_t():
    panel = ROWS.rename(columns={"site": "i", "g": "t"})
    wanted = mle("y ~ x + g + (1 | site)").log_likelihood
    assert mle("y ~ x + t + (1 | i)", panel).log_likelihood == pytest.approx(wanted)
