"""Laplace's method where every row rests on many latents, through a few linear predictors.

The latents are standard Normals z, and predictor k is offset + design·z, so the information is
I + Σ designᵀ·W·design. That takes a few matrix products, where the sparse method would list every
pair of latents for every row. The gradient follows Rasmussen and Williams (2006), section 5.5.1.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf

import numpy as np
from scipy import linalg

from genstory.algebra import operations as op
from genstory.algebra.axes import STATE, Array, Axes, Axis, arrange, shape_of, size_of
from genstory.algebra.derivative import gradients
from genstory.algebra.expression import ZERO, Expression, constant, postorder, symbol, symbols_in
from genstory.algebra.linear import linear_parts
from genstory.algebra.operation import ELEMENTWISE
from genstory.algebra.program import Program
from genstory.library.families.continuous import NORMAL
from genstory.library.families.formulas import LOG_ROOT_TWO_PI
from genstory.model.bound import BoundModel, RandomVariable, Unknown
from genstory.model.density import pointwise_density
from genstory.plan.density.coordinates import Coordinates
from genstory.plan.density.factors import Values

_MOST_LATENTS, _MOST_ENTRIES = 6_000, 200_000_000  # and rows × latents, in one design
_MOST_STEPS, _MOST_HALVINGS = 100, 40
_CONVERGED, _CLOSE = 1e-20, 1e-6  # squared distances from the mode, in standard deviations


@dataclass(frozen=True, eq=False)
class _Predictor:
    symbol: Expression  # over its line's axes
    offset: Expression
    design: Expression  # over the latents and those axes

    @property
    def axes(self) -> Axes:
        return self.symbol.axes


@dataclass(frozen=True, eq=False)
class DenseMode:
    point: Array
    latents: Array
    value: float  # of the log density there, without the latents' constants
    factor: Array  # the lower Cholesky factor of the information
    designs: list[Array]  # over (latent, element)
    arguments: list[Array]  # the coordinates, and then the predictors


class DenseIntegral:
    def __init__(
        self,
        coordinates: Coordinates,
        axis: Axis,
        selectors: Values,
        predictors: Sequence[_Predictor],
        density: Expression,
    ) -> None:
        """`selectors` pick each latent's elements from the axis. `density` is a total."""
        self.coordinates, self.axis, self.selectors = coordinates, axis, selectors
        self._predictors, self._density = predictors, density
        self._symbols = [predictor.symbol for predictor in predictors]
        self._slopes = gradients(density, self._symbols)
        # An element meets no other, so the slope of the slopes' sum is each one's own curvature.
        rows = [
            gradients(op.total(slope, x.axes), self._symbols)
            for slope, x in zip(self._slopes, self._symbols, strict=True)
        ]
        self._bends = {
            (j, k): x for j, row in enumerate(rows) for k, x in enumerate(row) if x is not ZERO
        }
        self._inputs = [*coordinates.symbols, *self._symbols]
        self._linear = [x for p in predictors for x in (p.offset, p.design)]
        self._maps = Program(coordinates.symbols, self._linear)
        self._first = Program(self._inputs, [density, *self._slopes])
        self._second = Program(self._inputs, list(self._bends.values()))
        self.is_quadratic = set(self._symbols).isdisjoint(symbols_in(*self._bends.values()))
        self._last: DenseMode | None = None

    def _flat(self, array: Array, x: Expression, k: int) -> Array:
        return arrange(array, x.axes, self._predictors[k].axes).ravel()

    def _shaped(self, flats: Sequence[Array]) -> list[Array]:
        return [x.reshape(shape_of(p.axes)) for x, p in zip(flats, self._predictors, strict=True)]

    def _value_and_slopes(self, arguments: Sequence[Array]) -> tuple[float, list[Array]]:
        value, *slopes = self._first(*arguments)
        pairs = enumerate(zip(slopes, self._slopes, strict=True))
        return float(value), [self._flat(array, x, k) for k, (array, x) in pairs]

    def _curvatures(self, arguments: Sequence[Array]) -> dict[tuple[int, int], Array]:
        pairs = zip(self._bends.items(), self._second(*arguments), strict=True)
        return {key: self._flat(array, x, key[0]) for (key, x), array in pairs}

    def _factor(self, designs: Sequence[Array], arguments: Sequence[Array]) -> tuple[Array, bool]:
        """Of the information; or else of one without the elements that curve the wrong way."""
        bends = self._curvatures(arguments)
        for is_exact in (True, False):
            used = bends if is_exact else {k: -np.abs(w) for k, w in bends.items() if k[0] == k[1]}
            information = np.eye(self.axis.size)
            for (j, k), w in used.items():
                if j == k and w.max() <= 0:  # half the work
                    root = designs[j] * np.sqrt(-w)
                    information += root @ root.T
                else:
                    information -= (designs[j] * w) @ designs[k].T
            factor, failure = linalg.lapack.dpotrf(information, lower=True)
            if not failure:
                return factor, is_exact
        return np.full_like(information, np.nan), False

    @np.errstate(all="ignore")
    def mode(self, point: Array) -> DenseMode | None:
        """The latents' conditional mode; None where Newton's method reaches none."""
        if self._last and np.array_equal(self._last.point, point):
            return self._last
        given = self.coordinates.split(point)
        arrays, offsets, designs = self._maps(*given), list[Array](), list[Array]()
        for k, p in enumerate(self._predictors):
            offsets.append(self._flat(arrays[2 * k], p.offset, k))
            design = arrange(arrays[2 * k + 1], p.design.axes, (self.axis, *p.axes))
            designs.append(design.reshape(self.axis.size, -1))

        def at(z: Array) -> tuple[float, Array, list[Array]]:
            etas = [offset + z @ design for offset, design in zip(offsets, designs, strict=True)]
            value, slopes = self._value_and_slopes(arguments := [*given, *self._shaped(etas)])
            slope = sum(design @ x for design, x in zip(designs, slopes, strict=True)) - z
            return (-inf if np.isnan(value) else value - 0.5 * float(z @ z)), slope, arguments

        starts = [np.zeros(self.axis.size)]
        starts += [self._last.latents] if self._last and not self.is_quadratic else []
        z = max(starts, key=lambda start: at(start)[0])
        (value, slope, arguments), before = at(z), inf
        for count in range(_MOST_STEPS):
            if not (count and self.is_quadratic):
                factor, is_exact = self._factor(designs, arguments)
            step = linalg.cho_solve((factor, True), slope, check_finite=False)
            if not np.isfinite(distance := step @ slope) or value == -inf:
                return None
            # Close to the mode, a step that does not shorten the distance is lost in rounding.
            is_close = distance < _CLOSE * (1 + _CLOSE * abs(value))
            if distance < _CONVERGED or (is_close and distance > before / 4):
                if is_exact:
                    self._last = DenseMode(point.copy(), z, value, factor, designs, arguments)
                return self._last if is_exact else None
            lengths = (0.5**k for k in range(_MOST_HALVINGS))
            trials = ((z + length * step, at(z + length * step)) for length in lengths)
            better = next((x for x in trials if is_close or x[1][0] > value), None)
            if better is None:
                return None
            (z, (value, slope, arguments)), before = better, distance
        return None

    def value(self, point: Array) -> float:
        mode = self.mode(point)
        return -inf if mode is None else mode.value - float(np.log(np.diag(mode.factor)).sum())

    def information(self, point: Array, used: Array) -> None:
        """There is no closed form, so differences of the gradient must do."""

    @cached_property
    def _adjoints(self) -> tuple[list[Expression], Program, list[Expression], Program]:
        symbols, sources = self._symbols, self.coordinates.symbols
        variances = [symbol(f"variance {key}", symbols[key[0]].axes) for key in self._bends]
        shifts = [symbol(f"shift {k}", x.axes) for k, x in enumerate(symbols)]
        pulls = [symbol(f"pull {k}", x.axes) for k, x in enumerate(self._linear)]

        def paired(parts: Sequence[Expression], weights: Sequence[Expression]) -> Expression:
            return op.add_all(
                op.contract(x, w, w.axes) for x, w in zip(parts, weights, strict=True)
            )

        whole = self._density + 0.5 * paired(list(self._bends.values()), variances)
        local = gradients(whole + paired(self._slopes, shifts), self._inputs)
        through = gradients(paired(self._linear, pulls), sources)
        first = Program([*self._inputs, *variances, *shifts], local)
        return local, first, through, Program([*sources, *pulls], through)

    @np.errstate(all="ignore")
    def value_and_gradient(self, point: Array) -> tuple[float, Array]:
        mode = self.mode(point)
        if mode is None:
            return -inf, np.full(len(point), np.nan)
        (local, of_rows, through, of_maps), count = self._adjoints, len(self.coordinates.symbols)
        lower = np.tril(linalg.lapack.dpotri(mode.factor, lower=True)[0])
        inverse, designs = lower + np.tril(lower, -1).T, mode.designs
        spread, bends = [inverse @ design for design in designs], self._curvatures(mode.arguments)
        variances = [
            np.einsum("ij,ij->j", spread[j], designs[k]).reshape(shape_of(self._symbols[j].axes))
            for j, k in bends
        ]

        def adjoints(shift: Array) -> tuple[list[Array], list[Array]]:
            shifts = self._shaped([shift @ design for design in designs])
            arrays = of_rows(*mode.arguments, *variances, *shifts)
            pairs = enumerate(zip(arrays[count:], local[count:], strict=True))
            return arrays[:count], [self._flat(array, x, k) for k, (array, x) in pairs]

        # The mode moves with the parameters, and the log determinant with the mode.
        slopes, tilted = self._value_and_slopes(mode.arguments)[1], adjoints(0 * mode.latents)[1]
        shift = np.asarray(sum(x @ (a - b) for x, a, b in zip(spread, tilted, slopes, strict=True)))
        direct, by_predictor = adjoints(shift)
        pulls = []
        for j, p in enumerate(self._predictors):
            by_design = np.column_stack([mode.latents, shift]) @ np.array(
                [by_predictor[j], slopes[j]]
            )
            for k in (k for first, k in bends if first == j):
                by_design += spread[k] * bends[j, k]
            for x, pull in ((p.offset, by_predictor[j]), (p.design, by_design)):
                axes = (self.axis, *p.axes)[x is p.offset :]
                absent = tuple(k for k, axis in enumerate(axes) if axis not in x.axes)
                kept = [axis for axis in axes if axis in x.axes]
                pulls.append(arrange(pull.reshape(shape_of(axes)).sum(absent), kept, x.axes))
        indirect = of_maps(*mode.arguments[:count], *pulls)
        flat = self.coordinates.flat
        return self.value(point), flat(local[:count], direct) + flat(through, indirect)

    def unpacked(self, latents: Array, lead: Axes = ()) -> dict[Expression, Expression]:
        """From flat latents, over `lead` and then the axis, to each symbol's values."""
        flat = constant(latents, (*lead, self.axis))
        return {x: op.take(flat, {self.axis: places}) for x, places in self.selectors.items()}

    def modes(self, point: Array) -> dict[Expression, Expression]:
        mode = self.mode(point)
        return self.unpacked(mode.latents if mode else np.full(self.axis.size, np.nan))

    def integrand(self, point: Array) -> float:
        """The joint log density at the mode."""
        mode = self.mode(point)
        return -inf if mode is None else mode.value - self.axis.size * LOG_ROOT_TWO_PI

    def covariance_factor(self, point: Array) -> Array:
        """Its rows are independent departures from the mode, of one standard deviation each."""
        mode = self.mode(point)
        if mode is None:
            return np.full((self.axis.size,) * 2, np.nan)
        return np.asarray(linalg.solve_triangular(mode.factor, np.eye(self.axis.size), lower=True))


def _is_standard(model: BoundModel, unknown: Unknown) -> bool:
    line = model.variable_of(unknown)
    if line is None or line.distribution.family is not NORMAL or unknown.pins is not None:
        return False
    mu, sigma = (line.distribution.arguments[name] for name in ("mu", "sigma"))
    is_whole = model.ranges[unknown.symbol] == (-inf, inf) and np.all(line.weight.detail == 1)
    return bool(is_whole and mu.equals(0) and sigma.equals(1) and unknown.support.kind == "real")


def _cuts(line: RandomVariable, latents: Sequence[Expression]) -> list[Expression] | None:
    """The largest parts that are linear in the latents, if the rest works element by element."""
    roots = [line.value, *line.inputs()]
    is_linear = linear_parts(roots, latents)
    above = postorder(roots, stop=lambda x: is_linear.get(x, True))
    reached = [x for x in above if x in is_linear]
    is_by_element = all(is_linear[x] or x.operation in ELEMENTWISE for x in reached)
    cuts = [x for x in reached if is_linear[x]]
    return cuts if is_by_element and all(set(x.axes) <= set(line.axes) for x in cuts) else None


def dense_integral(model: BoundModel, coordinates: Coordinates) -> DenseIntegral | None:
    """Takes a standardised model; None if it is not of this form."""
    latents = [unknown.symbol for unknown in model.latents]
    starts = np.cumsum([0, *(size_of(x.axes) for x in latents)])
    axis = Axis(STATE, " latent", int(starts[-1]))
    if axis.size > _MOST_LATENTS or not all(_is_standard(model, u) for u in model.latents):
        return None
    selectors = {
        x: constant(np.arange(start, end).reshape(shape_of(x.axes)), x.axes)
        for x, start, end in zip(latents, starts, starts[1:], strict=False)
    }
    predictors, density = list[_Predictor](), ZERO
    for line in model.observed:
        cuts = _cuts(line, latents)
        if cuts is None or (cuts and axis.size * size_of(line.axes) > _MOST_ENTRIES):
            return None
        holes = {
            x: symbol(f"predictor {len(predictors) + k}", line.axes) for k, x in enumerate(cuts)
        }
        pointwise = pointwise_density(line.substituted(holes), model.ranges)
        density = density + op.substitute(op.total(pointwise, line.axes), coordinates.values)
        for cut, hole in holes.items():
            offset = op.substitute(cut, dict.fromkeys(latents, ZERO))
            parts = op.substitute_all([offset, _design(cut, selectors, axis)], coordinates.values)
            predictors.append(_Predictor(hole, *parts))
    return DenseIntegral(coordinates, axis, selectors, predictors, density) if predictors else None


def _design(x: Expression, selectors: Values, axis: Axis) -> Expression:
    """The slope of a linear expression along each latent, by reverse mode twice."""
    weight, present = symbol("weight", x.axes), [s for s in selectors if s in symbols_in(x)]
    directions = [symbol(f"direction {k}", source.axes) for k, source in enumerate(present)]
    pulled = zip(gradients(op.contract(x, weight, x.axes), present), directions, strict=True)
    (pushed,) = gradients(op.add_all(op.contract(g, v, v.axes) for g, v in pulled), [weight])
    units = (op.equal(selectors[source], op.positions(axis)) for source in present)
    return op.substitute(pushed, dict(zip(directions, units, strict=True)))
