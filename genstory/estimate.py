"""An MLE or a MAP, and everything that can be asked of it."""

from dataclasses import dataclass
from typing import Self

from genstory.errors import GenstoryError
from genstory.results import Number, PointEstimate


@dataclass(frozen=True, eq=False, repr=False)
class Estimate(PointEstimate):
    """An MLE or a MAP: a mapping from each name to a float or a labelled array.

    >>> import genstory as gs
    >>> mle = gs.Story("x ~ Bernoulli(θ)").mle({"x": list("HHTHT")})
    >>> round(mle["theta"], 6), round(mle.se["θ"], 3), mle.status["θ"]
    (0.6, 0.219, 'ok')
    """

    @classmethod
    def _from(cls, record: PointEstimate) -> Self:
        return cls(**vars(record))

    def interval(self, name: str, prob: float = 0.95) -> tuple[Number, Number]:
        """The profile interval, as (low, high): of the likelihood, or for a MAP of the posterior.

        >>> import genstory as gs
        >>> mle = gs.Story("y ~ Poisson(rate)").mle({"y": [1, 2]})
        >>> [round(end, 3) for end in mle.interval("rate")]
        [0.373, 3.89]
        """
        if not 0 < prob < 1:
            raise GenstoryError(f"prob is {prob}, which is not between 0 and 1.", fix="Try 0.95.")
        if name in self.latents:
            raise GenstoryError(
                f"{name} is latent, so it has no profile interval.",
                fix="Use the posterior's interval, in fit.summary().",
            )
        self.point[name]  # raises, with the nearest name
        if self._profile is None:
            raise GenstoryError(
                "this estimate no longer has its model.", fix="Fit the story again."
            )
        return self._profile(name, prob)

    def __repr__(self) -> str:
        from genstory.report.tables.text import estimate_text

        return estimate_text(self)

    def _repr_html_(self) -> str:
        from genstory.report.page import estimate_html

        return estimate_html(self)
