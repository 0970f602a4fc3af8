"""An MLE or a MAP, and everything that can be asked of it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from genstory.errors import GenstoryError
from genstory.progress import searching
from genstory.results import Number, PointEstimate
from genstory.workflow.methods import Quantities

if TYPE_CHECKING:
    import pandas as pd

    from genstory.fitted import BoundStory
    from genstory.inference.adjusted.method import Search
    from genstory.workflow.predict.prediction import Prediction
    from genstory.workflow.quantities.answer import PointAnswer
    from genstory.workflow.quantities.hypotheses import Test


@dataclass(frozen=True, eq=False, repr=False)
class Estimate(PointEstimate, Quantities):
    """An MLE or a MAP: a mapping from each name to a float or a labelled array.

    >>> import genstory as gs
    >>> mle = gs.Story("x ~ Bernoulli(θ)").mle({"x": list("HHTHT")})
    >>> round(mle["theta"], 6), round(mle.se["θ"], 3), mle.status["θ"]
    (0.6, 0.219, 'ok')
    """

    _source: "tuple[BoundStory, Search] | None" = field(default=None, kw_only=True)

    @classmethod
    def _from(cls, record: PointEstimate, story: "BoundStory", search: "Search") -> Self:
        return cls(**vars(record), _source=(story, search))

    def __reduce__(self) -> tuple[Any, ...]:
        return PointEstimate.__reduce__(replace(self))  # without what is cached

    @cached_property
    def _point_answer(self) -> "PointAnswer":
        from genstory.workflow.quantities.answer import PointAnswer

        if self._source is None:
            raise _without_model()
        return PointAnswer(*self._source)

    def _answer(self, using: str | None = None) -> "PointAnswer":
        if using not in (None, self.kind):
            message = f"this is the {self.kind.upper()} alone, so using cannot be {using!r}."
            raise GenstoryError(message, fix="Leave using out, or ask story.fit(data).")
        return self._point_answer

    def summary(self, interval: str = "wald", prob: float = 0.95) -> "pd.DataFrame":
        """The table of coefficients, with a z or t test of 0. `interval` may be "profile".

        >>> import genstory as gs
        >>> mle = gs.Story("y ~ Normal(mu, 1)").mle({"y": [0, 1, 1, 2]})
        >>> mle.summary()[["estimate", "se", "statistic", "p"]].round(3).values.tolist()
        [[1.0, 0.5, 2.0, 0.046]]
        """
        from genstory.workflow.quantities.coefficients import coefficients

        with searching("the intervals"):
            return coefficients(self._answer().story.model, self, interval, prob)

    def test(self, null: str, method: str | None = None) -> "Test":
        """Test equations such as "b = 0; c = 0". `method` is "lr" or "wald".

        The default is the likelihood ratio; for a MAP or with sandwich errors, Wald's.

        >>> import genstory as gs
        >>> round(gs.Story("y ~ Normal(mu, 1)").mle({"y": [0, 1, 1, 2]}).test("mu = 0").p, 3)
        0.046
        """
        from genstory.workflow.quantities.hypotheses import test

        with searching("the maximum under the null"):
            return test(self._answer(), null, method)

    def predict(self, new: object, **options: Any) -> "Prediction":
        """What new rows lack, with an interval for each mean by the delta method.

        The options are `draws`, `seed` and `progress`.

        >>> import genstory as gs
        >>> table = gs.Story("y ~ Poisson(rate)").mle({"y": [1, 3]}).predict(1).summary()
        >>> table[["mean", "mean_low", "mean_high"]].round(2).values.tolist()
        [[2.0, 0.75, 5.33]]
        """
        from genstory.workflow.predict.delta import predict_at

        return predict_at(self._answer(), self, new, **options)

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
            raise _without_model()
        from genstory.workflow.quantities.coefficients import refuse_adjusted_profile

        refuse_adjusted_profile(self)
        with searching(f"the interval of {name}"):
            return self._profile(name, prob)

    def __repr__(self) -> str:
        from genstory.report.tables.text import estimate_text

        return estimate_text(self)

    def _repr_html_(self) -> str:
        from genstory.report.page import estimate_html

        return estimate_html(self)


def _without_model() -> GenstoryError:
    return GenstoryError("this estimate no longer has its model.", fix="Fit the story again.")
