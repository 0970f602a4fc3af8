import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import genstory as gs
from genstory.estimator import StoryClassifier, StoryRegressor

RNG = np.random.default_rng(0)
X = RNG.normal(3, 2, size=(40, 2))
Y = X @ [1, -1] + RNG.normal(size=40)
QUICK = {"using": "map", "draws": 100, "chains": 1, "sampler": "laplace", "random_state": 1}


def test_a_pipeline_cross_validates_as_ridge_does():
    ours = StoryRegressor("w ~ Normal(0, s); y ~ Normal(w·x + b, 1)", constants={"s": 0.5}, **QUICK)
    scores = [
        cross_val_score(make_pipeline(StandardScaler(), own), X, Y, cv=2)
        for own in (ours, Ridge(4))
    ]
    np.testing.assert_allclose(*scores, rtol=1e-6)


def test_a_classifier_takes_named_columns_and_text_labels():
    frame, labels = pd.DataFrame(X, columns=["u", "v"]), np.where(Y > 0, "H", "T")
    story = gs.Story("w ~ Normal(0, 1); side ~ Bernoulli(sigmoid(w·[u, v] + b))")
    ours = StoryClassifier(story, "side", **QUICK)
    with pytest.raises(NotFittedError):
        ours.predict(frame)
    ours, theirs = clone(ours).fit(frame, labels), LogisticRegression(tol=1e-10).fit(frame, labels)
    np.testing.assert_allclose(ours.predict_proba(frame), theirs.predict_proba(frame), atol=1e-6)
    assert ours.predict(frame).tolist() == theirs.predict(frame).tolist()


@pytest.mark.parametrize("classes", [("0", "1"), (" a", "b ")])
def test_classes_come_back_as_they_were_spelled(classes):
    labels = np.where(Y > 0, *classes)
    ours = StoryClassifier("w ~ Normal(0, 1); y ~ Bernoulli(sigmoid(w·x + b))", **QUICK)
    theirs = LogisticRegression(tol=1e-10).fit(X, labels)
    assert ours.fit(X, labels).predict(X).tolist() == theirs.predict(X).tolist()


def test_a_row_that_lacks_a_feature_gets_nan_and_a_warning():
    ours = pickle.loads(pickle.dumps(StoryRegressor("y ~ Normal(w·x + b, 1)", **QUICK).fit(X, Y)))
    with pytest.warns(UserWarning, match="1 row with a missing feature"):
        means = ours.predict([[1, np.nan], [1, 2]])
    np.testing.assert_allclose(means, [np.nan, *Ridge(0).fit(X, Y).predict([[1, 2]])], rtol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    "ours",
    [
        StoryRegressor("w ~ Normal(0, 5); s ~ HalfNormal(5); y ~ Normal(w·x, s + 0.1)", **QUICK),
        StoryClassifier(
            "p ~ Dirichlet(2); y ~ Categorical(p); m ~ Normal(0, 9); x[j] ~ Normal(m[y, j], 1)",
            **QUICK,
        ),
    ],
    ids=["regressor", "classifier"],
)
def test_scikit_learn_s_own_checks_pass(ours):
    check_estimator(ours, on_skip=None)
