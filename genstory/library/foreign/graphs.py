"""One of PyMC's distributions, called with certain keywords, as graphs and as formulas."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.utils import local_check_parameter_to_ninf_switch
from pytensor.graph.replace import graph_replace
from pytensor.graph.rewriting.basic import in2out
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import ancestors
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.elemwise import CAReduce

from genstory.algebra import operations as op
from genstory.algebra.axes import BATCH, Array, Axis
from genstory.algebra.expression import Expression, constant, postorder, symbol, symbols_in
from genstory.algebra.intervals import Range
from genstory.algebra.operation import TRUTHS, Op
from genstory.algebra.ranges import value_range
from genstory.library.families.family import pair_of
from genstory.library.foreign.conversion import MOST_ELEMENTS, Unconvertible, boxed, converted
from genstory.library.foreign.external import External
from genstory.library.foreign.interpreter import Tensor

PROBE_SIZE = 2  # of a vector, wherever only its being one matters
_PROBES = 2000
_MOST_SEARCHED = 4  # arguments, among which vectors and matrices are looked for


@dataclass(frozen=True)
class Signature:
    """A class, and the rank of each argument that it is given."""

    distribution: Any
    names: tuple[str, ...]
    ranks: tuple[int, ...]
    whole: frozenset[str] = frozenset()
    ranges: tuple[Range, ...] = ()  # of the arguments, within which the formulas hold

    def built(self, size: int, batch: tuple[None, ...] = ()) -> tuple[Tensor, list[Tensor]]:
        """The random variable, and its arguments."""
        inputs = [
            pt.tensor(dtype="int64" if name in self.whole else "float64", shape=shape)
            for name, rank in zip(self.names, self.ranks, strict=True)
            for shape in [(*batch, *(size,) * rank)]
        ]
        with warnings.catch_warnings(action="ignore"):
            return self.distribution.dist(**dict(zip(self.names, inputs, strict=True))), inputs


def signature_of(distribution: Any, names: tuple[str, ...]) -> Signature:
    """PyMC declares no ranks: each is the highest that still makes a single value."""
    errors: list[Exception] = []

    def is_single(signature: Signature) -> bool:
        try:
            rv = signature.built(PROBE_SIZE)[0]
            log_density(rv, rv.type())
        except Exception as error:  # PyMC's and PyTensor's refusals are of many types
            errors.append(error)
            return False
        return bool(rv.ndim == getattr(rv.owner.op, "ndim_supp", 0))

    def candidates() -> Iterator[Signature]:
        choices = (0, 1, 2) if len(names) <= _MOST_SEARCHED else (0,)
        for ranks in sorted(product(choices, repeat=len(names)), key=sum):
            yield Signature(distribution, names, ranks)

    best = next(filter(is_single, candidates()), None)
    if best is None:
        reasons = Counter(map(str, errors))
        raise TypeError(max(reasons, key=reasons.__getitem__, default="they make no single value"))
    for place, rank in product(range(len(names)), (1, 2)):
        ranks = (*best.ranks[:place], rank, *best.ranks[place + 1 :])
        if rank > best.ranks[place] and is_single(higher := replace(best, ranks=ranks)):
            best = higher
    # By PyMC's custom n is a count's number of trials, unless it is a negative binomial's shape.
    has_trials = (
        "int" in best.built(PROBE_SIZE)[0].dtype and "Negative" not in distribution.__name__
    )
    return replace(best, whole=frozenset({"n"} & set(names) if has_trials else ()))


type Graph = Callable[[Tensor, Tensor], Tensor]  # from the random variable and a value


def log_density(rv: Tensor, value: Tensor) -> Tensor:
    density = pm.logp(rv, value)
    return density.sum() if density.ndim else density


@dataclass(frozen=True)
class Formula:
    """A graph of the distribution, as a function of expressions."""

    signature: Signature
    graph: Graph

    def __call__(self, x: Expression, axis: Axis | None = None, **given: Expression) -> Expression:
        arguments = [x, *(given[name] for name in self.signature.names)]
        template, symbols = _template(self, axis.size if axis else PROBE_SIZE)
        cores = [pair_of(axis)[: part.ndim] if axis else () for part in symbols]
        if isinstance(template, External):
            return op.external(template, arguments, cores)
        change: dict[Any, Expression] = {
            part[index]: op.take(argument, dict(zip(core, index, strict=True)))
            for part, argument, core in zip(symbols, arguments, cores, strict=True)
            for index in np.ndindex(part.shape)
        }
        return op.substitute(template, change)


@cache
def _template(formula: Formula, size: int) -> tuple[Expression | External, list[Array]]:
    """The formula in a symbol for each element; or PyTensor's graph, if it has no such form."""
    signature = formula.signature
    rv, inputs = signature.built(size)
    inputs = [pt.tensor(dtype=rv.dtype, shape=(size,) * rv.ndim), *inputs]
    with warnings.catch_warnings(action="ignore"):
        output = pt.as_tensor(formula.graph(rv, inputs[0]))
    if any(size**x.ndim > MOST_ELEMENTS for x in inputs):
        return _external(output, inputs), [np.empty((0,) * x.ndim) for x in inputs]
    symbols = [_symbols(f"argument {k}", x.type.shape) for k, x in enumerate(inputs)]
    try:
        template = converted(output, inputs, symbols)
    except Unconvertible:
        return _external(output, inputs), symbols
    pairs = zip(symbols[1:], signature.ranges, strict=False)
    known = {x: ends for part, ends in pairs for x in part.flat}
    template = _simplified(template, known)
    return _with_a_kink(template, known) if known else template, symbols


def _symbols(name: str, shape: tuple[int, ...]) -> Array:
    parts = [boxed(symbol(f"{name} {index}")) for index in np.ndindex(shape)]
    return np.stack(parts).reshape(shape)


def _external(output: Tensor, inputs: Sequence[Tensor]) -> External:
    """PyMC's checks of arguments become -inf, as in a compiled model; other assertions go."""
    output = rewrite_graph(output, (), in2out(local_check_parameter_to_ninf_switch), clone=False)
    while (idle := next(filter(_is_idle, ancestors([output])), None)) is not None:
        output = graph_replace(output + 0, {idle: idle.owner.inputs[0].astype(idle.dtype)})
    doubles = [pt.tensor(shape=x.type.shape) for x in inputs]
    change = {x: double.astype(x.dtype) for x, double in zip(inputs, doubles, strict=True)}
    return External(doubles, graph_replace(output, change, strict=False))


def _is_idle(x: Tensor) -> bool:
    """An assertion, or a sum of one number: PyTensor can vectorise neither."""
    operation = x.owner and x.owner.op
    is_lone_sum = isinstance(operation, CAReduce) and not x.owner.inputs[0].ndim
    return is_lone_sum or isinstance(operation, CheckAndRaise)


def _simplified(template: Expression, known: Mapping[Expression, Range]) -> Expression:
    """Without the tests and the signs that the arguments' ranges settle, which pass for kinks."""
    done: dict[Expression, Expression] = {}
    for old in postorder([template]):
        x = done[old] = op.rebuild(old, [done[part] for part in old.arguments])
        if x.operation in TRUTHS:  # an abs that is only compared makes no kink
            sizes = (part for part in postorder([x]) if part.operation == Op.ABS)
            change = {size: op.maximum(size.arguments[0], -size.arguments[0]) for size in sizes}
            x = done[old] = op.substitute(x, change)
        if x.operation in (Op.LESS, Op.LESS_EQUAL):
            low, high = value_range(x.arguments[1] - x.arguments[0], known)
            is_strict = x.operation == Op.LESS
            if low > 0 or (low == 0 and not is_strict):
                done[old] = constant(1)
            elif high < 0 or (high == 0 and is_strict):
                done[old] = constant(0)
        elif x.operation in (Op.ABS, Op.SIGN) and value_range(x.arguments[0], known)[0] >= 0:
            done[old] = x.arguments[0] if x.operation == Op.ABS else constant(1)
    return done[template]


def _with_a_kink(template: Expression, known: Mapping[Expression, Range]) -> Expression:
    """A density that a sign makes the lesser of two, as a skewed Laplace's is, written with abs:
    the search for a maximum knows that kink, and takes a sign for a jump."""
    rng, axis = np.random.default_rng(0), Axis(BATCH, "probe", _PROBES)
    for sign in (x for x in postorder([template]) if x.operation == Op.SIGN):
        one, other = (op.substitute(template, {sign: constant(side)}) for side in (1, -1))
        lesser = (one + other - abs(one - other)) / 2
        probes = {
            x: constant(rng.uniform(max(low, -3), min(high, 3), axis.size), (axis,))
            for x in symbols_in(template)
            for low, high in [known.get(x, (-3, 3))]
        }
        if np.allclose(*(x.detail for x in op.substitute_all([lesser, template], probes))):
            return lesser
    return template
