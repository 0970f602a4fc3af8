"""Each operation's value against NumPy, and its derivatives against finite differences."""

import pickle

import numpy as np
import pytensor.tensor as pt
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from genstory.algebra import derivative
from genstory.algebra import operations as op
from genstory.algebra.axes import BATCH, LABEL, ROW, Axis, ordered, shape_of
from genstory.algebra.derivative import gradients
from genstory.algebra.dynamics.equations import Record, solution
from genstory.algebra.dynamics.recursion import recursion
from genstory.algebra.dynamics.timeline import one_series
from genstory.algebra.expression import apply, constant, postorder, symbol
from genstory.algebra.linear import affine
from genstory.algebra.operation import ALONG_AXES, ELEMENTWISE, STEP_FUNCTIONS
from genstory.algebra.pushing import push_takes_to
from genstory.algebra.ranges import value_range
from genstory.library.foreign.external import External

J, K, N = Axis(LABEL, "j", 2), Axis(LABEL, "k", 3), Axis(ROW, "row", 5)
PAIR = (K, K.twin())
a, b, s, M, T = SYMBOLS = [
    symbol(name, axes) for name, axes in zip("absMT", ((K,), (N,), (), PAIR, (J, K)), strict=True)
]
rng = np.random.default_rng(0)


def random(axes):
    return constant(rng.uniform(0.2, 0.9, shape_of(axes)), axes)


POINT = {source: random(source.axes) for source in SYMBOLS}
va, vb, vs, vM, vT = (value.array() for value in POINT.values())
picks, X = np.array([2, 0, 0, 1, 2]), random((K, N))
group, spd, vspd = (
    constant(picks, (N,)),
    op.gram(M, PAIR) + op.identity(*PAIR),
    vM @ vM.T + np.eye(3),
)

last, older = PAST = {symbol("last"): (0, 1), symbol("older"): (0, 2)}


def looped(step):
    values = [0, 0]
    for row in range(N.size):
        values.append(step(row, values[-1], values[-2]))
    return np.transpose(values[2:])


VECTOR = pt.tensor(shape=(3,))
NORM = External([VECTOR], pt.sqrt((VECTOR**2).sum()))
STRUCTURAL = {
    "sum": (op.total(op.exp(T), (J,)), np.exp(vT).sum(0)),
    "sum over an absent axis": (op.total(a, (K, N)), 5 * va.sum()),
    "sum of terms": (
        op.total(s - (op.exp(X * a) - b) + 1, (K, N)),
        np.sum(vs - np.exp(X.array() * va[:, None]) + vb + 1),
    ),
    "largest": (op.largest(T, (K,)), vT.max(1)),
    "logsumexp": (op.logsumexp(T, (J, N)), special.logsumexp(vT, 0) + np.log(5)),
    "dot": (op.contract(a, X * b, (K,)), va @ X.array() * vb),
    "batched product": (op.contract(T * b, M, (K,)), np.einsum("jk,n,kl->jln", vT, vb, vM)),
    "transpose": (op.transpose(M, PAIR), vM.T),
    "diagonal": (op.diagonal(M, PAIR), np.diag(vM)),
    "take": (op.take(T, {K: group}), vT[:, picks]),
    "take along a kept axis": (op.take(a * b, {K: group}), va[picks] * vb),
    "scatter": (op.scatter(b * s, {K: group}, (N,)), np.bincount(picks, vb * vs)),
    "stack": (op.stack(J, [a, s]), [va, [vs] * 3]),
    "cumulative": (op.cumulative(T, K), vT.cumsum(1)),
    "cumulative backwards": (op.cumulative(a, K, True), va[::-1].cumsum()[::-1]),
    "inverse": (op.inverse(M + op.identity(*PAIR), PAIR), np.linalg.inv(vM + np.eye(3))),
    "cholesky": (op.cholesky(spd, PAIR), np.linalg.cholesky(vspd)),
    "external": (op.external(NORM, [T * b], [(K,)]), np.linalg.norm(vT, axis=1)[:, None] * vb),
    "solve": (op.solve(spd, a, PAIR), np.linalg.solve(vspd, va)),
    "solve for many": (op.solve(spd, T, PAIR), np.linalg.solve(vspd, vT.T).T),
    "log determinant": (op.log_determinant(spd, PAIR), np.linalg.slogdet(vspd)[1]),
    "definite inverse": (op.definite_inverse(spd, PAIR), np.linalg.inv(vspd)),
    "gram": (op.gram(M, PAIR), vM @ vM.T),
    "recursion": (
        recursion(one_series(N), [a * op.sigmoid(last) + b + s * older], PAST)[0],
        looped(lambda row, last, older: va * special.expit(last) + vb[row] + vs * older),
    ),
    "solution": (
        solution(Record(("u",)), {last: s * last * (1 - last)}, [a], 0, b)[0],
        special.expit(special.logit(va)[:, None] + vs * vb),
    ),
}
ARITIES = dict.fromkeys(
    "add subtract multiply divide power hypot minimum maximum logaddexp scale log_gamma_below "
    "log_gamma_above log_skew_normal_below equal not_equal less less_equal logical_and "
    "logical_or".split(),
    (a, b),
) | {
    "where": (a < 0.5, b, s),
    "polygamma": (2, a),
    "log_one_minus_exp": (-a,),
    "log_beta_below": (3 * a, 4 * s, b),
}


def assert_derivative(result, tolerance):
    weighted = op.total(random(result.axes) * result, result.axes)
    slopes = gradients(weighted, SYMBOLS)
    for source, slope in zip(SYMBOLS, slopes, strict=True):
        step = 1e-5 * (random(source.axes) - 0.4)
        up, down = (
            op.substitute(weighted, POINT | {source: POINT[source] + d}) for d in (step, -step)
        )
        found = op.total(op.substitute(slope, POINT) * step, source.axes).array()
        assert found == pytest.approx((up - down).array() / 2, rel=tolerance, abs=1e-13)
    return slopes


def assert_two_derivatives(result):
    for slope in assert_derivative(result, 1e-6):
        assert_derivative(slope, 1e-4)


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_elementwise_derivatives(name):
    result = apply(name, *ARITIES.get(name, (a,)))
    assert_two_derivatives(result if name in STEP_FUNCTIONS else op.square(result))


@pytest.mark.parametrize("name", STRUCTURAL)
def test_structural_operations(name):
    result, expected = STRUCTURAL[name]
    assert op.substitute(result, POINT).array() == pytest.approx(np.asarray(expected))
    if name != "solution":  # whose differences hold the solver's error
        assert_two_derivatives(op.square(result))


def test_a_solution_has_the_derivatives_of_its_closed_form():
    pair = STRUCTURAL["solution"][0], op.sigmoid(op.log(a / (1 - a)) + s * b)
    for source in (s, a, b):
        weights = random(pair[0].axes)
        pair = [
            gradients(op.total(weights * op.square(x), weights.axes), [source])[0] for x in pair
        ]
        ours, exact = (op.substitute(x, POINT).array() for x in pair)
        assert ours == pytest.approx(exact, rel=1e-7)


@pytest.mark.parametrize("name", STRUCTURAL)
def test_one_more_axis_vectorises(name):
    result, expected = STRUCTURAL[name]
    batch = Axis(BATCH, "batch", 2)
    both = {source: op.stack(batch, [value / 2, value]) for source, value in POINT.items()}
    found = op.take(op.substitute(result, both), {batch: 1})
    assert found.array() == pytest.approx(np.asarray(expected))


def test_every_structural_operation_has_a_case():
    used = {x.operation for x in postorder(result for result, _ in STRUCTURAL.values())}
    assert used >= set(ALONG_AXES) == set(derivative._ALONG_AXES)


@pytest.mark.parametrize(
    ("build", "x", "expected"),
    [
        (lambda x: op.log(op.sigmoid(x)), -800, -800),
        (lambda x: op.log(1 - 1 / (1 + op.exp(-x))), 800, -800),
        (lambda x: op.log(op.exp(x) / (1 + op.exp(x))), -800, -800),
        (lambda x: op.log(1 - apply("ndtr", x)), 50, special.log_ndtr(-50)),
        (lambda x: op.log(2 * op.exp(x)), 800, 800 + np.log(2)),
        (lambda x: op.log(-2 * op.exp(x) * -1), 1, 1 + np.log(2)),
        (lambda x: op.substitute(op.log(1 - b), {b: op.sigmoid(x)}), 800, -800),
        (lambda x: 1 - op.exp(x), -1e-20, 1e-20),
        (lambda x: op.scale(constant(0), op.log(x)), 0, 0),
    ],
)
def test_shortcuts_keep_the_digits(build, x, expected):
    found = op.substitute(build(s), {s: constant(x)}).array()
    assert found == pytest.approx(expected, rel=1e-12, abs=0)


def test_equal_expressions_are_one_object_also_after_pickling():
    assert op.exp(a + 1) is op.exp(a + 1) is pickle.loads(pickle.dumps(op.exp(a + 1)))


def along_k(build):
    return lambda x: build(x) if K in x.axes else x


LINEAR_STEPS = [
    lambda x: -x,
    lambda x: x * X,
    lambda x: x / b,
    lambda x: x * s + b,
    lambda x: op.total(x, (K,)),
    lambda x: op.total(x, (J, N)),
    lambda x: op.contract(X, x, (K,)),
    lambda x: op.take(x, {K: group}),
    lambda x: op.take(x, {J: 1}),
    lambda x: op.where(X < 0.5, x, 1),
    lambda x: op.stack(J, [op.take(x, {J: 0}), b]),
    lambda x: op.cumulative(x, K),
    along_k(lambda x: op.times_vector(POINT[M], x, PAIR)),
]


def grown(steps):
    return st.recursive(
        st.sampled_from([a, T]),
        lambda inner: (
            st.builds(lambda step, x: step(x), st.sampled_from(steps), inner)
            | st.builds(lambda x, y: x - 2 * y, inner, inner)
        ),
        max_leaves=6,
    )


@given(grown(LINEAR_STEPS))
def test_affine_against_evaluating_each_unit_vector(x):
    others, axes = {b: POINT[b], s: POINT[s]}, ordered(x.axes)

    def at(vector):
        values = {a: constant(vector[:3], a.axes), T: constant(vector[3:].reshape(2, 3), T.axes)}
        return op.substitute(x, others | values).array(axes).ravel()

    form, offset = affine(x, [a, T]).at(others), at(np.zeros(9))
    design = np.column_stack([at(unit) - offset for unit in np.eye(9)])
    assert form.offset.array(axes).ravel() == pytest.approx(offset)
    assert form.design(axes, [a, T]).toarray() == pytest.approx(design, abs=1e-9)
    assert form.dense(axes, [a, T]) == pytest.approx(design, abs=1e-9)


@pytest.mark.parametrize("x", [a * T, 1 / a, op.exp(a), op.where(a < 1, T, 0), op.largest(a, (K,))])
def test_what_is_not_affine(x):
    assert affine(x, [a, T]) is None


ANY_STEPS = [*LINEAR_STEPS, op.sigmoid, op.square, lambda x: op.minimum(x, s), lambda x: 1 / x]


@given(grown(ANY_STEPS))
def test_pushing_indexes_down_keeps_the_value(x):
    pushed = op.substitute(push_takes_to(x, [a, T]), POINT)
    assert pushed.array(x.axes) == pytest.approx(op.substitute(x, POINT).array(x.axes), nan_ok=True)


@given(grown(ANY_STEPS))
def test_a_range_holds_every_value(x):
    low, high = value_range(x, dict.fromkeys(SYMBOLS, (0.2, 0.9)))
    values = op.substitute(x, POINT).array()
    assert not np.any((values < low - 1e-12) | (values > high + 1e-12))
