import numpy as np
import pytest
from applied_data import close, rows
from scipy import stats
from statsmodels.duration.survfunc import SurvfuncRight

import genstory as gs
from genstory.workflow.quantities.survival import kaplan_meier


@pytest.fixture(scope="module")
def fit():
    story = gs.Story("wait ~ Exponential(exp(a[g] + b*x)) censored(right_if=d)")
    return story.fit(rows(), seed=1, sampler="laplace", draws=100, chains=2, progress=False)


def test_kaplan_meier_takes_weights_and_late_entry():
    times, events, entries = rows()["wait"].round(1) + 0.1, rows()["d"], rows()["wait"] / 3
    counts = rows()["grade"] + 1
    at, heights = kaplan_meier(*(x.to_numpy() for x in (times, events, entries, counts)))
    peer = SurvfuncRight(*(x.repeat(counts).to_numpy() for x in (times, events, entries)))
    close(heights[np.isin(at, peer.surv_times)], peer.surv_prob)


def test_the_survival_curve_is_the_average_of_a_groups_rows(fit):
    axes, part = (
        fit.plot("survival", by="g").get_viz("plot", group="g = b"),
        rows().query("g == 'b'"),
    )
    curves = {line.get_label(): line.get_xydata() for line in axes.lines}
    rates = np.exp(float(fit.mle["a"][1]) + fit.mle["b"] * part["x"].to_numpy())
    close(curves["MLE"][:, 1], np.exp(-np.outer(curves["MLE"][:, 0], rates)).mean(axis=1))
    peer = stats.ecdf(stats.CensoredData.right_censored(part["wait"], part["d"] == 1)).sf
    times, heights = curves["data (Kaplan–Meier)"].T
    close(heights, peer.evaluate(times))


def test_each_column_has_a_panel_of_its_effects(fit):
    figure = fit.plot("effects").get_viz("figure")
    assert [axes.get_title() for axes in figure.axes] == ["g", "x"]
    marks = next(line for line in figure.axes[0].lines if line.get_label() == "MLE")
    close(marks.get_xdata(), fit.mle.effects("g")["estimate"])


def test_the_residuals_are_drawn_against_the_fitted_values(fit):
    left, right = fit.plot("residuals", using="mle").get_viz("figure").axes
    scores = fit.mle.residuals("quantile", seed=1)
    close(left.collections[0].get_offsets(), np.c_[fit.mle.fitted(), scores])
    close(right.collections[-1].get_offsets()[:, 1], np.sort(scores))


def test_labels_stay_text_in_every_export():
    data = {"g": ["=1+1", "a|b & <i>"] * 2, "y": [1, 2, 3, 5]}
    means = gs.Story("y ~ Poisson(r[g])").mle(data).means("g")
    assert '"\'=1+1"' in gs.export(means, "csv")
    assert r"| a\|b &amp; &lt;i&gt; | 3.5 |" in gs.export(means, "markdown")
    assert r"a\textbar{}b \& \textless{}i\textgreater{} & 3.5 &" in gs.export(means, "latex")
