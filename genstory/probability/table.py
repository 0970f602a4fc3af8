"""A joint or conditional distribution over discrete variables."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice, product
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np

from genstory.algebra.axes import Array
from genstory.data.columns.table import Label, as_label
from genstory.errors import GenstoryError, encodable, listed, printable, suggestion
from genstory.probability import checking
from genstory.probability.checking import TOLERANCE, Variables, heading

if TYPE_CHECKING:
    import xarray as xr

type Names = str | Sequence[str]
type Event = Mapping[str, Any]

_MOST_LINES, _MOST_COLUMNS = 40, 8


class Table:
    """P(the variables | those of them that are `given`). The last variable changes fastest.

    An event maps names to a value, or to a list of values of which any will do.

    >>> joint = Table([[0.1, 0.2], [0.3, 0.4]], {"X": [0, 1], "Y": ["no", "yes"]})
    >>> joint.condition("X")
    P(Y | X)
    X      Y=no     Y=yes
    0  0.333333  0.666667
    1  0.428571  0.571429
    """

    def __init__(
        self, values: Any, variables: Mapping[str, Iterable[Any]], given: Names = ()
    ) -> None:
        self._variables = checking.read_variables(variables)
        self._given = self._known(given)
        if len(self._given) == len(self._variables):
            raise GenstoryError("every variable is given.", fix="Leave one before the bar.")
        self._values = checking.read_values(values, self._variables)
        checking.check_sums(self._values, self._variables, self._given)

    @classmethod
    def _made(cls, values: Array, variables: Variables, given: Iterable[str]) -> "Table":
        table, fixed = cls.__new__(cls), set(given)
        table._values, table._variables = values, dict(variables)
        table._given = tuple(name for name in variables if name in fixed)
        if len(table._given) == len(variables):
            fix = "Leave one variable free; for one number use probability."
            raise GenstoryError("no variable would be left before the bar.", fix=fix)
        return table

    @property
    def variables(self) -> Variables:
        """Each variable's values."""
        return MappingProxyType(self._variables)

    @property
    def given(self) -> tuple[str, ...]:
        """The variables after the bar."""
        return self._given

    @property
    def values(self) -> Array:
        """A copy of the numbers; NaN where what is given has probability zero."""
        return self._values.copy()

    def to_xarray(self) -> "xr.DataArray":
        """The numbers with their labels.

        >>> Table([0.25, 0.75], {"X": "a b".split()}).to_xarray().sel(X="b").item()
        0.75
        """
        import xarray as xr

        coords = {name: list(labels) for name, labels in self._variables.items()}
        return xr.DataArray(self.values, coords, list(coords), heading(coords, self._given))

    def marginal(self, *names: str) -> "Table":
        """The others summed out. What is given stays given.

        >>> Table([0.1, 0.2, 0.3, 0.4], {"X": [0, 1], "Y": [0, 1]}).marginal("Y").values.round(9)
        array([0.4, 0.6])
        """
        kept = list(dict.fromkeys((*self._given, *self._known(names))))
        summed = self._summed(self._values, kept)
        order = [list(self._variables).index(name) for name in kept]
        variables = {name: self._variables[name] for name in kept}
        values = np.moveaxis(summed, order, range(len(kept))).reshape(_shape(variables))
        return Table._made(values, variables, self._given)

    def condition(self, /, *on: str | Event, **event: Any) -> "Table":
        """Given an event, `condition(Z=1)`, or given each value of variables, `condition("Z")`.

        >>> Table([0.1, 0.2, 0.3, 0.4], {"X": [0, 1], "Y": [0, 1]}).condition(Y=0).values.round(9)
        array([0.25, 0.75])
        """
        names = self._known([part for part in on if not isinstance(part, Mapping)])
        whole = _merged(*(part for part in on if isinstance(part, Mapping)), event)
        places = self._places(whole)
        if any(len(places[name]) > 1 for name in self._given if name in places):
            fix = "Give it one value, or multiply by its distribution first."
            raise GenstoryError("the table does not say how likely what is given is.", fix=fix)
        values, variables = self._values, dict(self._variables)
        for name, chosen in places.items():
            values = values.take(chosen, list(variables).index(name))
            variables[name] = tuple(variables[name][place] for place in chosen)
        given = {*self._given, *names}
        sums = self._summed(values, given)
        if not np.any(sums > 0):
            raise _impossible(whole)
        left = {n: labels for n, labels in variables.items() if n not in places or labels[1:]}
        with np.errstate(invalid="ignore"):
            return Table._made((values / sums).reshape(_shape(left)), left, given)

    def probability(
        self, event: Event | None = None, /, given: Event | None = None, **more: Any
    ) -> float:
        """Of an event, perhaps given another.

        >>> joint = Table([0.1, 0.2, 0.3, 0.4], {"X": [0, 1], "Y": [0, 1]})
        >>> round(joint.probability(X=1, given={"Y": 0}), 9)
        0.75
        """
        wanted, known = _merged(event or {}, more), _merged(given or {})
        places = self._places(known)
        for name in self._given:
            if len(places.get(name, ())) != 1:
                raise GenstoryError(
                    f"{heading(self._variables, self._given)} needs one value of {name}.",
                    fix=f"Pass given={{{name!r}: {self._variables[name][0]!r}}}.",
                )
        mask = self._mask(known)
        whole = self._values[mask].sum()
        if not whole > 0:
            raise _impossible(known)
        return float(self._values[mask & self._mask(wanted)].sum() / whole)

    def __mul__(self, other: "Table") -> "Table":
        """The chain rule. It takes each factor to be free of the variables that it lacks."""
        if not isinstance(other, Table):
            return NotImplemented
        mine, theirs = (set(t._variables) - set(t._given) for t in (self, other))
        if mine & theirs or (mine & set(other._given) and theirs & set(self._given)):
            first, second = (heading(t._variables, t._given) for t in (self, other))
            fix = "Each variable comes before the bar once, and no two depend on each other."
            raise GenstoryError(f"{first} {second} is not a distribution.", fix=fix)
        variables = {**self._variables, **other._variables} | self._variables
        left, right = self._over(variables), other._over(variables)
        values = np.where((left == 0) | (right == 0), 0.0, left * right)
        given = set(variables) - mine - theirs
        made = Table._made(values, variables, given)
        if not given and np.isnan(values).any():
            fix = "Define the conditional table for every case that can happen."
            raise GenstoryError("a factor is undefined in a case that can happen.", fix=fix)
        return made

    def bayes(self, prior: "Table", event: Event | None = None, /, **more: Any) -> "Table":
        """From this P(E | H) and a prior P(H), the posterior: P(H | E), or P(H | an event).

        >>> test = Table([[0.9, 0.1], [0.2, 0.8]], {"Ill": [0, 1], "Test": [0, 1]}, given="Ill")
        >>> round(test.bayes(Table([0.9, 0.1], {"Ill": [0, 1]}), Test=1).probability(Ill=1), 4)
        0.4706
        """
        if not isinstance(prior, Table) or not set(prior._variables) & set(self._given):
            fix = "Call it on a conditional table, with a Table over what that is given."
            raise GenstoryError("this is not a prior for the table.", fix=fix)
        joint, seen = prior * self, _merged(event or {}, more)
        if seen:
            return joint.condition(seen).marginal(*(n for n in prior._variables if n not in seen))
        return joint.condition(*(name for name in self._variables if name not in self._given))

    def expectation(self, of: str | Callable[[dict[str, Any]], float]) -> float:
        """Of a variable, or of a function of a dict of all the variables' values.

        >>> Table([0.5, 0.5], {"X": [1, 3]}).expectation(lambda v: v["X"] ** 2)
        5.0
        """
        weights, numbers = self._numbers(of)
        return float(weights @ numbers)

    def variance(self, of: str | Callable[[dict[str, Any]], float]) -> float:
        """As `expectation`.

        >>> Table([0.5, 0.5], {"X": [1, 3]}).variance("X")
        1.0
        """
        weights, numbers = self._numbers(of)
        return float(weights @ (numbers - weights @ numbers) ** 2)

    def independent(self, first: Names, second: Names, given: Names = ()) -> bool:
        """Whether P(first, second | given) is the product of its marginals, to nine digits.

        >>> Table([0.1, 0.1, 0.4, 0.4], {"X": [0, 1], "Y": [0, 1]}).independent("X", "Y")
        True
        """
        one, two = set(self._known(first)), set(self._known(second))
        fixed = {*self._known(given), *self._given}
        if not (one and two) or one & two or (one | two) & fixed:
            fix = "Name each variable once, and none that the table has after its bar."
            raise GenstoryError("these are not three separate sets of variables.", fix=fix)
        both, left, right, base = (
            self._summed(np.nan_to_num(self._values), fixed | names)
            for names in (one | two, one, two, set[str]())
        )
        return bool(np.allclose(both * base, left * right, rtol=TOLERANCE, atol=0))

    def __repr__(self) -> str:
        free = [name for name in self._variables if name not in self._given]
        names = [*self._given, *free]
        values = self.marginal(*free)._values
        last = self._variables[names[-1]]
        wide = len(names) > 1 and len(last) <= _MOST_COLUMNS
        down = names[:-1] if wide else names
        header = [*down, *([f"{names[-1]}={label}" for label in last] if wide else ["P"])]
        body = values.reshape(-1, len(header) - len(down))
        keys = islice(product(*(self._variables[name] for name in down)), _MOST_LINES)
        rows = [header] + [
            [*map(str, key), *("undefined" if np.isnan(p) else f"{p:.6g}" for p in numbers)]
            for key, numbers in zip(keys, body, strict=False)
        ]
        rows = [[encodable(printable(cell)) for cell in row] for row in rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.rjust, row, widths)) for row in rows]
        rest = [f"… and {len(body) - _MOST_LINES:,} more rows"] if len(body) > _MOST_LINES else []
        title = printable(heading(self._variables, self._given))
        return encodable("\n".join([title, *lines, *rest]))

    def _known(self, names: Names) -> tuple[str, ...]:
        chosen = list(names) if isinstance(names, list | tuple | set) else [names]
        for name in chosen:
            if not isinstance(name, str) or name not in self._variables:
                fix = suggestion(str(name), self._variables, f"It has {listed(self._variables)}.")
                raise GenstoryError(f"the table has no variable {name}.", fix=fix)
        return tuple(dict.fromkeys(map(str, chosen)))

    def _places(self, event: Event) -> dict[str, list[int]]:
        places = {}
        for name in self._known(list(event)):
            labels, value = self._variables[name], event[name]
            several = isinstance(value, Iterable) and not isinstance(value, str)
            wanted = [as_label(each) for each in (value if several else [value])]
            for label in wanted:
                if label not in labels:
                    fix = f"Its values are {listed(map(repr, labels))}."
                    raise GenstoryError(f"{name} is never {label!r}.", fix=fix)
            places[name] = sorted({labels.index(label) for label in wanted})
        return places

    def _mask(self, event: Event) -> Array:
        places = self._places(event)
        mask = np.zeros(self._values.shape, dtype=bool)
        chosen = (places.get(name, range(len(labels))) for name, labels in self._variables.items())
        mask[np.ix_(*(np.array(each, dtype=int) for each in chosen))] = True
        return mask

    def _summed(self, values: Array, kept: Iterable[str]) -> Array:
        stay = set(kept)
        over = tuple(place for place, name in enumerate(self._variables) if name not in stay)
        return np.asarray(values.sum(axis=over, keepdims=True))

    def _over(self, variables: Variables) -> Array:
        """The numbers, laid out to broadcast over more variables, with labels in their order."""
        values = self._values
        for place, (name, labels) in enumerate(self._variables.items()):
            if set(labels) != set(variables[name]):
                fix = f"One table has {listed(labels)}, the other {listed(variables[name])}."
                raise GenstoryError(f"the tables disagree about the values of {name}.", fix=fix)
            values = values.take([labels.index(label) for label in variables[name]], place)
        names = list(self._variables)
        values = values.transpose([names.index(name) for name in variables if name in names])
        return values.reshape([len(variables[name]) if name in names else 1 for name in variables])

    def _numbers(self, of: str | Callable[[dict[str, Any]], float]) -> tuple[Array, Array]:
        if self._given:
            fix = f"Fix it first, with condition({self._given[0]}=…)."
            raise GenstoryError(f"the answer depends on {listed(self._given)}.", fix=fix)
        table = self if callable(of) else self.marginal(of)
        weights = table._values.ravel()
        cells = zip(product(*table._variables.values()), weights, strict=True)
        cases = (dict(zip(table._variables, cell, strict=True)) for cell, p in cells if p > 0)
        outcomes: list[Any] = [of(case) if callable(of) else case[of] for case in cases]
        if any(isinstance(value, str) for value in outcomes):
            fix = "Pass a function that gives each label a number."
            raise GenstoryError("labels have no mean or variance.", fix=fix)
        return weights[weights > 0], np.array(outcomes, dtype=float)


def _shape(variables: Mapping[str, Sequence[Label]]) -> tuple[int, ...]:
    return tuple(map(len, variables.values()))


def _merged(*events: Event) -> dict[str, Any]:
    whole: dict[str, Any] = {}
    for event in events:
        if not isinstance(event, Mapping) or set(event) & set(whole):
            fix = 'Name each variable once, as in {"X": 1, "Y": [0, 2]}.'
            raise GenstoryError(f"{event!r} is not an event.", fix=fix)
        whole |= event
    return whole


def _impossible(event: Event) -> GenstoryError:
    text = ", ".join(f"{name}={value}" for name, value in event.items())
    fix = "Condition on something that can happen."
    return GenstoryError(f"{text} has probability zero, so nothing follows from it.", fix=fix)
