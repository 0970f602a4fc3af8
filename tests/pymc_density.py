"""Holds a PyMC model's log density against the story's own, at a random point."""

import numpy as np
import pymc as pm
from pymc.initial_point import make_initial_point_fn
from pytensor.compile.mode import Mode

from genstory.algebra import operations as op
from genstory.algebra.dynamics.equations import has_solutions
from genstory.algebra.expression import constant
from genstory.backend.pymc.source.variables import free_variables
from genstory.library.foreign.interpreter import without_compiler
from genstory.model.density import total_density

UNCOMPILED = Mode(linker="py", optimizer=None)


@without_compiler()
def run_code(source):
    """The model that a printed program builds."""
    names = {"__name__": "program"}
    exec(source, names)
    return names["model"]


@without_compiler()
def at_a_point(made, seed=0):
    """The log density, and every unobserved variable, near PyMC's starting point."""
    random = np.random.default_rng(seed)
    point = make_initial_point_fn(model=made, return_transformed=True)(seed)
    for name, value in point.items():
        if value.dtype.kind == "f":
            point[name] = value + np.sort(random.uniform(0, 0.3, value.size)).reshape(value.shape)
    outputs = [made.logp(jacobian=False), *made.replace_rvs_by_values(made.unobserved_RVs)]
    function = pm.compile(made.value_vars, outputs, mode=UNCOMPILED, on_unused_input="ignore")
    with np.errstate(all="ignore"):
        logp, *values = function(*(point[x.name] for x in made.value_vars))
    return float(logp), {x.name: v for x, v in zip(made.unobserved_RVs, values, strict=True)}


def assert_same_density(model, made):
    logp, values = at_a_point(made)
    change = {u.symbol: constant(positions(u, values[u.name]), u.axes) for u in model.unknowns}
    densities = [total_density(draw, model.ranges) for draw in model.filled.variables]
    expected = float(op.substitute(op.add_all(densities), change).detail)
    for free in free_variables(model).values():  # curves are non-centred
        expected += float(op.substitute(free.log_jacobian, {**model.rows, **change}).detail)
    assert np.isfinite(expected)
    # PyMC solves differential equations to SciPy's default tolerance, 1.5e-8 a step.
    np.testing.assert_allclose(logp, expected, rtol=1e-6 if has_solutions(*densities) else 1e-9)
    for quantity in model.filled.definitions:
        if quantity.is_reported:
            own = op.substitute(quantity.value, change).array(quantity.axes)
            np.testing.assert_allclose(values[quantity.name], own, rtol=1e-9)


def positions(unknown, values):
    """PyMC's variable takes the labels themselves, where they are numbers."""
    if not unknown.labels or any(isinstance(label, str) for label in unknown.labels):
        return values
    return np.argmax(values[..., None] == np.array(unknown.labels), axis=-1)
