"""Which unknowns may have several modes, with all the others held still."""

from genstory.algebra.expression import Expression, dependents
from genstory.algebra.operation import Op
from genstory.algebra.ranges import value_range
from genstory.library.families.continuous import CAUCHY, HALF_CAUCHY, HALF_STUDENT_T, STUDENT_T
from genstory.library.families.multivariate import MIXTURE, MV_STUDENT_T
from genstory.model.bound import BoundModel, Unknown
from genstory.model.supports import all_distributions

HEAVY_TAILED = frozenset({STUDENT_T, MV_STUDENT_T, HALF_STUDENT_T, CAUCHY, HALF_CAUCHY, MIXTURE})
_EVEN = frozenset({Op.SQUARE, Op.POWER, Op.ABS, Op.HYPOT})  # monotone on positive numbers
_TURNING = frozenset({Op.SIN, Op.COS, Op.TAN, Op.MINIMUM, Op.MAXIMUM, Op.EXTERNAL})
_PRODUCTS = frozenset({Op.MULTIPLY, Op.DIVIDE, Op.CONTRACT})


def may_have_modes(model: BoundModel, unknown: Unknown) -> bool:
    """Whether it meets a heavy tail, or a function that takes some value twice."""
    for variable in model.variables:
        moving = dependents([variable.value, *variable.inputs()], [unknown.symbol])
        families = {x.family for x in all_distributions(variable.distribution)}
        if moving and (families & HEAVY_TAILED or any(_folds(model, x, moving) for x in moving)):
            return True
    return False


def _folds(model: BoundModel, x: Expression, moving: set[Expression]) -> bool:
    if x.operation in _EVEN:
        return x.arguments[0] in moving and value_range(x.arguments[0], model.ranges)[0] < 0
    return x.operation in _TURNING or (x.operation in _PRODUCTS and moving >= {*x.arguments})
