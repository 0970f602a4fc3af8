"""The closed forms of a bound model."""

from collections.abc import Callable
from typing import Any

from genstory.binder.resolve.script import Script
from genstory.data.columns.table import Table
from genstory.exact.conjugate.findings import findings
from genstory.exact.result import Exact
from genstory.model.bound import BoundModel


def solve(
    script: Script, model: BoundModel, make_story: Callable[..., Any], table: Table | None = None
) -> Exact:
    """`make_story` is the Story class, and `table` the data, which `Exact.update` adds to."""
    return Exact(script, model, make_story, table, tuple(findings(model)))
