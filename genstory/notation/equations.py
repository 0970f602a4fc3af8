"""Gather a story's differential equations, and put their system wherever a solution is used.

`dC/dt = -k*C` and `C(0) = dose` are then no lines, and `C(time)` is one `Solution` node.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from genstory.errors import Span, StoryError, listed
from genstory.names import canonical
from genstory.notation.rates import refuse_touching_states, state_of
from genstory.syntax import tree
from genstory.syntax.printing import to_text
from genstory.syntax.tree import (
    Binary,
    Call,
    DefinitionStatement,
    DrawStatement,
    Local,
    Name,
    Node,
    Number,
    Solution,
    Unary,
)

MAXIMUM_STATES = 50
MAXIMUM_NODES = 20_000  # in a system's lines, with the definitions that they use written out
_TIME = Name("t")


@dataclass(frozen=True)
class Equations:
    statements: tuple[tree.Statement, ...]
    written: tuple[tuple[str, str, str], ...] = ()  # the lines taken out: name, text and meaning


def read_equations(statements: Sequence[tree.Statement], constants: Collection[str]) -> Equations:
    """
    >>> from genstory.syntax.parse import parse
    >>> story = parse("dC/dt = -k*C; C(0) = 1; y ~ Normal(C(time), s)")
    >>> [to_text(statement) for statement in read_equations(story, ()).statements]
    ['y ~ Normal(C(time), s)']
    """
    definitions = [line for line in statements if isinstance(line, DefinitionStatement)]
    has_step = "dt" in constants or any(line.target == Name("dt") for line in definitions)
    rates: dict[str, DefinitionStatement] = {}
    for line in definitions:
        state = state_of(line.target)
        is_a_quotient = has_step and isinstance(line.target, Binary)
        if state and not is_a_quotient and rates.setdefault(canonical(state), line) is not line:
            message = f"{state} already has a differential equation."
            raise StoryError(message, line.target.span, fix="Keep one of the two lines.")
    if not rates:
        return Equations(tuple(statements))
    targets = (t for s in statements for t in tree.as_sentence(s).left if isinstance(t, Name))
    refuse_touching_states(
        [line.value for line in rates.values()],
        [str(state_of(line.target)) for line in rates.values()],
        {*constants, *(target.name for target in targets)},
    )
    return _Systems(statements, rates).equations()


def _number(node: Node) -> float | None:
    match node:
        case Number(value):
            return value
        case Unary("-", Number(value)):
            return -value
    return None


def _mentions(root: Node) -> set[str]:
    return {canonical(x.name) for x in tree.walk(root) if isinstance(x, Name | Call | Local)}


class _Systems:
    def __init__(
        self, statements: Sequence[tree.Statement], rates: Mapping[str, DefinitionStatement]
    ) -> None:
        self.rates = rates
        self.names = {key: str(state_of(line.target)) for key, line in rates.items()}
        self.written = [(self.names[k], line, "differential equation") for k, line in rates.items()]
        self.starts: dict[str, tuple[float, Node]] = {}
        others = (line for line in statements if line not in rates.values())
        self.rest = [kept for line in others for kept in self._without_starts(line)]
        self.running = self._running_definitions()
        self._check()

    def _start_of(self, target: Node) -> tuple[str, float] | None:
        if isinstance(target, Call) and canonical(target.name) in self.rates:
            time = _number(target.arguments[0]) if len(target.arguments) == 1 else None
            return None if time is None else (canonical(target.name), time)
        return None

    def _note(self, target: Node, value: Node) -> None:
        state, time = self._start_of(target) or ("", 0.0)
        if state in self.starts:
            message = f"{self.names[state]} already has a start."
            raise StoryError(message, target.span, fix="Keep one of the two lines.")
        self.starts[state] = time, value

    def _without_starts(self, line: tree.Statement) -> Iterator[tree.Statement]:
        """A start that is drawn becomes an unknown, named `u(0)`."""
        if isinstance(line, DefinitionStatement) and (start := self._start_of(line.target)):
            self._note(line.target, line.value)
            self.written.append((self.names[start[0]], line, "start"))
        elif isinstance(line, DrawStatement) and any(map(self._start_of, line.targets)):
            once = () if Call("once") in line.modifiers else (Call("once", span=line.span),)
            for target in line.targets:
                if self._start_of(target):
                    name = Name(to_text(target), span=target.span)
                    self._note(target, name)
                    yield replace(line, targets=(name,), modifiers=(*line.modifiers, *once))
                else:
                    yield replace(line, targets=(target,))
        else:
            yield line

    def _running_definitions(self) -> dict[str, DefinitionStatement]:
        """Those that change with the time: they use a state as it runs, or t on a rate's behalf."""
        lines = {
            canonical(line.target.name): line
            for line in self.rest
            if isinstance(line, DefinitionStatement) and isinstance(line.target, Name)
        }
        behind = set[str]().union(*(_mentions(line.value) for line in self.rates.values()))
        running: dict[str, DefinitionStatement] = {}
        for _ in lines:
            behind = behind.union(*(_mentions(lines[k].value) for k in behind & lines.keys()))
        for _ in lines:
            for key, line in lines.items():
                bare = {canonical(name.name) for name in tree.names_in(line.value)}
                if bare & {*self.rates, *running} or (key in behind and "t" in bare):
                    running.setdefault(key, line)
        self.rest = [line for line in self.rest if line not in running.values()]
        self.written += [
            (to_text(x.target), x, "definition, at any time") for x in running.values()
        ]
        return running

    def _check(self) -> None:
        for number, (key, line) in enumerate(self.rates.items()):
            name, span = self.names[key], line.target.span
            if number == MAXIMUM_STATES:
                message = f"the story has more than {MAXIMUM_STATES} differential equations."
                raise StoryError(message, span, fix="Merge some of the states.")
            if key not in self.starts:
                fix = f"Add {name}(0) = 1, {name}(0) = a parameter, or {name}(0) ~ a prior."
                raise StoryError(f"{name} has no start: {name}(0) is lacking.", span, fix=fix)
        targets = (x.target for x in self.rest if isinstance(x, DefinitionStatement))
        for target in filter(self._is_changing, targets):
            message = f"{to_text(target)} already follows a differential equation."
            fix = "Keep one of the two lines. A start's time is a number, as in u(0) = 1."
            raise StoryError(message, target.span, fix=fix)

    def _is_changing(self, node: Node) -> bool:
        return isinstance(node, Name | Call) and canonical(node.name) in {
            *self.rates,
            *self.running,
        }

    def _written_out(
        self, root: Node, state: Callable[[str, Span], Node], time: Node, seen: tuple[str, ...] = ()
    ) -> Node:
        """With the running definitions inlined, and these in place of the states and of t."""

        def put(node: Node) -> Node:
            if node == _TIME:
                return replace(time, span=node.span)
            if not (isinstance(node, Name | Call) and self._is_changing(node)):
                return node
            key = canonical(node.name)
            if isinstance(node, Call) and node.arguments != (time,):
                inside = (x for x in tree.walk(*node.arguments) if isinstance(x, Local))
                if not node.arguments[1:] and set(inside) - {time}:  # N(1 - N/K) is a product
                    factor = put(Name(node.name, span=node.span))
                    return Binary("*", factor, node.arguments[0], span=node.span)
                return self._start_value(node, "A rate uses the states as they are now")
            if key in self.rates:
                return state(key, node.span)
            if key in seen:
                fix = "Use another name on one side."
                raise StoryError(f"{node.name} depends on itself.", node.span, fix=fix)
            return _limited(self._written_out(self.running[key].value, state, time, (*seen, key)))

        return tree.rewrite(root, put)

    def _start_value(self, call: Call, why: str, seen: tuple[str, ...] = ()) -> Node:
        start = self._start_of(call)
        if start is None or start[1] != self.starts[start[0]][0] or start[0] in seen:
            fix = f"{why}, or their starts."
            raise StoryError(f"{to_text(call)} cannot be used here.", call.span, fix=fix)

        def put(node: Node) -> Node:
            if isinstance(node, Call) and self._is_changing(node):
                return self._start_value(node, "A start uses the other states'", (*seen, start[0]))
            return self._outside(node)

        return _limited(tree.rewrite(self.starts[start[0]][1], put))

    def _solution(self, key: str, time: Node, span: Span) -> Node:
        def local(state: str, at: Span) -> Node:
            return Local(self.names[state], span=at)

        rates = {k: self._written_out(x.value, local, Local("t")) for k, x in self.rates.items()}
        members = {key}
        for _ in rates:
            links = (_mentions(rate) & rates.keys() | {k} for k, rate in rates.items())
            members = members.union(*(link for link in links if link & members))
        keys, origin = [k for k in rates if k in members], self.starts[key][0]
        if late := [k for k in keys if self.starts[k][0] != origin]:
            raise StoryError(
                f"{listed(self.names[k] for k in (key, *late))} start at different times.",
                self.starts[late[0]][1].span,
                fix="Give the states of one system their values at one time.",
            )
        firsts = (Call(self.names[k], (Number(origin),), span=span) for k in keys)
        return _limited(
            Solution(
                self.names[key],
                time,
                origin,
                tuple(local(k, span) for k in keys),
                tuple(rates[k] for k in keys),
                tuple(self._start_value(first, "") for first in firsts),
                span=span,
            )
        )

    def _outside(self, node: Node) -> Node:
        """A node of a line that is no differential equation."""
        if not (isinstance(node, Name | Call) and self._is_changing(node)):
            return node
        key = canonical(node.name)
        if isinstance(node, Name) or len(node.arguments) != 1 or node.keywords:
            raise StoryError(
                f"{node.name} changes with the time, and this does not say when it is meant.",
                node.span,
                fix=f"Write {node.name}(time), with a column of times or a number.",
            )
        (time,) = node.arguments
        if key in self.running:
            value = self.running[key].value
            return self._written_out(value, lambda k, at: self._solution(k, time, at), time, (key,))
        is_start = _number(time) == self.starts[key][0]
        return self._start_value(node, "") if is_start else self._solution(key, time, node.span)

    def _resolved(self, line: tree.Statement) -> tree.Statement:
        """A column that is drawn may have a state's name, as in I ~ Poisson(I(day))."""
        if not isinstance(line, DrawStatement):
            return tree.rewrite(line, self._outside)
        # A family may share a state's name too, as N does.
        distribution = line.distribution and _inside(line.distribution, self._outside)
        modifiers = tuple(_inside(call, self._outside) for call in line.modifiers)
        return replace(line, distribution=distribution, modifiers=modifiers)

    def equations(self) -> Equations:
        statements = tuple(map(self._resolved, self.rest))
        solutions = (x for x in tree.walk(*statements) if isinstance(x, Solution))
        used = set[str]().union(*(_mentions(state) for x in solutions for state in x.states))
        for key, line in self.rates.items():
            if key not in used:
                name = self.names[key]
                fix = f"Use its solution in a draw, as in y ~ Normal({name}(time), sigma)."
                raise StoryError(f"no line uses {name}.", line.target.span, fix=fix)
        in_order = sorted(self.written, key=lambda entry: entry[1].span.start)
        return Equations(statements, tuple((a, to_text(line), c) for a, line, c in in_order))


def _inside(call: Call, rule: Callable[[Node], Node]) -> Call:
    return replace(
        call,
        arguments=tuple(tree.rewrite(x, rule) for x in call.arguments),
        keywords=tuple(tree.rewrite(x, rule) for x in call.keywords),
    )


def _limited(root: Node) -> Node:
    for count, _ in enumerate(tree.walk(root)):
        if count > MAXIMUM_NODES:
            message = f"written out, this system has more than {MAXIMUM_NODES:,} operations."
            raise StoryError(message, root.span, fix="Use fewer definitions in its rates.")
    return root
