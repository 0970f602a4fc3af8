"""The plain PyMC model's log density at given values, with nothing compiled."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import ancestors

from genstory.algebra import operations as op
from genstory.algebra.expression import constant
from genstory.backend.pymc.plain import built
from genstory.backend.pymc.source.translate import translate
from genstory.library.foreign.interpreter import Interpreter, Tensor
from genstory.model.bound import BoundModel
from genstory.results import Evaluation

_ROUNDING = 1e-15  # relative, of a log gamma function


def log_densities(
    model: BoundModel, evaluations: Sequence[Evaluation]
) -> Iterator[tuple[float, float]]:
    """For each evaluation, the sum of PyMC's terms for its lines; and that sum's rounding error,
    which is large where PyMC subtracts the log gamma functions of huge shapes."""
    program = translate(model)
    made = built(program.listing)
    free = {x.detail: variable for x, variable in program.free.items()}
    rvs = [made[program.names[variable.name]] for variable in free.values()]
    inputs = {rv: rv.type() for rv in rvs}
    terms = _terms(made, inputs)
    # An unknown of another block is in these lines only where the data multiply it by zero.
    others = {name: x for evaluation in evaluations for name, x in evaluation.values.items()}

    @cache
    def function(lines: frozenset[str]) -> Interpreter:
        chosen = [term.sum() for name, term in terms.items() if program.lines[name] in lines]
        shapes = (x for x in ancestors(chosen) if x.owner and x.owner.op == pt.gammaln)
        sizes = (pt.switch(abs(x) < np.inf, abs(x), 0).sum() for x in shapes)
        return Interpreter(list(inputs.values()), [pt.add(0.0, *chosen), pt.add(0.0, *sizes)])

    for evaluation in evaluations:
        values, arrays, jacobian = {**others, **evaluation.values}, [], 0.0
        given = dict(model.rows) | {
            x: constant(values[x.detail], x.axes) if x.detail in values else constant(0)
            for x in program.free
        }
        for (name, variable), rv in zip(free.items(), rvs, strict=True):
            value, slope = op.substitute_all([variable.value, variable.log_jacobian], given)
            arrays.append(np.array(value.array(variable.axes), rv.dtype))
            jacobian += float(slope.detail) if name in evaluation.lines else 0.0
        total, size = function(evaluation.lines)(*arrays)
        yield float(total) - jacobian, _ROUNDING * float(size)


def _terms(made: Any, inputs: Mapping[Tensor, Tensor]) -> dict[str, Tensor]:
    """Those of `made.logp()`, on the variables' own scale and without its search for rewrites."""
    values = {**made.rvs_to_values, **inputs}
    roots = [*made.potentials, *(x for rv in made.basic_RVs for x in rv.owner.inputs)]
    replaced = dict(zip(roots, clone_replace(roots, inputs), strict=True))
    terms = {x.name: replaced[x] for x in made.potentials}
    for rv in made.basic_RVs:
        node = rv.owner.clone_with_new_inputs([replaced[x] for x in rv.owner.inputs])
        terms[rv.name] = pm.logp(node.outputs[rv.index], values[rv], warn_rvs=False)
    return terms
