"""What stands between the brackets of `P(y = 1 | x)` or `p(x | θ)`."""

from dataclasses import dataclass

from genstory.notation.terms import (
    label_of,
)
from genstory.syntax.operators import PROBABILITIES
from genstory.syntax.tree import Binary, Call, Conditional, Name, Node

_HEADS = (*PROBABILITIES, "f", "π", "pi", "g", "q", "ξ")


@dataclass(frozen=True)
class Event:
    """What stands between the brackets of a P."""

    subjects: tuple[Node, ...]
    given: tuple[Node, ...]
    sign: str = ""
    value: Node | None = None


def event_of(node: Node) -> Event | None:
    if (
        not isinstance(node, Call)
        or node.name.partition("_")[0] not in _HEADS
        or not node.arguments
        or label_of(node.arguments[0]) is not None  # p(0), the start of a state
    ):
        return None
    inside = node.arguments[0]
    subjects, given = (
        (inside.subjects, inside.given) if isinstance(inside, Conditional) else (node.arguments, ())
    )
    match subjects:
        case (Binary("==" | "<=" | ">" | ">=" as sign, subject, value),):
            return Event((subject,), given, sign, value)
    variable = node.name.partition("_")[2]
    if variable.isupper() and subjects == (Name(variable.lower()),):  # f_X(x)
        return Event((Name(variable, span=node.span),), given, "==", subjects[0])
    return Event(subjects, given) if subjects else None
