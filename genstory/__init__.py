"""Write a generative story; get its MLE, MAP and posterior, checked against the closed form."""

from importlib import import_module
from typing import TYPE_CHECKING

from genstory.errors import DataError, GenstoryError, Notice, StoryError
from genstory.story import Story, load

if TYPE_CHECKING:
    from genstory.data.read import read_table
    from genstory.estimate import Estimate
    from genstory.exact.result import Exact
    from genstory.fit import Fit
    from genstory.gallery import example
    from genstory.library.custom import define_family
    from genstory.prior import Prior
    from genstory.report.working.working import Working
    from genstory.results import Check
    from genstory.studies import calibrate, compare, export, likelihood_ratio, study
    from genstory.workflow.predict.prediction import Prediction
    from genstory.workflow.quantities.hypotheses import Test

# Imported on first use, so that `import genstory` stays instant.
_HOMES = {
    "Check": "results",
    "Estimate": "estimate",
    "Exact": "exact.result",
    "Fit": "fit",
    "Prediction": "workflow.predict.prediction",
    "Test": "workflow.quantities.hypotheses",
    "Prior": "prior",
    "Working": "report.working.working",
    "calibrate": "studies",
    "compare": "studies",
    "define_family": "library.custom",
    "example": "gallery",
    "export": "studies",
    "likelihood_ratio": "studies",
    "read_table": "data.read",
    "study": "studies",
}

__all__ = [
    "Check",
    "DataError",
    "Estimate",
    "Exact",
    "Fit",
    "GenstoryError",
    "Notice",
    "Prediction",
    "Prior",
    "Story",
    "StoryError",
    "Test",
    "Working",
    "calibrate",
    "compare",
    "define_family",
    "example",
    "export",
    "likelihood_ratio",
    "load",
    "read_table",
    "study",
]


def __getattr__(name: str) -> object:
    if name in _HOMES:
        return getattr(import_module(f"genstory.{_HOMES[name]}"), name)
    if name == "theory":
        return import_module("genstory.theory")
    raise AttributeError(f"module 'genstory' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "theory"]


def load_ipython_extension(shell: object) -> None:
    """`%load_ext genstory` adds the `%%story` cell."""
    from genstory.cli.notebook import register

    register(shell)
