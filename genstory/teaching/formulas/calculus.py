"""Logs of products, sums over the data, and derivatives with respect to an array's element."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable

import sympy as sp

from genstory.algebra.axes import ROW
from genstory.teaching.formulas import nodes
from genstory.teaching.formulas.nodes import (
    Element,
    Formula,
    Index,
    Indicator,
    Letter,
    Total,
    free_indexes,
)

_MOST_TIDIED = 60  # operations; factorising a longer formula can take seconds


def base_of(x: Formula) -> Letter:
    base: Letter = x.args[0] if isinstance(x, Element) else x
    return base


def terms_of(x: Formula) -> tuple[Formula, ...]:
    return tuple(sp.Add.make_args(x))


def in_order(indexes: Iterable[Index]) -> list[Index]:
    """Rows first, as the innermost sum."""
    return sorted(indexes, key=lambda index: (index.axis.kind != ROW, index.dummy_index))


def total(body: Formula, indexes: Iterable[Index], apart: bool = True) -> Formula:
    """The sum, with whatever does not vary taken outside; term by term if `apart`."""
    for index in in_order(indexes):
        parts = terms_of(body) if apart else (body,)
        body = sp.Add(*(_total_of_product(part, index, apart) for part in parts))
    return body


def _total_of_product(term: Formula, index: Index, apart: bool) -> Formula:
    scalar, matrices = nodes.split(_within_group(term, index))
    varying, fixed = sp.sift(sp.Mul.make_args(scalar), lambda f: index in free_indexes(f), True)
    places = [place for place, m in enumerate(matrices) if index in free_indexes(m)]
    first, last = (places[0], places[-1] + 1) if places else (0, 0)
    inside = sp.Mul(*varying, *matrices[first:last])
    summed = total(inside, [index]) if apart and inside.is_Add else _closed(inside, index)
    return sp.Mul(*fixed, *matrices[:first], summed, *matrices[last:])


def _within_group(term: Formula, index: Index) -> Formula:
    """Beside [gᵢ = k], σ[gᵢ] is σₖ, which can then leave the sum over i."""
    factors = sp.Mul.make_args(term)
    groups = [f for f in factors if isinstance(f, Indicator) and f.args[0] is nodes.EQUAL]
    labels = {f.args[1]: f.args[2] for f in groups if isinstance(f.args[2], Index)}
    if not labels:
        return term
    changed = {f: f.xreplace(labels) for f in factors if f not in groups}
    return sp.Mul(*(f if changed.get(f, f).has(index) else changed.get(f, f) for f in factors))


def _closed(body: Formula, index: Index) -> Formula:
    """Σᵢ 1 is n, and Σₖ Σᵢ [gᵢ = k] xᵢ is Σᵢ xᵢ."""
    if body == 1:
        return index.count
    if isinstance(body, Total):
        factors = sp.Mul.make_args(body.args[0])
        (label, *others), rest = sp.sift(factors, lambda f: index in free_indexes(f), True)
        is_group = isinstance(label, Indicator) and label.args[::2] == (nodes.EQUAL, index)
        if is_group and not others and not label.args[1].has(index):
            return total(sp.Mul(*rest), body.args[1:])
    return Total(body, index)


def masked(x: Formula, change: Callable[[Formula], Formula]) -> Formula:
    """The change, made as if all but the arithmetic were plain letters."""
    masks: dict[Formula, Formula] = defaultdict(sp.Dummy)

    def hidden(part: Formula) -> Formula:
        if part.is_Add or part.is_Mul or (part.is_Pow and part.exp.is_Integer):
            return part.func(*map(hidden, part.args))
        return part if part.is_Rational else masks[part]

    return change(hidden(x)).xreplace({mask: part for part, mask in masks.items()})


def tidy(x: Formula) -> Formula:
    """The shortest of a few equal forms."""
    if not x.is_commutative or x.count_ops() > _MOST_TIDIED:
        return x

    def shortest(plain: Formula) -> Formula:
        factored = sp.factor(plain)
        return min((plain, factored, sp.expand(factored)), key=sp.count_ops)

    return _unsigned(masked(x, shortest))


def _unsigned(x: Formula) -> Formula:
    """−(b − a) c as (a − b) c, and a/(p − 1) as −a/(1 − p)."""
    sign, factors = 1, []
    for factor in sp.Mul.make_args(x):
        base, power = factor.as_base_exp()
        if base.is_Add and power.is_Integer and base.as_coeff_Add()[0] < 0 and power < 0:
            sign, base = sign * (-1) ** power, -base
        factors.append(base**power)
    x = sp.Mul(sign, *factors)
    sums = [factor for factor in sp.Mul.make_args(x) if factor.is_Add]
    mixed = [s for s in sums if any(term.could_extract_minus_sign() for term in s.args)]
    if mixed and x.as_coeff_Mul()[0] < 0:
        return sp.Mul(*(f for f in sp.Mul.make_args(-x) if f != mixed[0]), -mixed[0])
    return x


def log_of(x: Formula) -> Formula:
    """The log of something positive, as a sum. Factors of unknown sign stay together."""
    if isinstance(x, sp.exp):
        return x.args[0]
    if isinstance(x, nodes.Product):
        return total(log_of(x.args[0]), x.args[1:])
    if x.is_Pow and (x.base.is_nonnegative or not x.exp.is_even):
        return sp.Add(*(x.exp * term for term in terms_of(log_of(x.base))))
    if x.is_Mul:
        unsure = [f for f in x.args if not _is_positive(f)]
        if len(unsure) <= 1:
            return sp.Add(*map(log_of, x.args))
        apart = (log_of(f) for f in x.args if f not in unsure)
        return sp.Add(*apart) + sp.log(sp.Mul(*unsure), evaluate=False)
    return sp.S.Zero if x == 1 else sp.log(x, evaluate=False)


def _is_positive(factor: Formula) -> bool:
    """A density has no power of a negative number, unless the power is whole."""
    is_root = factor.is_Pow and not factor.exp.is_Integer
    return bool(factor.is_nonnegative or is_root or isinstance(factor, nodes.Product | sp.exp))


def gathered(x: Formula, unknowns: Collection[Letter]) -> Formula:
    """A sum, with the terms that are alike in the unknowns as one."""
    weights: dict[Formula, Formula] = defaultdict(lambda: sp.S.Zero)
    for term in terms_of(x):
        weight, varying = term.as_independent(*unknowns, as_Add=False)
        weights[varying if varying != 1 else term] += weight if varying != 1 else 1
    return sp.Add(*(_simplest(weight) * varying for varying, weight in weights.items()))


def _simplest(weight: Formula) -> Formula:
    """x (1 − c) + x c is x. Sums over the data are left as they are."""
    cancelled = weight if weight.has(nodes.Reduction) else tidy(weight)
    return weight if cancelled.has(sp.Add) else cancelled


def exponential(x: Formula) -> Formula:
    """exp of a sum, with each multiple of a log as a power."""
    powers, rest = [], []
    for term in terms_of(x):
        logs = [factor for factor in sp.Mul.make_args(term) if isinstance(factor, sp.log)]
        if len(logs) == 1:
            powers.append(sp.Pow(logs[0].args[0], term / logs[0], evaluate=term == logs[0]))
        else:
            rest.append(term)
    return sp.Mul(*powers, sp.exp(sp.Add(*rest), evaluate=False) if sp.Add(*rest) != 0 else 1)


def occurrences(x: Formula, base: Letter) -> list[Formula]:
    """The ways in which a letter is written in a formula."""
    if not base.axes:
        return [base] if x.has(base) else []
    return sorted((e for e in x.atoms(Element) if e.args[0] is base), key=sp.default_sort_key)


def picked(written: Formula, generic: Formula) -> tuple[Formula, set[Index]]:
    """Where θ[gᵢ] is θₖ, which is [gᵢ = k]; and the indexes, such as k, that it does not use."""
    pairs = [(a, b) for a, b in zip(written.args[1:], generic.args[1:], strict=True) if a != b]
    return sp.Mul(*(Indicator(nodes.EQUAL, *pair) for pair in pairs)), {b for _, b in pairs}


def derivative(x: Formula, generic: Formula) -> Formula:
    """∂x/∂θₖ, for a number or an array's element."""
    return _pulled(x, generic, sp.S.One, set())


def _pulled(x: Formula, generic: Formula, weight: Formula, summed: set[Index]) -> Formula:
    """The derivative of Σ weight × x over `summed`, from the outside in."""
    base, x = base_of(generic), _under_one_sum(x, base_of(generic))
    inner = _outermost(x, base)
    masks = {part: sp.Dummy(real=True) for part in inner}
    steps = {step: sp.Dummy(real=True) for step in x.atoms(Indicator)}
    plain = x.xreplace(masks | steps)
    back = {mask: part for part, mask in (masks | steps).items()}
    result = sp.S.Zero
    for part, mask in masks.items():
        slope = tidy(weight * sp.diff(plain, mask).xreplace(back))
        if isinstance(part, Total):
            bound = set(part.args[1:])
            slope = total(slope, summed & bound)
            result += _pulled(part.args[0], generic, slope, summed | bound)
        elif base_of(part) is base:
            where, unused = picked(part, generic)
            is_literal = any(isinstance(subscript, Letter) for subscript in part.args[1:])
            if not unused & summed and not is_literal:
                slope = slope.xreplace({part: generic})
            rest = summed - free_indexes(generic)
            result += total(where * total(slope, summed & unused), rest, apart=False)
        else:
            raise nodes.NotDerivable(
                f"it has no derivative in {base.spelling} that is written here"
            )
    return result


def _under_one_sum(x: Formula, base: Letter) -> Formula:
    """Σ a + c Σ b as Σ (a + c b), so that their derivatives can cancel."""
    bodies: dict[Index, list[Formula]] = defaultdict(list)
    rest = []
    for term in terms_of(x):
        weight, summed = term.as_independent(base, as_Add=False)
        if isinstance(summed, Total) and not weight.has(summed.args[1]):
            bodies[summed.args[1]].append(weight * summed.args[0])
        else:
            rest.append(term)
    if all(len(parts) == 1 for parts in bodies.values()):
        return x
    return sp.Add(*rest, *(Total(sp.Add(*parts), index) for index, parts in bodies.items()))


def _outermost(x: Formula, base: Letter) -> list[Formula]:
    """The letter's elements, and the sums that hold it. A comparison is flat on either side."""
    if not x.has(base) or isinstance(x, Indicator):
        return []
    if isinstance(x, Letter | Element | nodes.Reduction) or not x.is_commutative:
        return [x]
    return list(dict.fromkeys(part for child in x.args for part in _outermost(child, base)))
