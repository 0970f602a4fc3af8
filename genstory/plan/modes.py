"""The plan for the MLE and the MAP of one block."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from genstory.algebra import operations as op
from genstory.algebra.axes import Array
from genstory.algebra.expression import Expression
from genstory.errors import Notice
from genstory.model.bound import BoundModel
from genstory.model.density import total_density
from genstory.plan.coordinates import Coordinates, coordinates_of, within_reach
from genstory.plan.objective import ExpressionObjective, Objective

type Values = Mapping[Expression, Expression]  # from symbols to constants


class Intractable(Exception):
    """The latents cannot be summed or integrated out. The message says why, for the user."""


@dataclass(frozen=True, eq=False)
class Marginal:
    """Continuous latents integrated out by a numerical method."""

    objective: Callable[
        [Expression], Objective
    ]  # the log likelihood plus a term in the coordinates
    modes: Callable[[Array], Values]  # the latents' conditional modes at a point


@dataclass(frozen=True, eq=False)
class ModePlan:
    """Likelihood, prior and penalty as separate terms in the parameters' coordinates."""

    model: BoundModel  # filled, with supports within reach
    coordinates: Coordinates
    likelihood: Expression | Marginal
    prior: Expression
    penalty: Expression
    methods: tuple[str, ...] = ()  # how latents were removed and what was made faster, in words
    latent_values: Values = field(default_factory=dict)  # summed-out latents' modes, in coordinates
    starts: Callable[[int], list[Values]] | None = None  # structural starts, from a seed
    collapse: Callable[[bool], Notice | None] | None = None  # if unbounded, given use of the prior

    def objective(self, term: Expression) -> Objective:
        """The log likelihood plus a term."""
        if isinstance(self.likelihood, Marginal):
            return self.likelihood.objective(term)
        return ExpressionObjective(self.coordinates, self.likelihood + term)


def mode_plan(block: BoundModel, fast: bool = True) -> ModePlan:
    """Takes a filled block whose parameters are all continuous."""
    model = within_reach(block)
    if model.latents:
        raise Intractable("latents are not supported yet")
    coordinates = coordinates_of(model.parameters)
    likelihood = op.add_all(total_density(draw, model.ranges) for draw in model.observed)
    prior = op.add_all(total_density(d, model.ranges) for d in model.draws if not d.is_observed)
    terms = op.substitute_all([likelihood, prior, model.penalty], coordinates.values)
    return ModePlan(model, coordinates, terms[0], terms[1], terms[2])
