"""What a story says before any data."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from genstory.errors import Notice
from genstory.names import Named
from genstory.workflow.predict.prior import PriorDraws

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

    from genstory.probability.table import Table


class Prior:
    """The prior and what it predicts. Made by `Story.prior`, and by `Story.fit` with no data.

    >>> from genstory import Story
    >>> prior = Story("p ~ Beta(2, 6); x ~ Bernoulli(p)").fit(seed=1)
    >>> float(prior.summary().loc["p", "mean"])
    0.25
    """

    def __init__(self, drawn: PriorDraws) -> None:
        self._drawn = drawn

    @property
    def table(self) -> "Table | None":
        """The exact joint distribution, if every draw is discrete and finite.

        >>> from genstory import Story
        >>> story = Story("rain ~ Bernoulli(0.2); wet ~ Bernoulli(0.1 + 0.8*rain)")
        >>> story.fit().table.marginal("wet").values.round(2).tolist()
        [0.74, 0.26]
        """
        return self._drawn.table

    @cached_property
    def draws(self) -> "Named[xr.DataArray]":
        """Independent joint draws of each name."""
        from genstory.report.prior import labelled_draws

        return labelled_draws(self._drawn)

    @property
    def notices(self) -> tuple[Notice, ...]:
        return self._drawn.notices

    @property
    def seed(self) -> int:
        return self._drawn.seed

    def summary(self, prob: float = 0.95) -> "pd.DataFrame":
        """One row for each element, or for each label with its probability as the mean.

        >>> prior.summary().loc["x", "mean"]  # doctest: +SKIP
        """
        from genstory.report.prior import summary

        return summary(self._drawn, prob)

    def export(self, form: Literal["csv", "markdown", "latex", "json"]) -> str:
        """The summary as text, in which every label stays text.

        >>> print(prior.export("markdown"))  # doctest: +SKIP
        """
        from genstory.report.prior import export

        return export(self._drawn, form)

    def plot(self) -> Any:
        """A panel for each element.

        >>> prior.plot().savefig("prior.png")  # doctest: +SKIP
        """
        from genstory.report.prior import plot

        return plot(self._drawn)

    def __repr__(self) -> str:
        from genstory.report.prior import prior_text

        return prior_text(self._drawn)

    def _repr_html_(self) -> str:
        from genstory.report.prior import prior_html

        return prior_html(self._drawn)
