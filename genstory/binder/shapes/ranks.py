"""How many axes each name has: a parameter is a scalar unless its use makes it more."""

import numpy as np

from genstory.binder.resolve.calls import DistributionCall
from genstory.binder.resolve.lines import Line, Start
from genstory.binder.resolve.scope import Scope
from genstory.binder.resolve.spread import is_square, with_explicit_spread
from genstory.binder.resolve.targets import base_name, is_reference
from genstory.errors import StoryError
from genstory.syntax import tree
from genstory.syntax.tree import Binary, Call, Index, Name, Node, Unary, Vector

MAXIMUM_RANK = 6
_MOST_CHANGES_A_NAME = 50  # far more than ranks that only rise could need, so they oscillate


class Ranks:
    """A fixed-point iteration over the lines, until no use asks for more. Rows are not counted."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.diagonals: set[Node] = set()  # the calls of diag that take a matrix
        self._settle()
        calls = (n for n in tree.walk(*scope.roots) if isinstance(n, Call) and n.name == "diag")
        if diagonals := {call for call in calls if self.rank(call.arguments[0]) == 2}:
            self.diagonals.update(diagonals)
            self._settle()  # afresh: until the matrix was known, each passed for a matrix itself

    def _settle(self) -> None:
        scope = self.scope
        self.of = dict.fromkeys((*scope.unknowns, *scope.definitions), 0)
        self.of |= {name: len(column.entry_shape) for name, column in scope.columns.items()}
        self.of |= {name: _constant_rank(value) for name, value in scope.script.constants.items()}
        self.distributions: dict[str, DistributionCall] = {}
        self.starts: dict[Start, DistributionCall] = {}
        self._asked = dict.fromkeys(scope.definitions, 0)
        self._known: dict[int, tuple[Node, int]] = {}  # until a rank next changes
        self._changes = 0
        before = None
        while before != self._changes:
            before = self._changes
            # Ranks travel forwards and needs backwards, each along a whole chain in one pass.
            for line in (*scope.lines, *reversed([*scope.definitions.values()])):
                self._line(line)
            for node in scope.extras:
                self._extra(node)

    def rank(self, node: Node) -> int:
        """The number of axes of the node's value; along the way, its operands' needs are noted."""
        if id(node) in self._known:
            return self._known[id(node)][1]
        before, rank = self._changes, self._rank(node)
        if before == self._changes:
            self._known[id(node)] = (node, rank)
        return rank

    def _raise(self, ranks: dict[str, int], name: str, rank: int) -> None:
        if rank > MAXIMUM_RANK:
            fix = "Check that each index and dot product is meant."
            span = self.scope.span_of(name)
            raise StoryError(f"the uses of {name} give it no one shape.", span, fix=fix)
        if rank != ranks[name]:
            ranks[name] = rank
            self._changes += 1
            self._known.clear()
        if self._changes > _MOST_CHANGES_A_NAME * len(self.of):
            fix = "Write its indexes out, as in w[j]."
            raise StoryError(
                f"the shape of {name} does not settle.", self.scope.span_of(name), fix=fix
            )

    def _rank(self, node: Node) -> int:
        match node:
            case Name(name):
                return 2 if self.scope.is_identity(node) else self.of.get(name, 0)
            case Vector(elements):
                return 1 + max(map(self.rank, elements))
            case Index(base):
                used = len(self.element_indexes(node))
                self.demand(base, used)
                return max(self.rank(base) - used, 0)
            case Unary(_, operand):
                return self.rank(operand)
            case Binary():
                return self._binary(node)
            case Call():
                return self._call(node)
            case tree.Solution():
                return max(map(self.rank, tree.children(node)))
            case tree.Applied(_, arguments):
                for argument in arguments:
                    self.rank(argument)
        return 0

    def element_indexes(self, node: Index) -> list[Node]:
        """The indexes that pick along an axis: not the row, nor the group of a column's value."""
        kinds = [self.scope.index_kind(index, None) for index in node.indexes]
        pairs = zip(node.indexes, kinds, strict=True)
        picking = [index for index, kind in pairs if kind not in ("row", "lag")]
        return [index for index in picking if not self.is_within(node.base, index)]

    def is_within(self, base: Node, index: Node) -> bool:
        """Whether base[index] is a column's value within a group."""
        scope = self.scope
        if not (isinstance(base, Name) and isinstance(index, Name) and index.name in scope.columns):
            return False
        line = scope.definitions.get(base.name)
        if line is None or line.indexes:
            return base.name in scope.columns
        if scope.unknowns_in(base):  # m = a + b*u, then m[county]
            sources = scope.sources_in(base)
            outcome = index.name in scope.variables or scope.vectors & {base.name, *sources}
            return not outcome and any(
                name in scope.columns and not scope.columns[name].is_scalar for name in sources
            )
        return any(
            scope.has_meaning(name.name) and name.name not in scope.script.constants
            for name in tree.names_in(*line.nodes())
        )

    def _binary(self, node: Binary) -> int:
        left, right = self.rank(node.left), self.rank(node.right)
        narrow = node.right if left else node.left
        if node.operator in ("+", "-") and (left == 0) != (right == 0):
            distribution = self._distribution_of(narrow)
            is_indexed = (
                distribution
                and not distribution.isotropic
                and self.scope.variables[base_name(narrow)].indexes
            )
            self.demand(
                narrow, 0 if is_indexed else self._rank_in_sum(narrow, node, max(left, right))
            )
        if node.operator != "·":
            return max(left, right)
        if (left == 0) != (right == 0):
            self.demand(self._nearest_factor(node) if right else narrow, 1)
        elif not left and self.scope.sources_in(node) <= self.scope.places.keys():
            for side in (node.left, node.right):  # W·z, with z ~ Normal(0, I)
                distribution = self._distribution_of(side)
                self.demand(side, int(bool(distribution and distribution.isotropic)))
        left, right = left or self.rank(node.left), right or self.rank(node.right)
        return left + right - 2 if left and right else max(left, right)

    def _rank_in_sum(self, term: Node, total: Binary, rank: int) -> int:
        """In `s^2*I + tau^2` and `(1 - rho)*I + rho` one number is added to every entry."""
        other = total.right if term is total.left else total.left
        if rank < 2 or self.rank(other) < 2:
            return rank
        capitals = any(name[0].isupper() for name in self.scope.unknowns_in(term))
        identity = any(map(self.scope.is_identity, tree.walk(other)))
        return 0 if (is_square(term) or identity) and not capitals else rank

    def is_scale(self, node: Node) -> bool:
        """Whether the node is a name whose own line keeps it from being negative."""
        distribution = self._distribution_of(node)
        support = distribution and distribution.family.support
        return bool(support and support.lower == 0 and support.kind != "simplex")

    def _distribution_of(self, node: Node) -> DistributionCall | None:
        return self.distributions.get(base_name(node)) if is_reference(node) else None

    def _nearest_factor(self, dot: Binary) -> Node:
        """In k*w·x, with no brackets, it is w that meets x."""
        left = dot.left
        if not (isinstance(left, Binary) and is_unbracketed_product(dot)):
            return left
        between_vectors = left.operator == "·" and self.rank(left.left)  # x·A·y
        return left.right if self.scope.unknowns_in(left.right) and not between_vectors else left

    def _factor_to_widen(self, node: Binary) -> Node | None:
        """Which side of a product takes the axis that the product needs, if that is clear."""
        sides = [side for side in (node.left, node.right) if self.scope.unknowns_in(side)]
        first_wins = node.operator in ("/", "^") or (node.operator == "·" and self.rank(node.right))
        if len(sides) == 2 and not first_wins:  # in tau*z, a positive tau is the scale
            scales = [self.is_scale(side) for side in sides]
            sides = [sides[scales.index(False)]] if sum(scales) == 1 else []
        return sides[0] if sides else None

    def _call(self, call: Call) -> int:
        function = self.scope.script.function(call)
        ranks = [self.rank(argument) for argument in call.arguments]
        inner = call.arguments[0]
        if self.scope.sums(call):
            sides = [f for f in factors_of(inner) if self.rank(f) or self.scope.unknowns_in(f)]
            for side in sides if len(sides) == 2 else ():  # sum(w*x) is a dot product
                self.demand(side, ranks[0] if is_reference(side) else 0)
            return 0
        if function.kind == "basis":
            return 1
        if function.kind == "vector":
            self.demand(inner, 0 if self.scope.open_indexes(inner) else 1)
            if function.name == "diag":
                return 1 if call in self.diagonals else 2
            return max(ranks[0], 1)
        if function.name == "crossprod":
            return 2 * ranks[0]
        reduces = function.name in ("min", "max") or (
            function.name == "mean" and not self.scope.is_of_columns(call)
        )
        return 0 if reduces and len(ranks) == 1 else max(ranks)

    def demand(self, node: Node, rank: int) -> None:
        """Give the node that many axes, if its unknowns allow."""
        match node:
            case Name(name) if name in self.scope.places:
                self._raise(self.of, name, max(self.of[name], rank))
            case Name(name) if name in self._asked:
                self._raise(self._asked, name, max(self._asked[name], rank))
            case Index(base) if rank:
                self.demand(base, rank + len(self.element_indexes(node)))
            case Unary(_, operand):
                self.demand(operand, rank)
            case Binary("+" | "-", left, right) if rank:
                for term in (left, right):
                    self.demand(term, self._rank_in_sum(term, node, rank))
            case Binary(operator, left, right) if rank and self.rank(node) < rank:
                if side := self._factor_to_widen(node):
                    other = right if side is left else left
                    self.demand(side, rank + (operator == "·" and self.rank(other) > 0))
            case Call(_, (argument,)) if self.scope.script.function(node).kind == "element":
                self.demand(argument, rank)
            case Call("where", (_, *choices)) | Call("min" | "max", (_, _) as choices):
                for choice in choices:
                    self.demand(choice, rank)

    def event_rank(self, line: Line) -> int:
        """The axes of the line's name that its left side does not index."""
        return self.rank(line.reference)

    def _line(self, line: Line) -> None:
        for start in line.starts:
            if start.line.distribution:
                self.starts[start] = with_explicit_spread(
                    self.scope, start.line.distribution, self.event_rank(line), self.rank
                )
                self._distribution(self.starts[start], line)
            elif start.line.value:
                self.demand(Name(start.line.name), rank := self.rank(start.line.value))
                if start.line.name in self.scope.definitions:
                    self._raise(self.of, start.line.name, max(self.of[start.line.name], rank))
        if line.value is not None:
            named = len(self.scope.target_indexes(line))
            named += 0 if self._consumes_indexes(line.value) else len(self.scope.free_indexes(line))
            self.demand(line.value, max(self._asked[line.name] - named, 0))
            least = self.of[line.name] if line.name in self.scope.recursions or line.starts else 0
            self._raise(self.of, line.name, max(least, named + self.rank(line.value)))
            return
        assert line.distribution is not None
        distribution = self.distributions[line.name] = with_explicit_spread(
            self.scope, line.distribution, self.event_rank(line), self.rank
        )
        self._distribution(distribution, line)
        for given in line.modifiers.values():
            for node in given.values():
                self.rank(node)

    def _consumes_indexes(self, node: Node) -> bool:
        return isinstance(node, Call) and self.scope.script.function(node).name == "softmax"

    def _distribution(self, distribution: DistributionCall, line: Line) -> None:
        target = line.reference
        self.demand(target, distribution.family.rank)
        for argument in distribution.arguments:
            node = distribution.given[argument.name]
            open_indexes = set(self.scope.open_indexes(node))
            runs_over_index = open_indexes.intersection(self.scope.free_indexes(line))
            self.demand(node, 0 if runs_over_index else argument.rank)
            spare = self.rank(node) - argument.rank
            self.demand(target, distribution.family.rank + spare if spare > 0 else 0)
        if distribution.isotropic:
            self.demand(distribution.given["mu"], min(self.event_rank(line), 1))
        for component in distribution.components:
            self._distribution(component, line)

    def _extra(self, node: Node) -> None:
        match node:
            case tree.DefinitionStatement(target, value):
                self.rank(target)
                self.rank(value)
            case tree.ConstraintStatement(Call("ordered", (vector,))):
                self.demand(vector, 1)
            case tree.ConstraintStatement(Binary("==", Call("margins", (table,)))):
                self.demand(table, 2)
            case tree.ConstraintStatement(condition):
                self.rank(condition)
            case _:
                self.rank(node)


def factors_of(node: Node) -> list[Node]:
    """What is multiplied together; divisors and signs apart."""
    match node:
        case Binary("*", left, right):
            return [*factors_of(left), *factors_of(right)]
        case Binary("/", inner) | Unary("-", inner):
            return factors_of(inner)
    return [node]


def is_unbracketed_product(dot: Binary) -> bool:
    """Whether the left side is as in k*w·x, and not as in (k*w)·x."""
    left = dot.left
    return isinstance(left, Binary) and left.operator in "*·" and left.span.start == dot.span.start


def _constant_rank(value: object) -> int:
    return 1 if isinstance(value, dict) else int(np.ndim(np.asarray(value, dtype=object)))
