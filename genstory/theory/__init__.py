"""Will it generalise? Bounds, hypothesis classes and probability tables. PyMC is not imported."""

from genstory.probability.table import Table
from genstory.theory.bounds import (
    Between,
    Bound,
    agnostic_bound,
    binomial_bound,
    pac_bayes_bound,
    realizable_bound,
    sample_complexity,
    sauer,
    vc_bound,
)
from genstory.theory.classes import FiniteClass, HypothesisClass
from genstory.theory.geometric import HalfLines, Halfspaces, Intervals, Rectangles
from genstory.theory.plots import plot_growth, plot_labellings
from genstory.theory.trees import DecisionTrees

__all__ = [
    "Between",
    "Bound",
    "DecisionTrees",
    "FiniteClass",
    "HalfLines",
    "Halfspaces",
    "HypothesisClass",
    "Intervals",
    "Rectangles",
    "Table",
    "agnostic_bound",
    "binomial_bound",
    "pac_bayes_bound",
    "plot_growth",
    "plot_labellings",
    "realizable_bound",
    "sample_complexity",
    "sauer",
    "vc_bound",
]
