"""What the solver of a model's differential equations did, in words."""

from collections import Counter
from collections.abc import Iterator

from genstory.algebra.dynamics.equations import Record
from genstory.algebra.dynamics.solver import BLOWS_UP, GIVES_UP, MOST_STEPS, UNDEFINED
from genstory.algebra.expression import postorder
from genstory.algebra.operation import Op
from genstory.errors import GenstoryError, Notice, listed
from genstory.model.bound import BoundModel

_WORDS = {
    BLOWS_UP: (
        "the solution for {} blows up",
        "Check the signs in the rates, and bound the parameters that make it grow.",
    ),
    UNDEFINED: (
        "a rate of {} has no value",
        "Check for a log, a root or a power of a state that reaches zero: max(u, 0) guards one.",
    ),
    GIVES_UP: (
        f"the solver for {{}} gives up, after {MOST_STEPS:,} steps or at too short a step,",
        "Bound the rates by constraints or priors, or smooth what makes them change abruptly.",
    ),
}


class SolverWatch:
    """Counts from the moment at which it is made."""

    def __init__(self, model: BoundModel) -> None:
        roots = [x for variable in model.variables for x in variable.inputs()]
        roots += [quantity.value for quantity in model.definitions]
        records = (x.detail[-1].record for x in postorder(roots) if x.operation == Op.SOLUTION)
        self._before = {record: (record.solved, record.failures.copy()) for record in records}

    def _counts(self) -> Iterator[tuple[Record, int, Counter[str]]]:
        for record, (solved, failures) in self._before.items():
            yield record, record.solved - solved, record.failures - failures

    def methods(self) -> Iterator[str]:
        for record, _, failures in self._counts():
            verb = "are" if record.names[1:] else "is"
            yield f"{listed(record.names)} {verb} solved by LSODA"
            if failures:
                yield "some trial values had no solution, and were passed over"

    def notices(self, consequence: str) -> Iterator[Notice]:
        for record, solved, failures in self._counts():
            for cause, count in failures.most_common(1):
                what, fix = _WORDS[cause]
                message = f"At {count:,} of {solved:,} trial values "
                message += f"{what.format(listed(record.names)).rstrip(',')}. {consequence} {fix}"
                yield Notice("solver", message)

    def refuse_failures(self) -> None:
        """For values that the user gave, or that a fit did."""
        for record, _, failures in self._counts():
            if failures and record.last:
                what, fix = _WORDS[record.last.cause]
                where = f"by t = {record.last.time:.4g}"
                message = f"at these values {what.format(listed(record.names))} {where}."
                raise GenstoryError(message, fix=fix)
