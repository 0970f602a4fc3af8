"""Random expressions over long and short axes: the machine against NumPy."""

import numpy as np
import pytest

from genstory.algebra import operations as op
from genstory.algebra.axes import LABEL, ROW, STATE, Axis, shape_of, size_of
from genstory.algebra.derivative import gradients
from genstory.algebra.expression import apply, constant, symbol
from genstory.algebra.program import Program
from genstory.backend.native.listing import Listing
from genstory.backend.native.machine import Machine

POINT = symbol("point", (Axis(LABEL, " point", 40),))
LARGEST = 200_000  # elements of a node


def random_total(rng):
    def pick(options):
        return options[rng.integers(len(options))]

    def some(axes):
        return tuple(axis for axis in axes if rng.random() < 0.5)

    def codes(axis, over):
        drawn = rng.integers(axis.size, size=size_of(over))
        return constant(pick([drawn, np.sort(drawn)]).reshape(shape_of(over)), over)

    def data(axes):
        return constant(np.round(rng.normal(size=shape_of(axes)), pick([0, 9])), axes)

    row, other = Axis(ROW, "row", int(rng.integers(2049, 2700))), Axis(ROW, "unit", 2)
    short = [Axis(STATE, "k", pick([1, 2, 3])), Axis(LABEL, "g", pick([2, 5, 17, 23]))]
    short += [other] * (rng.random() < 0.2)

    def unknown(axes):
        return op.take(POINT, {POINT.axes[0]: codes(POINT.axes[0], axes)})

    moves = [
        lambda a, b: apply(pick(["add", "subtract", "multiply", "maximum", "logaddexp"]), a, b),
        lambda a, b: a / (1 + op.square(b)),
        lambda a, b: apply(pick(["tanh", "log_sigmoid", "sin", "log_ndtr"]), a),
        lambda a, b: op.gammaln(1 + op.square(a + data((row,)))),
        lambda a, b: op.where(data((row,)) > 0, a, b),
        lambda a, b: op.contract(a, data((row, *some(short))), some([row, *short])) / 9,
        lambda a, b: pick([op.total, op.largest, op.logsumexp])(a, some([row, *short])),
        lambda a, b: op.take(a, {(x := pick([row, *short])): codes(x, pick([(), (row,)]))}),
        lambda a, b: op.scatter(a, {short[1]: codes(short[1], (row,))}, (row, short[1])) / 99,
        lambda a, b: op.stack(
            short[0], [op.total(x, short[:1]) for x in (a, b, a)][: short[0].size]
        ),
        lambda a, b: op.total(op.rename(a, {short[0]: short[0].twin()}) * b, (short[0].twin(),)),
    ]
    nodes = [unknown(some(short)), unknown((row,)), unknown(some(short)) * data((row,))]
    for _ in range(9):
        made = pick(moves)(pick(nodes[-2:]), pick(nodes))
        nodes += [made] * (size_of(made.axes) <= LARGEST)
    return op.add_all(op.total(apply("arctan", x), x.axes) for x in nodes[-3:])


@pytest.mark.parametrize("seed", range(16))
def test_value_and_gradient(seed):
    rng = np.random.default_rng(seed)
    total, (first, second) = random_total(rng), rng.normal(size=(2, 40))
    machine = Machine(Listing(POINT, total), [])
    machine(first)  # nothing may be left over from it
    expected = Program([POINT], [total, *gradients(total, [POINT])])(second)
    for found, wanted in zip(machine(second), expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-8, atol=1e-8)
