"""The PyTensor graph of an expression against the algebra's kernels, and its model."""

import tracemalloc

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pymc_density import UNCOMPILED
from scipy import stats

import genstory as gs
from genstory.algebra import operations as op
from genstory.algebra.axes import LABEL, ROW, Axis, shape_of
from genstory.algebra.dynamics.equations import Record, solution
from genstory.algebra.dynamics.recursion import recursion
from genstory.algebra.dynamics.timeline import Timeline, one_series
from genstory.algebra.expression import constant, node, symbol
from genstory.algebra.operation import ELEMENTWISE, OPERATIONS, Op
from genstory.backend.pymc.graph import Input, graph_model, to_tensors
from genstory.backend.pymc.sampling import jax_model
from genstory.backend.pymc.source.calls import Listing
from genstory.backend.pymc.source.tensors import Tensors
from genstory.inference.posterior.whitening import Preconditioner
from genstory.library.foreign.external import External
from genstory.library.foreign.interpreter import without_compiler
from genstory.plan.density.objective import ExpressionObjective
from genstory.plan.sampling import sampling_plan

K, ROWS = Axis(LABEL, "k", 3), Axis(ROW, "row", 4)
PAIR = (K, K.twin())
A, B, C = symbol("a", (K, ROWS)), symbol("b", (ROWS,)), symbol("c", (K,))
MATRICES = symbol("m", (*PAIR, ROWS))
INDEX = constant([2, 0, 2, 1], (ROWS,))
RANDOM = np.random.default_rng(0)
FACTORS = RANDOM.normal(size=(4, 3, 3))
VALUES = {
    A: np.array([[0.3, 0.0, -0.7, 2.0], [1.0, 0.6, -3.5, 40.0], [0.9, 2.0, 0.1, -40.0]]),
    B: np.array([0.3, 2.0, 0.0, 0.8]),
    C: np.array([0.2, 0.5, 0.9]),
    MATRICES: np.moveaxis(FACTORS @ FACTORS.mT + np.eye(3), 0, -1),
}
# The arguments of the elementwise operations that do not take (A, B, C), or the first of them.
ARGUMENTS = {
    Op.POLYGAMMA: (constant(2), C),
    Op.LOG_GAMMA_BELOW: (C, B),
    Op.LOG_GAMMA_ABOVE: (C, B),
    Op.LOG_BETA_BELOW: (B + 1, abs(A) + 0.5, C),
    Op.LOG_SKEW_NORMAL_BELOW: (B, C),
}
LAST, OLDER = PAST = {symbol("last"): (0, 1), symbol("older"): (1, 2)}
SERIES = np.arange(ROWS.size) % 2
VECTOR = pt.tensor(shape=(3,))
ALONG_AXES = {
    Op.SUM: [op.total(A, (K,)), op.total(A, A.axes)],
    Op.LARGEST: [op.largest(A, (ROWS,))],
    Op.LOGSUMEXP: [op.logsumexp(A, (K,)), op.logsumexp(100 * A, (ROWS,))],
    Op.CONTRACT: [op.contract(A, B, (ROWS,)), op.matrix_product(MATRICES, MATRICES, PAIR)],
    Op.RENAME: [op.transpose(MATRICES * C, PAIR)],
    Op.TAKE: [op.take(C, {K: INDEX}), op.take(A, {K: INDEX}), op.take(A, {K: B > 0.5})],
    Op.SCATTER: [op.scatter(B, {K: INDEX}, (ROWS,)), op.scatter(B, {K: INDEX}, ())],
    Op.STACK: [op.stack(K.twin(), [A, B, 0.1])],
    Op.CUMULATIVE: [op.cumulative(A, K), op.cumulative(B, K, backwards=True)],
    Op.INVERSE: [op.inverse(MATRICES, PAIR)],
    Op.CHOLESKY: [op.cholesky(MATRICES, PAIR)],
    Op.GRAM: [op.gram(MATRICES * C, PAIR)],
    Op.RECURSION: [
        recursion(timeline, [op.sigmoid(LAST) * C + B, OLDER + LAST], PAST)[0].arguments[0]
        for timeline in (one_series(ROWS), Timeline.of(ROWS, SERIES, -np.arange(ROWS.size)))
    ],
    Op.SOLUTION: [solution(Record(("u",)), {LAST: -C * LAST}, [A], 0, B)[0].arguments[0]],
    Op.EXTERNAL: [op.external(External([VECTOR], VECTOR.cumprod()), [A], [(K,)], (K,))],
    Op.SOLVE: [op.solve(MATRICES, A, PAIR), op.solve(MATRICES, C, PAIR)],
    Op.LOG_DETERMINANT: [op.log_determinant(MATRICES, PAIR)],
    Op.DEFINITE_INVERSE: [op.definite_inverse(MATRICES, PAIR)],
}


def examples(operation):
    if operation not in ELEMENTWISE:
        return ALONG_AXES[operation]
    record = ELEMENTWISE[operation]
    count = len(record.derivative) or (2 if record.is_truth else 1)
    arguments = ARGUMENTS.get(operation, (A, B, C)[:count])
    axes = tuple(sorted({axis for argument in arguments for axis in argument.axes}))
    return [node(operation, arguments, None, axes)]


@without_compiler()
def evaluated(inputs, outputs, values):
    function = pytensor.function(inputs, outputs, mode=UNCOMPILED, on_unused_input="ignore")
    with np.errstate(all="ignore"):
        return function(*values)


@pytest.mark.parametrize("operation", OPERATIONS)
def test_every_operation_has_its_kernels_value(operation):
    outputs = examples(operation)
    assert all(x.operation is operation for x in outputs)
    # The inputs have their dimensions reversed, as a PyMC variable's may be.
    inputs = {x: Input(pt.tensor(shape=shape_of(x.axes)[::-1]), x.axes[::-1]) for x in VALUES}
    tensors = [given.tensor for given in inputs.values()]
    results = evaluated(tensors, to_tensors(outputs, inputs), [x.T for x in VALUES.values()])
    constants = {x: constant(values, x.axes) for x, values in VALUES.items()}
    for result, expected in zip(results, op.substitute_all(outputs, constants), strict=True):
        assert np.isfinite(expected.detail).any()
        # PyTensor takes the log of a rounded probability, which near 1 is off by an ulp of 1.
        rounding = np.finfo(float).eps if operation is Op.LOG_BETA_BELOW else 0
        np.testing.assert_allclose(result, expected.detail, 1e-12, rounding, strict=True)


def test_the_operations_are_all_but_the_leaves():
    assert set(Op) - set(OPERATIONS) == {Op.CONSTANT, Op.SYMBOL}


def test_a_tall_matrix_is_not_held_against_an_identity():
    tracemalloc.start()
    Tensors(Listing(), [], lambda x, term: term).array(np.ones((3000, 2)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3000**2


@without_compiler()
def test_a_pymc_variable_can_stand_for_a_symbol():
    m = symbol("m")
    with pm.Model() as model:
        inputs = {m: Input(pm.Normal("m"), ())}
        pm.Potential("tilt", *to_tensors([op.log_sigmoid(2 * m)], inputs))
    (value,) = evaluated(model.value_vars, [model.logp()], [0.3])
    assert value == pytest.approx(stats.norm.logpdf(0.3) + stats.logistic.logcdf(0.6))


DATA = {
    "y": RANDOM.normal(size=13),
    "x": RANDOM.normal(size=(13, 3)),
    "g": np.arange(13) % 3,
    "c": RANDOM.permutation(np.arange(13) % 3),
    "flag": np.arange(13) % 4 == 0,
    "wait": RANDOM.gamma(2, size=13) + 0.2,
    "far": 2000 + RANDOM.exponential(size=13),
    "share": RANDOM.uniform(0.15, 0.85, size=13),
    "count": RANDOM.poisson(1.5, size=13),
}
STORIES = [
    "p ~ Dirichlet([1, 2]); z ~ Categorical(p); m ~ Normal(0, 3); y ~ Normal(m[z], s)",
    "P[k] ~ Dirichlet([2, 1]); z[t] ~ Categorical(P[z[t-1]]); y ~ Normal(m[z], 1)",
    "a[g] ~ Normal(m, s); s ~ HalfNormal(1); count ~ Poisson(exp(a[g] + w·x))",
    "[a[g], b[g]] ~ MvNormal(m, S); S ~ InverseWishart(4, I); y ~ Normal(a[g] + b[g]*wait, 1)",
    "wait ~ Gamma(a, r) censored(right_if=flag)",
]
HARD_STORIES = [
    "wait ~ Gamma(a, r) truncated(0.1, 20)",
    "far ~ Gamma(a, r) truncated(2000, inf)",
    "share ~ Beta(a, b) truncated(0.1, 0.9)",
    "share ~ Beta(a, b) censored(left_if=flag)",
    "y ~ StudentT(nu, m, s) censored(right_if=flag)",
    "y ~ StudentT(nu, m, s) truncated(-4, inf)",
    "y ~ SkewNormal(m, s, a) truncated(-4, 4)",
    "far ~ Normal(m, s) censored(right_if=flag)",
    "count ~ NegativeBinomial(m, k) censored(right_if=flag)",
    "count ~ Mixture([w, 1 - w], [Point(0), Poisson(r)])",
    "c ~ OrderedLogistic(w·x, cuts); flag ~ Bernoulli(Phi(w·x))",
    "c ~ Categorical(softmax(W @ x))",
    "R ~ LKJ(2); s ~ HalfNormal(1); x ~ MvNormal(m, diag(s)·R·diag(s))",
    "z[t] ~ Normal(r * z[t-1], 1); y ~ Normal(z[t], s)",
]


def planned(text):
    """A plan's vector and density, a point, and the algebra's gradient and value there."""
    plan = sampling_plan(gs.Story(text)._bind(DATA).filled, {})
    objective, size = ExpressionObjective(plan.coordinates, plan.density), plan.coordinates.size
    point = np.random.default_rng(1).normal(0, 0.3, size)
    value, gradient = objective.value_and_gradient(point)
    expected = np.append(gradient, value)
    assert np.isfinite(expected).all()
    return *Preconditioner(np.zeros(size), np.ones(size)).applied(objective), point, expected


@pytest.mark.parametrize("text", STORIES)
@without_compiler()
def test_the_model_has_the_plans_density_and_pytensor_its_gradient(text):
    vector, density, point, expected = planned(text)
    model = graph_model({"point": vector}, density)
    logp = model.logp()
    outputs = [pytensor.grad(logp, model.value_vars[0]), logp]
    # The algebra differences the incomplete gamma function in its shape, to about ten digits.
    result = np.append(*evaluated(model.value_vars, outputs, [point]))
    np.testing.assert_allclose(result, expected, rtol=1e-8, atol=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize("text", STORIES + HARD_STORIES)
def test_jax_has_the_plans_density_and_gradient(text):
    jax = pytest.importorskip("jax")
    from pymc.sampling.jax import get_jaxified_logp

    vector, density, point, expected = planned(text)
    logp = get_jaxified_logp(jax_model(vector, density))
    value, (gradient,) = jax.jit(jax.value_and_grad(logp))([point])
    np.testing.assert_allclose(np.append(gradient, value), expected, rtol=1e-9, atol=1e-9)
