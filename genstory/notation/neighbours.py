"""The constant that says which areas are neighbours: pairs of labels, or a matrix."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from genstory.algebra.axes import Array
from genstory.data.columns.table import Label, as_label, sorted_labels
from genstory.errors import StoryError, listed
from genstory.library.curves.areas import MOST_AREAS
from genstory.syntax.printing import to_text
from genstory.syntax.tree import Node

_FORMS = "pairs of labels, a dict from each label to its neighbours, or a square matrix"


def plain_neighbours(given: Any) -> Any:
    """Lists, a dict of lists or a data frame, all of which a fit can save."""
    if hasattr(given, "toarray"):
        return given.toarray()
    if isinstance(given, Mapping):
        return {label: plain_neighbours(others) for label, others in given.items()}
    return sorted(given, key=str) if isinstance(given, set | frozenset) else given


def _fault(node: Node, problem: str, fix: str = f"Give {_FORMS}.") -> StoryError:
    return StoryError(f"{to_text(node)} {problem}.", node.span, fix=fix)


def _read(node: Node, constants: Mapping[str, Any]) -> tuple[tuple[Label, ...] | None, Array]:
    """The labels, if the constant has them, and the matrix of weights between them."""
    if to_text(node) not in constants:
        fix = f'Pass constants={{"{to_text(node)}": …}}: {_FORMS}.'
        raise _fault(node, "is not a constant", fix)
    given = constants[to_text(node)]
    if isinstance(given, Mapping):
        pairs = [(a, b) for a, others in given.items() for b in np.ravel(np.array(others, object))]
        return _from_pairs(node, pairs, list(given))
    table = np.array(given, dtype=object)
    if table.ndim != 2 or table.shape[1] not in (2, len(table)):
        raise _fault(node, "is neither pairs nor a square matrix")
    # Two pairs are a 2 × 2 table too, which as a matrix has zeros on its diagonal.
    if table.shape[1] == 2 and not (len(table) == 2 and table[0, 0] == table[1, 1] == 0):
        return _from_pairs(node, table.tolist(), [])
    _refuse_huge(node, len(table))
    try:
        matrix = table.astype(float)
    except (TypeError, ValueError):
        raise _fault(node, "is a matrix that holds more than numbers") from None
    is_sound = np.isfinite(matrix).all() and matrix.min() >= 0 and not np.diag(matrix).any()
    if not (is_sound and np.array_equal(matrix, matrix.T)):
        fix = "Give 1 for neighbours and 0 elsewhere, the diagonal included; do not scale the rows."
        raise _fault(node, "must be symmetric, not negative, and zero on its diagonal", fix)
    index = getattr(given, "columns", None)
    is_labelled = index is not None and type(index).__name__ != "RangeIndex"
    return (tuple(map(as_label, index)) if index is not None and is_labelled else None), matrix


def _refuse_huge(node: Node, count: int) -> None:
    if count > MOST_AREAS:
        fix = "Merge some areas, or use a GP of their centres with terms=."
        raise _fault(node, f"has {count:,} areas, and the limit is {MOST_AREAS:,}", fix)


def _from_pairs(
    node: Node, given: Sequence[Sequence[Any]], more: Sequence[Any]
) -> tuple[tuple[Label, ...], Array]:
    if any(x is None or np.ndim(x) or x != x for pair in given for x in pair):
        raise _fault(node, "has a pair that lacks a label")
    pairs = [(as_label(a), as_label(b)) for a, b in given]
    labels = sorted_labels({*map(as_label, more), *(label for pair in pairs for label in pair)})
    _refuse_huge(node, len(labels))
    places, matrix = {label: k for k, label in enumerate(labels)}, np.zeros((len(labels),) * 2)
    for a, b in pairs:
        if a == b:
            raise _fault(node, f"makes {a!r} its own neighbour", "Remove that pair.")
        matrix[places[a], places[b]] = matrix[places[b], places[a]] = 1
    return labels, matrix


def area_labels(node: Node, constants: Mapping[str, Any]) -> tuple[Label, ...] | None:
    """An area may have neighbours and no rows."""
    return _read(node, constants)[0]


def adjacency(node: Node, constants: Mapping[str, Any], labels: Sequence[Label]) -> Array:
    """Between the labels. A matrix without labels is in their order."""
    named, matrix = _read(node, constants)
    if named is None and len(matrix) != len(labels):
        fix = "List every area in labels=, in the order of the matrix, or give pairs of labels."
        raise _fault(node, f"has {len(matrix)} areas, and the data have {len(labels)}", fix)
    places = {label: k for k, label in enumerate(labels)}
    if strays := [label for label in named or () if label not in places]:
        raise _fault(node, f"has areas that labels= lacks: {listed(strays)}", "List every area.")
    if not matrix.any():
        raise _fault(node, "has no neighbours")
    whole, at = np.zeros((len(labels),) * 2), [places[label] for label in named or labels]
    whole[np.ix_(at, at)] = matrix
    return whole
