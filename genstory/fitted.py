"""Everything that one fit found, as the later stages take it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from genstory.binder.resolve.script import Script
from genstory.data.columns.table import Table
from genstory.errors import GenstoryError, Notice
from genstory.model.bound import BoundModel
from genstory.model.partitions import IN_MEMORY
from genstory.results import Check, PointEstimate

if TYPE_CHECKING:
    import xarray as xr

    from genstory.exact.result import Exact
    from genstory.inference.posterior.run import Settings


@dataclass(frozen=True, eq=False)
class BoundStory:
    """A story with its data: enough to bind it again, with more rows or more lines."""

    script: Script
    table: Table
    model: BoundModel


@dataclass(frozen=True, eq=False)
class Fitted(BoundStory):
    settings: "Settings"
    penalty: str | None
    mle: PointEstimate
    map: PointEstimate
    idata: "xr.DataTree"  # its posterior lacks the names whose posterior is improper
    exact: "Exact"
    checks: tuple[Check, ...]
    notices: tuple[Notice, ...]
    methods: tuple[str, ...]
    versions: tuple[tuple[str, str], ...]  # of the libraries that made it


def refuse_partitioned(story: BoundStory, what: str) -> None:
    """For what sufficient statistics can give, and a sample of the rows cannot."""
    if story.table.is_partitioned:
        message = f"{what} needs the rows, and this fit kept only {story.table.kept}."
        raise GenstoryError(message, fix=IN_MEMORY)
