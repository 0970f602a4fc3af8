"""The immutable result records."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from math import log, nan
from typing import TYPE_CHECKING, Literal

from genstory.errors import GenstoryError, Notice
from genstory.names import Named

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

type Number = float | xr.DataArray

STATUSES = ("ok", "boundary", "local", "not_unique", "diverges", "undefined", "failed")
HAS_A_VALUE = STATUSES[:3]


@dataclass(frozen=True)
class Check:
    """One thing that was verified, and how it came out.

    >>> str(Check("r_hat", True, "The chains agree."))
    '✓ The chains agree.'
    """

    name: str
    passed: bool
    message: str
    names: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{'✓' if self.passed else '✗'} {self.message}"


@dataclass(frozen=True, eq=False, repr=False)
class Estimate(Mapping[str, Number]):
    """An MLE or a MAP: a mapping from each name to a float or a labelled array.

    >>> import genstory as gs
    >>> mle = gs.Story("x ~ Bernoulli(θ)").mle({"x": list("HHTHT")})
    >>> round(mle["theta"], 6), round(mle.se["θ"], 3), mle.status["θ"]
    (0.6, 0.219, 'ok')
    """

    kind: Literal["mle", "map"]
    point: Named[Number]
    se: Named[Number]
    element_status: "Named[str | xr.DataArray]"
    log_likelihood: float
    parameter_count: int  # of free numbers in the likelihood
    observation_count: float
    covariance: "pd.DataFrame"  # between the parameters' elements, on the story's scale
    latents: Named[Number] = field(default_factory=Named)  # their conditional modes
    methods: tuple[str, ...] = ()  # how latents were summed or integrated out
    notices: tuple[Notice, ...] = ()
    _profile: Callable[[str, float], tuple[Number, Number]] | None = None

    def __getitem__(self, name: str) -> Number:
        return self.latents[name] if name in self.latents else self.point[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.point)

    def __len__(self) -> int:
        return len(self.point)

    @property
    def status(self) -> Named[str]:
        """For each name, the worst status among its elements."""
        return Named(
            (
                name,
                own if isinstance(own, str) else max(map(str, own.values.flat), key=STATUSES.index),
            )
            for name, own in self.element_status.items()
        )

    @property
    def aic(self) -> float:
        return 2 * self.parameter_count - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        rows = log(self.observation_count) if self.observation_count > 0 else nan
        return rows * self.parameter_count - 2 * self.log_likelihood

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
