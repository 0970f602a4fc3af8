"""What `Story.exact` returns."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import BATCH, Axes, Axis
from genstory.algebra.expression import Expression, symbols_in
from genstory.binder.resolve.script import Script
from genstory.data.columns.table import Table
from genstory.errors import GenstoryError, encodable, printable
from genstory.exact.conjugate.findings import Finding, findings, log_evidence
from genstory.exact.forms.conditionals import ConditionalPosterior, Solution
from genstory.exact.forms.derivation import Derivation, derivation
from genstory.exact.forms.layout import Values
from genstory.exact.forms.marginals import Marginal
from genstory.exact.grid.enumerated import Masses, enumerated
from genstory.exact.sampling import no_closed_form
from genstory.model.bound import BoundModel
from genstory.model.labelling import labelled
from genstory.names import Named
from genstory.results import Portable

if TYPE_CHECKING:
    from genstory.exact.grid.finite import Finite
    from genstory.exact.grid.quadrature import Integral, Numerical
    from genstory.probability.table import Table as Probabilities
    from genstory.results import Number

type Index = int | tuple[int, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Exact(Portable, Mapping[str, Any]):
    """A mapping from each name to the frozen SciPy distribution of its marginal posterior.

    A name with no closed form has no entry, and `reasons` says why.

    >>> import genstory as gs
    >>> exact = gs.Story("θ ~ Beta(2, 2); x ~ Bernoulli(θ)").exact({"x": list("HHTHT")})
    >>> exact.labels["theta"], exact.mle["θ"], round(exact.log_evidence, 4)
    ('Beta(5, 4)', 0.6, -3.843)
    """

    _script: Script
    _model: BoundModel
    _make_story: Callable[..., Any]
    _table: Table | None
    _findings: tuple[Finding, ...]

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __getitem__(self, name: str) -> Any:
        if name not in self and name in self.reasons:
            raise KeyError(self.reasons[name])
        return self._marginals[name].frozen()

    def __contains__(self, name: object) -> bool:
        return name in self._marginals

    def __iter__(self) -> Iterator[str]:
        return iter(self._marginals)

    def __len__(self) -> int:
        return len(self._marginals)

    @property
    def _parts(self) -> list[ConditionalPosterior]:
        solutions = (finding.solution for finding in self._findings if finding.solution)
        return [part for solution in solutions for part in solution.parts]

    @cached_property
    def _finite(self) -> "Finite | None":
        return enumerated(self._model)

    @property
    def table(self) -> "Probabilities | None":
        """The joint posterior of a story whose unknowns are all discrete and finite; else None.

        >>> import genstory as gs
        >>> story = gs.Story("n ~ DiscreteUniform(1, 3); k ~ Binomial(n, 0.5)")
        >>> story.exact({"k": [2]}).table.values.round(2).tolist()
        [0.0, 0.4, 0.6]
        """
        return self._finite.table if self._finite else None

    @property
    def _unsolved(self) -> list[Finding]:
        if self._finite:
            return []
        return [finding for finding in self._findings if not finding.solution]

    @cached_property
    def _marginals(self) -> Named[Marginal | Masses]:
        if self._finite:
            return Named(
                (u.name, Masses(self._finite.distributions(u))) for u in self._model.unknowns
            )
        distributions: dict[str, Marginal | None] = {}
        with np.errstate(all="ignore"):
            part_of = {}
            for part in self._parts:
                for unknown, distribution in part.marginals().items():
                    distributions[unknown.name], part_of[unknown.symbol] = distribution, part
            reported = self._model.filled.reported
            for quantity in (q for q in reported if q.name not in distributions):
                (source, *others) = {part_of.get(x) for x in symbols_in(quantity.value)} or {None}
                if source and not others:
                    distributions[quantity.name] = source.marginal_of(quantity.value, quantity.axes)
        return Named(
            (q.name, marginal) for q in reported if (marginal := distributions.get(q.name))
        )

    @property
    def labels(self) -> Named[str]:
        """Each posterior in a few words, such as "Beta(5, 4)"."""
        return Named((name, str(distribution)) for name, distribution in self._marginals.items())

    def _element(self, name: str, index: Index) -> Marginal | Masses | None:
        if name not in self:
            return None
        distribution, place = self._marginals[name], index if isinstance(index, tuple) else (index,)
        inside = all(-n <= k < n for k, n in zip(place, distribution.shape, strict=False))
        if len(place) != len(distribution.shape) or not inside:
            fix = "Give one position, from 0, for each axis."
            raise GenstoryError(
                f"{name} has shape {distribution.shape}, and no element {place}.", fix=fix
            )
        return distribution.element(place)

    def label(self, name: str, index: Index = ()) -> str | None:
        """The posterior of the element at those positions, in a few words.

        >>> import genstory as gs
        >>> gs.Story("y ~ Categorical(p)").exact({"y": list("abcc")}).label("p", 2)
        'Beta(3, 4)'
        """
        distribution = self._element(name, index)
        return None if distribution is None else str(distribution)

    def marginal(self, name: str, index: Index = ()) -> Any:
        """The frozen distribution of the element at those positions; None if it has no closed form.

        >>> import genstory as gs
        >>> exact = gs.Story("y ~ Categorical(p)").exact({"y": list("abcc")})
        >>> round(float(exact.marginal("p", 2).mean()), 4)
        0.4286
        """
        distribution = self._element(name, index)
        return None if distribution is None else distribution.frozen()

    def _reported(self, values: Values, batch: Axes = ()) -> dict[str, tuple[Expression, Axes]]:
        return {
            q.name: (op.substitute(q.value, values), (*batch, *q.axes))
            for q in self._model.filled.reported
            if all(x in values for x in symbols_in(q.value))
        }

    def _point(self, kind: str) -> dict[str, tuple[Expression, Axes]]:
        sources = [self._finite] if self._finite else self._findings
        values = {x: v for source in sources for x, v in getattr(source, kind).items()}
        reported = self._reported(values).items()
        return {name: pair for name, pair in reported if not np.isnan(pair[0].detail).all()}

    def _labelled(self, quantities: Mapping[str, tuple[Expression, Axes]]) -> "Named[Number]":
        return Named(
            (name, labelled(self._model, x.array(axes), axes, name) if axes else float(x.detail))
            for name, (x, axes) in quantities.items()
        )

    @property
    def mle(self) -> "Named[Number]":
        """The closed-form MLEs, whatever the priors. NaN marks an element with no one maximum."""
        return self._labelled(self._point("mle"))

    @property
    def map(self) -> "Named[Number]":
        """The closed-form MAPs. NaN marks an element with no one maximum."""
        return self._labelled(self._point("map"))

    @cached_property
    def log_evidence(self) -> float | None:
        """log P(observed); None if a block has no closed form or an improper prior."""
        if self._finite:
            return self._finite.log_evidence
        return log_evidence(self._model, self._findings)

    @property
    def reasons(self) -> Named[str]:
        """For each unknown with no closed form, why."""
        return Named(
            (unknown.name, f"{unknown.name} has no closed form: {finding.reason}.")
            for finding in self._unsolved
            for unknown in finding.block.unknowns
        )

    @cached_property
    def derivations(self) -> tuple[Derivation, ...]:
        """The update rules, with these data's numbers in them."""
        with np.errstate(all="ignore"):
            return tuple(
                derivation(
                    {u.name: distribution for u, distribution in part.marginals().items()},
                    part.steps(),
                )
                for part in self._parts
            )

    @cached_property
    def _integrals(self) -> "tuple[Integral, ...]":
        from genstory.exact.grid.quadrature import integrate

        open_blocks = (finding.block for finding in self._unsolved if finding.has_plain_density)
        return tuple(integral for block in open_blocks if (integral := integrate(block)))

    @property
    def quadrature(self) -> "Named[Numerical]":
        """Posteriors by numerical integration, of blocks of one or two numbers with no closed form.

        >>> import genstory as gs
        >>> exact = gs.Story("r ~ Gamma(2, 1); k ~ Poisson(r + 1)").exact({"k": [2, 0, 5]})
        >>> "r" in exact, round(exact.quadrature["r"].mean, 3)
        (False, 1.485)
        """
        return Named(pair for integral in self._integrals for pair in integral.marginals.items())

    def _solutions(self, fix: str) -> list[Solution]:
        if self._finite:
            raise GenstoryError("this posterior is a table, exact.table, and no family.", fix=fix)
        for finding in self._findings:
            if finding.solution is None:
                raise no_closed_form(finding.block, finding.reason, fix)
        return [finding.solution for finding in self._findings if finding.solution]

    def sample(self, draws: int = 1000, seed: int | None = None) -> "Named[Number]":
        """Independent draws from the joint posterior, which keep the correlations between names.

        >>> import genstory as gs
        >>> gs.Story("x ~ Bernoulli(p)").exact({"x": [1, 0]}).sample(5, seed=1)["p"].shape
        (5,)
        """
        if not isinstance(draws, int | np.integer) or draws < 1:
            raise GenstoryError(f"draws is {draws!r}.", fix="Ask for a whole number, at least 1.")
        batch, rng = (Axis(BATCH, "draw", int(draws)),), np.random.default_rng(seed)
        values: Values = {}
        fix = "Draw with story.posterior."
        with np.errstate(all="ignore"):
            for solution in [self._finite] if self._finite else self._solutions(fix):
                values |= solution.draw(batch, rng)
        return self._labelled(self._reported(values, batch))

    def predictive(self, new: object = None) -> Named[Any]:
        """For each observed name, the frozen distribution of a new value in each row of `new`.

        `new` holds the columns that the line uses; it is not needed if the line uses none. A name
        has no entry if one of those is lacking, or if its predictive has no closed form.

        >>> import genstory as gs
        >>> exact = gs.Story("x ~ Bernoulli(p)").exact({"x": [1, 1, 1]})
        >>> round(float(exact.predictive()["x"].pmf(1)), 4)
        0.8
        """
        from genstory.exact.predictive import predictive

        return predictive(self._script, self._model, self._table, new)

    def update(self, more_data: object) -> "Exact":
        """The closed forms after more rows, as from one fit on all the data.

        Labels may be new. Codings and standardising constants stay those of the first data.

        >>> import genstory as gs
        >>> exact = gs.Story("x ~ Bernoulli(p)").exact({"x": list("HHT")})
        >>> exact.update({"x": list("HT")}).labels["p"]
        'Beta(4, 3)'
        """
        from genstory.exact.updating import extended

        if self._model.partitions:
            self._solutions("Fit the story to all the partitions.")  # raises, since there are none
        table, model = extended(self._script, self._model, self._table, more_data)
        return Exact(self._script, model, self._make_story, table, tuple(findings(model)))

    @cached_property
    def story(self) -> Any:
        """The story with the posterior as its prior.

        >>> import genstory as gs
        >>> print(gs.Story("x ~ Bernoulli(p)").exact({"x": list("HHT")}).story)
        p ~ Beta(3, 2)
        x ~ Bernoulli(p)
        """
        from genstory.exact.posterior_story import posterior_story

        solutions = self._solutions("Fit the first story to all the data.")
        return posterior_story(self._script, self._model, self._table, solutions, self._make_story)

    def __repr__(self) -> str:
        lines = [rule.text for rule in self.derivations]
        derived = {name for rule in self.derivations for name in rule.names}
        lines += [
            printable(f"{name} | data ~ {distribution}")
            for name, distribution in self._marginals.items()
            if name not in derived
        ]
        lines += [str(self.table)] if self._finite else []
        for finding in self._unsolved:
            message = no_closed_form(finding.block, finding.reason, "").message
            lines.append(printable(message[0].upper() + message[1:]))
        if self.log_evidence is not None:
            lines.append(f"log evidence = {self.log_evidence:.6g}")
        return encodable("\n".join(lines))

    def _repr_latex_(self) -> str | None:
        if self.reasons or not self.derivations:
            return None
        return "\n".join(f"$$\n{rule.latex}\n$$" for rule in self.derivations)
