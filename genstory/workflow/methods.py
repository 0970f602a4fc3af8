"""The calls that an estimate and a fit share. Each stage is imported when first needed."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

    from genstory.workflow.quantities.answer import Answer


class Quantities(ABC):
    """Tables have the columns `estimate`, `se`, `low`, `high` and `status`.

    On a fit, `using` is "posterior", "mle" or "map". `outcome` picks one of several lines.
    """

    @abstractmethod
    def _answer(self, using: str | None) -> "Answer": ...

    def evaluate(
        self, expression: str, data: object = None, *, prob: float = 0.95, using: str | None = None
    ) -> "pd.DataFrame":
        """Any expression of the story's names, on the fitted rows or on those of `data`.

        >>> import genstory as gs
        >>> mle = gs.Story("x ~ Bernoulli(p)").mle({"x": [1, 1, 1, 0]})
        >>> mle.evaluate("p/(1 - p)")[["estimate", "se"]].round(3).values.tolist()
        [[3.0, 3.464]]
        """
        from genstory.workflow.quantities.expressions import evaluate

        return evaluate(self._answer(using), expression, data, prob)

    def effects(
        self,
        column: str,
        by: str | None = None,
        at: Mapping[str, Any] | None = None,
        *,
        outcome: str | None = None,
        prob: float = 0.95,
        using: str | None = None,
    ) -> "pd.DataFrame":
        """The average slope of the outcome's mean in a column; for labels, each against the first.

        >>> import genstory as gs
        >>> mle = gs.Story("y ~ Normal(a + b*x^2, 1)").mle({"x": [1, 2, 3], "y": [1, 4, 9]})
        >>> mle.effects("x")["estimate"].round(3).tolist()
        [4.0]
        """
        from genstory.workflow.quantities.effects import averages, effects

        return effects(averages(self._answer(using), outcome, by, at), column, prob)

    def means(
        self,
        column: str,
        at: Mapping[str, Any] | None = None,
        *,
        by: str | None = None,
        values: Sequence[Any] | None = None,
        outcome: str | None = None,
        prob: float = 0.95,
        using: str | None = None,
    ) -> "pd.DataFrame":
        """The outcome's mean over the rows, with the column set to each of its labels or `values`.

        >>> import genstory as gs
        >>> mle = gs.Story("y ~ Poisson(exp(a[g]))").mle({"g": list("aab"), "y": [1, 3, 5]})
        >>> mle.means("g")["estimate"].round(3).to_dict()
        {'a': 2.0, 'b': 5.0}
        """
        from genstory.workflow.quantities.effects import averages, means

        return means(averages(self._answer(using), outcome, by, at), column, values, prob)

    def fitted(self, *, outcome: str | None = None, using: str | None = None) -> "pd.Series":
        """The outcome's mean in each row. A vector or a label gives a frame, by element or class.

        >>> import genstory as gs
        >>> gs.Story("y ~ Poisson(rate)").mle({"y": [1, 3]}).fitted().round(3).tolist()
        [2.0, 2.0]
        """
        from genstory.workflow.quantities.residuals import fitted

        return fitted(self._answer(using), outcome)

    def residuals(
        self,
        kind: str = "response",
        *,
        outcome: str | None = None,
        seed: int = 0,
        using: str | None = None,
    ) -> "pd.Series":
        """`kind` is "response", "pearson", "deviance" or "quantile", which `seed` randomises.

        >>> import genstory as gs
        >>> gs.Story("y ~ Poisson(rate)").mle({"y": [2, 6]}).residuals("pearson").round(3).tolist()
        [-1.0, 1.0]
        """
        from genstory.workflow.quantities.residuals import residuals

        return residuals(self._answer(using), kind, outcome, seed)

    def survival(
        self,
        new: object,
        times: Sequence[float],
        *,
        outcome: str | None = None,
        prob: float = 0.95,
        using: str | None = None,
    ) -> "pd.DataFrame":
        """P(outcome > time), by row and time. `new` is a table, or a number of rows.

        >>> import genstory as gs
        >>> mle = gs.Story("time ~ Exponential(rate)").mle({"time": [1, 2, 3]})
        >>> mle.survival(1, [2])["estimate"].round(3).tolist()
        [0.368]
        """
        from genstory.workflow.quantities.survival import survival

        return survival(self._answer(using), new, times, outcome, prob)
