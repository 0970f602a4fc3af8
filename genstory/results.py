"""The immutable result records."""

import pickle
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from math import log, nan
from typing import TYPE_CHECKING, Any, Literal

from genstory.errors import GenstoryError, Notice, encodable
from genstory.names import Deferred, Named, resolved

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

type Number = float | xr.DataArray
type Place = Literal["map", "start", "draw"]
type Profile = Callable[[str, float], tuple[Number, Number]]  # a name and a level to an interval

STATUSES = ("ok", "boundary", "local", "not_unique", "diverges", "undefined", "failed")
HAS_A_VALUE = STATUSES[:3]
SEVERAL_MODES = "several_modes"  # a kind of notice
OUT_OF_TIME = "out_of_time"  # a kind of notice
NO_MEAN, NO_SD = "no_mean", "no_sd"  # kinds of notice, whose names are those of elements
FOR_PYMC = "for_pymc"  # the attribute that marks draws of a variable that only `Fit.model` has


class Portable:
    """Pickles although it holds closures, such as a story's own functions."""

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle

        return _unpacked, (type(self), cloudpickle.dumps(vars(self)))


def _unpacked(kind: type[Any], attributes: bytes) -> Any:
    record = object.__new__(kind)
    vars(record).update(pickle.loads(attributes))
    if "covariance" in vars(record):  # of an earlier release
        vars(record)["_covariance"] = vars(record).pop("covariance")
    return record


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
        return encodable(f"{'✓' if self.passed else '✗'} {self.message}")


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The joint log density of some lines, as a search or a sampler had it at one point."""

    place: Place
    values: Mapping[str, Any]  # each unknown's array, by the name of its symbol
    lines: frozenset[str]  # by the names of their symbols
    log_density: float


@dataclass(frozen=True)
class Oversized:
    """In place of what there was no room for."""

    message: str


@dataclass(frozen=True, eq=False, repr=False)
class PointEstimate(Portable, Mapping[str, Number]):
    """An MLE or a MAP, as the later stages take it. Users get it as an `Estimate`."""

    kind: Literal["mle", "map"]
    point: Named[Number]
    se: Named[Number]
    element_status: "Named[str | xr.DataArray]"
    log_likelihood: float
    parameter_count: int  # of free numbers in the likelihood
    observation_count: float
    _covariance: "pd.DataFrame | Deferred[pd.DataFrame] | Oversized"
    latents: Named[Number] = field(default_factory=Named)  # their conditional modes
    methods: tuple[str, ...] = ()  # how latents were removed, and which search found a MAP
    notices: tuple[Notice, ...] = ()
    _profile: Profile | None = None
    _evaluations: tuple[Evaluation, ...] = ()  # of a fit's MAP, for the check against PyMC
    reml: bool = False
    errors: str = "model"  # or the sandwich's "robust" or "cluster"
    cluster: str | None = None
    df: Named[Number] = field(default_factory=Named)  # Satterthwaite's, under REML

    def __getitem__(self, name: str) -> Number:
        return self.latents[name] if name in self.latents else self.point[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.point)

    def __len__(self) -> int:
        return len(self.point)

    @property
    def covariance(self) -> "pd.DataFrame":
        """Between the parameters' elements, on the story's scale."""
        if isinstance(self._covariance, Oversized):
            raise GenstoryError(self._covariance.message, fix="Use .se, or fewer parameters.")
        return resolved(self._covariance)

    @property
    def status(self) -> Named[str]:
        """For each name, the worst status among its elements."""
        return Named((name, _worst(statuses)) for name, statuses in self.element_status.items())

    @property
    def _is_unfinished(self) -> bool:
        return any(notice.kind == OUT_OF_TIME for notice in self.notices)

    @property
    def aic(self) -> float:
        return 2 * self.parameter_count - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        rows = log(self.observation_count) if self.observation_count > 0 else nan
        return rows * self.parameter_count - 2 * self.log_likelihood


def _worst(statuses: "str | xr.DataArray") -> str:
    if isinstance(statuses, str):
        return statuses
    return max(map(str, statuses.values.flat), key=STATUSES.index)
