import numpy as np
import pytest
from scipy import special

from genstory.algebra import operations as op
from genstory.algebra.axes import ROW, Axis
from genstory.algebra.expression import ZERO, constant, symbol
from genstory.plan.density.matching import MatchTarget, match_targets

ROWS = (Axis(ROW, "row", 5),)
X, EXPOSURE = np.array([0.0, 1, 2, 3, 4]), np.array([1.0, 3, 2, 5, 4])
Y = np.array([0.2, 0.3, 0.55, 0.6, 0.9])
A, B = symbol("a", ()), symbol("b", ())
LINE = A + B * constant(X, ROWS)
ZEROS = {B: ZERO, A: ZERO}


def numbers(match):
    return [float(value.detail) for value in match.values.values()]


@pytest.mark.parametrize(
    ("expression", "linked"),
    [
        (LINE, Y),
        (op.sigmoid(LINE), special.logit(Y)),
        (constant(EXPOSURE, ROWS) * op.exp(LINE), np.log(Y / EXPOSURE)),
        (2 / op.sqrt(LINE), 4 / Y**2),
    ],
)
def test_a_target_is_matched_by_least_squares_on_the_scale_of_its_link(expression, linked):
    match = match_targets([MatchTarget(expression, constant(Y, ROWS))], ZEROS)
    line = np.polyfit(X, linked, 1)
    assert numbers(match) == pytest.approx(line)
    assert match.residuals == pytest.approx(linked - np.polyval(line, X))


def test_targets_that_share_a_symbol_are_solved_together_over_their_finite_rows():
    early, late = (constant(np.where(rows, Y, np.nan), ROWS) for rows in (X < 2, X >= 2))
    match = match_targets([MatchTarget(LINE, early), MatchTarget(op.exp(LINE), late)], ZEROS)
    assert numbers(match) == pytest.approx(np.polyfit(X, np.where(X < 2, Y, np.log(Y)), 1))


def test_a_symbol_that_only_a_nonlinear_target_holds_keeps_its_default():
    curve = MatchTarget(op.exp(constant(X, ROWS) ** B), constant(Y, ROWS))
    match = match_targets([curve, MatchTarget(A, constant(Y, ROWS))], {B: constant(7), A: ZERO})
    assert numbers(match) == pytest.approx([7, Y.mean()])
    assert match.nonlinear[curve].wanted.detail == pytest.approx(np.log(Y))
