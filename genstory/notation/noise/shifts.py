"""The law of a draw that is shifted and scaled."""

from genstory.library.families.continuous import (
    CAUCHY,
    EXPONENTIAL,
    GAMMA,
    LAPLACE,
    LOG_NORMAL,
    LOGISTIC,
    STUDENT_T,
    UNIFORM,
)
from genstory.library.families.family import Family
from genstory.notation.laws.families import arguments_of
from genstory.notation.terms import (
    ONE,
    TWO,
    ZERO,
    call,
    factors_of,
    from_the_top,
    negative,
    over,
    plus,
    stem_of,
    substituted,
    times,
    total,
    value_of,
)
from genstory.syntax import tree
from genstory.syntax.tree import Binary, Call, Node, Vector

_SYMMETRIC = (STUDENT_T, CAUCHY, LAPLACE, LOGISTIC)


def log_of_factor(factor: Node) -> Node:
    match factor:
        case Call("exp", (power,)):
            return power
        case Binary("^", base, power) if value_of(power) is None:
            return times(power, call("log", base))
    return call("log", factor)


def moved(law: Node, shift: Node, scale: Node) -> Call | None:
    """The law of shift + scale·ε."""
    match law:
        case Call() if (shift, scale) == (ZERO, ONE):
            return law
        case Call("Mixture", (weights, Vector(components))):
            shifted = [moved(component, shift, scale) for component in components]
            return (
                call("Mixture", weights, Vector(tuple(filter(None, shifted))))
                if all(shifted)
                else None
            )
    read = arguments_of(law)
    if read is None or not isinstance(law, Call):
        return None
    family, given = read
    location, spread = family.argument_with("location"), family.argument_with("scale")
    if family is UNIFORM and scale == ONE:
        return call("Uniform", plus(shift, given["lower"]), plus(shift, given["upper"]))
    if family in (LOG_NORMAL, GAMMA, EXPONENTIAL):
        return _scaled(family, given, scale) if shift == ZERO else None
    if location is None:
        return None
    centre = plus(shift, times(scale, given[location]))
    if family.is_gaussian or family in _SYMMETRIC:
        scale = negative(scale) if isinstance(scale, tree.Unary) else scale
    if scale == ONE:
        return (
            substituted(law, {})
            if centre == given[location]
            else from_the_top(law, lambda n: centre if n is given[location] else None)
        )
    if "var" in given:
        return call(family.name, centre, var=times(Binary("^", scale, TWO), given["var"]))
    if spread not in given or isinstance(scale, tree.Unary):
        return None
    size = scale if stem_of(scale) or isinstance(scale, Call) else call("abs", scale)
    return call(
        family.name, **{**given, location: centre, spread or "": times(size, given[spread or ""])}
    )


def _scaled(family: Family, given: dict[str, Node], scale: Node) -> Call | None:
    name = family.name
    if family is LOG_NORMAL:
        return call(
            name, **{**given, "mu": plus(total(map(log_of_factor, factors_of(scale))), given["mu"])}
        )
    rate = "beta" if family is GAMMA else "lam"
    return call(name, **{**given, rate: over(given[rate], scale)}) if rate in given else None
