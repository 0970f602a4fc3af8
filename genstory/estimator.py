"""A story as a scikit-learn estimator. It needs the `sklearn` extra."""

import warnings
from contextlib import suppress
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from genstory.algebra.axes import Array
from genstory.data.read import as_table
from genstory.errors import DataError, GenstoryError, StoryError, counted
from genstory.fit import Fit
from genstory.model.bound import BoundModel
from genstory.story import Story
from genstory.workflow.options import ANSWERS, one_of

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data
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
        if reset:
            self._is_scalar = not named and X.shape[1] == 1
        if named:
            return {name: X[name] for name in X.columns if name != self.target}
        columns = {f"x{k + 1}": X[:, k] for k in range(X.shape[1])}
        return columns | ({"x": X[:, 0]} if self._is_scalar else {})

    def _outcomes(self, y: Any) -> Array:
        if y is None:
            message = f"{type(self).__name__} requires y to be passed, but the target y is None."
            raise GenstoryError(message, fix="Call fit(X, y).")
        return np.asarray(column_or_1d(y, warn=True))

    def _fit(self, X: Any, y: Any) -> Self:
        one_of("using", self.using, ANSWERS)
        story = self.story if isinstance(self.story, Story) else Story(self.story)
        if self.constants:
            story, script = copy(story), story._script
            given = {script.spelled(name): value for name, value in self.constants.items()}
            story._script = replace(script, constants={**script.constants, **given})
        data = self._columns(X, reset=True) | {self.target: y}
        if not any(variable.name == self.target for variable in self._bound(story, data).observed):
            fix = "Name the story's outcome in target=."
            raise GenstoryError(f"the story does not draw {self.target}.", fix=fix)
        options: dict[str, Any] = {
            "draws": self.draws,
            "chains": self.chains,
            "sampler": self.sampler,
        }
        self.fit_: Fit = story.fit(data, self.random_state, progress=False, **options)
        return self

    def _bound(self, story: Story, data: dict[str, Any]) -> BoundModel:
        """One feature is a number; or, if the story needs one, a vector. `data` is left to suit."""
        try:
            return story._bind(data)
        except StoryError:
            if self._is_scalar:
                self._is_scalar = False
                del data["x"]
                with suppress(StoryError):
                    return story._bind(data)
            raise

    def _summary(self, columns: dict[str, Any]) -> pd.DataFrame:
        return self.fit_.predict(columns, self.using, progress=False).summary().loc[self.target]

    def _new_columns(self, X: Any) -> dict[str, Any]:
        check_is_fitted(self)
        return self._columns(X, reset=False)


_ANY = {"dtype": None, "ensure_all_finite": "allow-nan"}


class StoryRegressor(RegressorMixin, _StoryEstimator):  # type: ignore[misc]
    """Predicts the mean of `target`. After `fit`, `fit_` is the whole `Fit`.

    >>> line = StoryRegressor("y ~ Normal(a + b*x, 1)", using="mle")
    >>> line.fit([[0], [1], [2]], [1, 3, 5]).predict([[3]]).round(3).tolist()
    [7.0]
    """

    def fit(self, X: Any, y: Any) -> Self:
        return self._fit(X, self._outcomes(y))

    def predict(self, X: Any) -> Array:
        """A row that lacks a feature which the story needs, and does not draw, gets NaN."""
        columns = self._new_columns(X)
        try:
            return np.asarray(self._summary(columns)["mean"], dtype=float)
        except DataError:
            table, used = as_table(columns), self.fit_._fitted.model.headers.values()
            holes = [table[header].missing for names in used for header in names if header in table]
            lacks = np.column_stack(holes).any(axis=1) if holes else np.array(False)
            if lacks.all() or not lacks.any():
                raise
        complete = {name: np.asarray(values)[~lacks] for name, values in columns.items()}
        means = np.full(len(lacks), np.nan)
        means[~lacks] = self._summary(complete)["mean"]
        count = counted(int(lacks.sum()), "row")
        warnings.warn(f"The prediction is NaN for {count} with a missing feature.", stacklevel=2)
        return means


class StoryClassifier(ClassifierMixin, _StoryEstimator):  # type: ignore[misc]
    """Predicts the class `target`, by Bayes' rule if the story draws the features from it.

    >>> bayes = StoryClassifier("y ~ Categorical(pi); x ~ Normal(mu[y], 1)", using="mle")
    >>> bayes.fit([[0], [1], [5], [6]], list("aabb")).predict([[1], [4]]).tolist()
    ['a', 'b']
    """

    def fit(self, X: Any, y: Any) -> Self:
        outcomes = self._outcomes(y)
        if outcomes.dtype.kind == "f":
            check_classification_targets(outcomes)
        self.classes_, firsts = np.unique(outcomes, return_index=True)
        if getattr(y, "ndim", 0) != 1 or isinstance(getattr(y, "dtype", None), np.dtype):
            y = outcomes  # any other type may hold the order of its classes
        if all(isinstance(label, str) and label.isdecimal() for label in self.classes_):
            y = outcomes.astype(int)  # as they would be read from a file
        # The story may spell a label otherwise: without stray spaces, or 1 for 1.0.
        labels, codes = as_table({self.target: y})[self.target].factorised
        self._labels = [labels[code] for code in codes[firsts]]
        if len(set(self._labels)) < len(self._labels):
            fix = "Give each class one spelling."
            raise GenstoryError(f"two classes of {self.target} are read as one label.", fix=fix)
        return self._fit(X, getattr(y, "array", y))  # rows pair by position, whatever the index

    def predict_proba(self, X: Any) -> Array:
        table = self._summary(self._new_columns(X))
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
