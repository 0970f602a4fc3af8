"""A story as a scikit-learn estimator. It needs the `sklearn` extra."""

from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from genstory.algebra.axes import Array
from genstory.data.read import as_table
from genstory.errors import GenstoryError
from genstory.fit import Fit
from genstory.story import Story
from genstory.workflow.forward.options import ANSWERS, one_of

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils.validation import check_is_fitted, validate_data
except ModuleNotFoundError as error:
    error.add_note("genstory.estimator needs scikit-learn: pip install scikit-learn")
    raise

__all__ = ["StoryClassifier", "StoryRegressor"]


class _StoryEstimator(BaseEstimator):  # type: ignore[misc]
    """A frame's columns keep their names. An array is the vector `x`, and its columns x1, x2, …."""

    def __init__(
        self,
        story: Story | str,
        target: str = "y",
        using: str = "posterior",
        constants: dict[str, Any] | None = None,
        draws: int = 1000,
        chains: int = 4,
        sampler: str = "nutpie",
        random_state: int | None = None,
    ) -> None:
        self.story = story
        self.target = target
        self.using = using
        self.constants = constants
        self.draws = draws
        self.chains = chains
        self.sampler = sampler
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def _columns(self, X: Any, reset: bool) -> dict[str, Any]:
        named = hasattr(X, "columns") and all(isinstance(name, str) for name in X.columns)
        X = validate_data(self, X, reset=reset, skip_check_array=named, **({} if named else _ANY))
        if named:
            return {name: X[name] for name in X.columns if name != self.target}
        columns = {f"x{k + 1}": X[:, k] for k in range(X.shape[1])}
        return columns | ({"x": X[:, 0]} if X.shape[1] == 1 else {})

    def _fit(self, X: Any, y: Any) -> Self:
        one_of("using", self.using, ANSWERS)
        story = self.story if isinstance(self.story, Story) else Story(self.story)
        if self.constants:
            story, script = copy(story), story._script
            given = {script.spelled(name): value for name, value in self.constants.items()}
            story._script = replace(script, constants={**script.constants, **given})
        data = self._columns(X, reset=True) | {self.target: y}
        if not any(variable.name == self.target for variable in story._bind(data).observed):
            fix = "Name the story's outcome in target=."
            raise GenstoryError(f"the story does not draw {self.target}.", fix=fix)
        options: dict[str, Any] = {
            "draws": self.draws,
            "chains": self.chains,
            "sampler": self.sampler,
        }
        self.fit_: Fit = story.fit(data, self.random_state, progress=False, **options)
        return self

    def _summary(self, X: Any) -> pd.DataFrame:
        check_is_fitted(self)
        prediction = self.fit_.predict(self._columns(X, reset=False), self.using, progress=False)
        return prediction.summary().loc[self.target]


_ANY = {"dtype": None, "ensure_all_finite": "allow-nan"}


class StoryRegressor(RegressorMixin, _StoryEstimator):  # type: ignore[misc]
    """Predicts the mean of `target`. After `fit`, `fit_` is the whole `Fit`.

    >>> line = StoryRegressor("y ~ Normal(a + b*x, 1)", using="mle")
    >>> line.fit([[0], [1], [2]], [1, 3, 5]).predict([[3]]).round(3).tolist()
    [7.0]
    """

    def fit(self, X: Any, y: Any) -> Self:
        return self._fit(X, np.asarray(y))

    def predict(self, X: Any) -> Array:
        return np.asarray(self._summary(X)["mean"], dtype=float)


class StoryClassifier(ClassifierMixin, _StoryEstimator):  # type: ignore[misc]
    """Predicts the class `target`, by Bayes' rule if the story draws the features from it.

    >>> bayes = StoryClassifier("y ~ Categorical(pi); x ~ Normal(mu[y], 1)", using="mle")
    >>> bayes.fit([[0], [1], [5], [6]], list("aabb")).predict([[1], [4]]).tolist()
    ['a', 'b']
    """

    def fit(self, X: Any, y: Any) -> Self:
        self.classes_, firsts = np.unique(np.asarray(y), return_index=True)
        if all(isinstance(label, str) and label.isdecimal() for label in self.classes_):
            y = np.asarray(y).astype(int)  # as they would be read from a file
        # The story may spell a label otherwise: without stray spaces, or 1 for 1.0.
        labels, codes = as_table({self.target: y})[self.target].factorised
        self._labels = [labels[code] for code in codes[firsts]]
        if len(set(self._labels)) < len(self._labels):
            fix = "Give each class one spelling."
            raise GenstoryError(f"two classes of {self.target} are read as one label.", fix=fix)
        return self._fit(X, y)

    def predict_proba(self, X: Any) -> Array:
        table = self._summary(X)
        if "class" not in table:
            fix = "Draw it from a Bernoulli, Categorical or OrderedLogistic; or use StoryRegressor."
            raise GenstoryError(f"{self.target} is not a class in the story.", fix=fix)
        spellings = ([f"p({label})", f"p({label * 1})"] for label in self._labels)  # True is 1
        names = [next(name for name in alternatives if name in table) for alternatives in spellings]
        shares = table[names].to_numpy(float)
        return np.asarray(shares / shares.sum(axis=1, keepdims=True))

    def predict(self, X: Any) -> Array:
        shares = self.predict_proba(X)
        return np.asarray(self.classes_[shares.argmax(axis=1)])
