"""Points that may lie beside another peak: the images of a known one, and draws from the prior."""

from collections.abc import Iterator, Mapping
from itertools import combinations, cycle, islice

import numpy as np

from genstory.algebra.axes import BATCH, Array, Axis, size_of
from genstory.algebra.expression import Expression, postorder, symbols_in
from genstory.algebra.intervals import Range
from genstory.algebra.linear import is_affine
from genstory.algebra.operation import Op
from genstory.algebra.ranges import value_range
from genstory.inference.optimize.newton import NewtonResult
from genstory.model.bound import BoundModel, Unknown
from genstory.plan.curvature.folds import may_have_modes
from genstory.plan.density.coordinates import Coordinates
from genstory.plan.density.matching import INVERSE_LINKS, mask_of, values_at
from genstory.plan.modes import ModePlan

_MOST_PARTS = 12  # unknowns, or elements of short vectors, that are negated and swapped
_MOST_SCANNED = 3  # among more coordinates, a move of one alone seldom leads anywhere
_FACTORS = np.geomspace(1 / 4, 16, 24)
AT_ZERO, _FROM_ZERO = 1e-8, np.geomspace(1e-3, 16, 141)
_INWARDS = np.linspace(-6, 6, 25)
_REMOTE = 8.0  # a log or a logit past which a peak is on its bound
_SCATTERED, _STRIDES = 256, (0.8191725134, 0.6710436067, 0.5497004779)
_MANY_ELEMENTS = 100  # with fewer, a singular covariance may be a second peak
_PRODUCTS = frozenset({Op.MULTIPLY, Op.CONTRACT, Op.RENAME, Op.STACK})
_MOST_PAIRS = 45  # of changes that are made together


def curved_symbols(model: BoundModel) -> set[Expression]:
    """The unknowns in arguments that are no monotone function of something linear; and those
    in the prior of such a latent, if it may have several modes."""
    arguments = (
        x
        for variable in model.variables
        for x in variable.distribution.expressions()
        if not (size_of(variable.axes) > _MANY_ELEMENTS and is_scaled_correlation(model, x))
    )
    curved = set(symbols_in(*(x for x in arguments if not _is_linked(x, model.ranges))))
    folded = (u for u in model.latents if u.symbol in curved and may_have_modes(model, u))
    priors = filter(None, (model.variable_of(u) for u in folded if not u.is_discrete))
    return curved | set(symbols_in(*(x for prior in priors for x in prior.inputs())))


def is_scaled_correlation(model: BoundModel, x: Expression) -> bool:
    """As `diag(tau)·R·diag(tau)` is, which only gives a covariance other coordinates."""
    unknowns = model.unknowns_in([x])
    scales = [unknown for unknown in unknowns if unknown.support.kind != "correlation"]
    return (
        len(unknowns) == len(scales) + 1
        and all(model.ranges[scale.symbol][0] >= 0 and not scale.is_latent for scale in scales)
        and all(part.operation in _PRODUCTS for part in postorder([x]) if part.arguments)
    )


def _is_linked(x: Expression, known: Mapping[Expression, Range]) -> bool:
    while not is_affine(x):
        moving = [part for part in x.arguments if not part.is_constant]
        softmax = x.operation == Op.SUBTRACT and x.arguments[1].operation == Op.LOGSUMEXP
        scaled = x.operation in (Op.MULTIPLY, Op.DIVIDE) and len(moving) == 1 and not moving[0].axes
        exposed = x.operation == Op.MULTIPLY and len(moving) == 1 and moving[0].operation == Op.EXP
        folds = x.operation == Op.SQUARE and (x.axes or value_range(moving[0], known)[0] < 0)
        linked = x.operation in INVERSE_LINKS and not folds
        if not (softmax or scaled or exposed or linked):
            return False
        x = moving[0]
    return True


def _parts(coordinates: Coordinates) -> list[Array]:
    """The coordinates of each unknown; or each coordinate alone, if they are few."""
    places = np.arange(coordinates.size)
    whole = [places[part] for part in coordinates.slices if part.stop > part.start]
    single = [places[[k]] for part in whole if len(part) > 1 for k in part]
    return [*whole, *(single if len(whole) + len(single) <= _MOST_PARTS else [])][:_MOST_PARTS]


def _swapped(point: Array, *pairs: tuple[Array, Array]) -> Array:
    image = point.copy()
    for first, second in pairs:
        image[first], image[second] = point[second], point[first]
    return image


def _pairs(coordinates: Coordinates) -> list[tuple[Array, Array]]:
    scales = coordinates.is_transformed
    pairs = combinations(_parts(coordinates), 2)
    return [(one, other) for one, other in pairs if np.array_equal(scales[one], scales[other])]


def swaps(coordinates: Coordinates, point: Array) -> Iterator[Array]:
    """With two like parameters in each other's place, as two rates may be."""
    return (_swapped(point, pair) for pair in _pairs(coordinates))


def images(coordinates: Coordinates, point: Array) -> Iterator[Array]:
    """With one or two parameters negated, or all; or with two terms in each other's place."""
    parts, places = _parts(coordinates), np.arange(point.size)
    straight = [part for part in parts if not coordinates.is_transformed[part].any()]
    together = map(np.concatenate, islice(combinations(straight, 2), _MOST_PAIRS))
    for negated in (*parts, *together, places[~coordinates.is_transformed]):
        yield np.where(np.isin(places, negated), -point, point)
    if any(
        u.support.kind == "real" and value_range(u.support.lower)[0] < 0
        for u in _bounded(coordinates)
    ):
        values = values_at(coordinates, point)
        signed = {
            u.symbol: -values[u.symbol] for u in coordinates.unknowns if u.support.kind == "real"
        }
        opposite = coordinates.point_of(values | signed)
        yield np.where(np.isfinite(opposite), opposite, point)
    doubles = (
        pairs
        for pairs in combinations(_pairs(coordinates), 2)
        if len({int(part[0]) for pair in pairs for part in pair}) == 4
    )
    yield from (_swapped(point, *pairs) for pairs in islice(doubles, _MOST_PAIRS))


def _bounded(coordinates: Coordinates) -> Iterator[Unknown]:
    pairs = zip(coordinates.unknowns, coordinates.slices, strict=True)
    return (unknown for unknown, part in pairs if coordinates.is_transformed[part].any())


def along_axes(coordinates: Coordinates, point: Array, curved: Array) -> Iterator[Array]:
    """With one of the `curved` coordinates at each of many sizes, and of either sign."""
    places = np.flatnonzero(curved)
    for place in places if len(places) <= _MOST_SCANNED else ():
        is_at_zero = abs(point[place]) < AT_ZERO  # as on a kink, which has no size of its own
        factors = _FROM_ZERO if is_at_zero else _FACTORS * abs(point[place])
        sizes = np.outer((1, -1), factors).ravel()
        is_log = coordinates.is_transformed[place]
        logs = point[place] + np.log(_FACTORS[::2]) if abs(point[place]) < _REMOTE else _INWARDS
        for value in logs if is_log else sizes:
            yield np.where(np.arange(point.size) == place, value, point)


def scattered(coordinates: Coordinates, peak: NewtonResult, curved: Array) -> Array:
    """Rows with all the coordinates anywhere, or the `curved` ones, if those are few."""
    is_few = coordinates.size <= _MOST_SCANNED
    places, local = np.flatnonzero(curved | is_few), peak.local
    if not 0 < len(places) <= _MOST_SCANNED or local is None:
        return np.zeros((0, peak.point.size))
    is_log, here = coordinates.is_transformed[places], peak.point[places]
    errors = np.linalg.norm(local.directions / np.sqrt(np.abs(local.curvatures)), axis=1)[places]
    units = np.where(is_log | ~(errors < np.abs(here)), 1.0, np.abs(here))
    # An additive recurrence (Roberts 2018) covers a cube evenly, and each of its edges too.
    shares = 2 * (np.outer(np.arange(1, _SCATTERED + 1), _STRIDES[: len(places)]) % 1) - 1
    points = np.tile(peak.point, (_SCATTERED, 1))
    centres = np.where(is_log & (np.abs(here) < _REMOTE), here, 0.0)
    points[:, places] = centres + units * np.sinh(6 * shares) / 4
    return points


def prior_points(plan: ModePlan, point: Array, count: int) -> Array:
    """Draws from the priors, as rows. What has no proper prior stays as it is in `point`."""
    from genstory.library.families.sampling import can_draw, draw  # with all of scipy.stats

    coordinates, batch = plan.coordinates, (Axis(BATCH, "prior draw", count),)
    values, rng = values_at(coordinates, point), np.random.default_rng(3)
    drawn = set[Expression]()
    for variable in plan.model.variables:
        source = variable.symbol
        is_known = values.keys() >= set(symbols_in(*variable.inputs()))
        if source in values and variable.value is source and is_known:
            prior = variable.substituted({x: v for x, v in values.items() if x is not source})
            if can_draw(prior.distribution) and not symbols_in(*prior.inputs()):
                axes = (*batch, *variable.axes)
                values[source] = draw(prior.distribution, axes, rng, prior.truncation)
                drawn.add(source)
    if not drawn:
        return np.zeros((0, point.size))
    points = coordinates.point_of(values, batch)
    # Every other draw moves one unknown alone, which finds a second peak of its own prior.
    for row, source in zip(points[::2], cycle(x for x in values if x in drawn)):
        row[:] = np.where(mask_of(coordinates, {source}), row, point)
    return np.where(np.isfinite(points), points, point)
