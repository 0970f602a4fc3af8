"""Code for an array, with the axes of its dimensions."""

import ast
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from genstory.algebra.axes import Axes, Axis, shape_of, without
from genstory.backend.pymc.source.calls import Code, binary, call, item, method

type Kind = Literal["bool", "int", "float"]

_ALL = slice(None)


@dataclass(frozen=True)
class Term:
    """Code for an array, and the axes of its dimensions."""

    code: Code
    axes: Axes = ()
    kind: Kind = "float"

    def over(self, onto: Sequence[Axis]) -> Code:
        """The array, laid out so that it broadcasts against one over `onto`."""
        order = [self.axes.index(axis) for axis in onto if axis in self.axes]
        array = self.code
        if order != sorted(order):
            flipped = len(order) == 2
            array = ast.Attribute(array, "T") if flipped else method(array, "transpose", *order)
        present = [axis in self.axes for axis in onto]
        marks = present[present.index(True) :] if self.axes else []
        return array if all(marks) else item(array, *(_ALL if mark else None for mark in marks))

    def filling(self, onto: Sequence[Axis], needed: Iterable[Axis]) -> Code:
        """As `over`, and of full length along the needed axes."""
        absent = without(needed, self.axes)
        if not absent:
            return self.over(onto)
        ones = Term(call("np.ones", shape_of(absent) if absent[1:] else absent[0].size), absent)
        return binary(ast.Mult, self.over(onto), ones.over(onto))

    @property
    def number(self) -> "Term":
        """PyTensor adds truths as `or`, and divides small integers in single precision."""
        if self.kind != "bool":
            return self
        return Term(method(self.code, "astype", "float64"), self.axes)

    @property
    def whole(self) -> "Term":
        if self.kind == "int":
            return self
        return Term(method(self.code, "astype", "int64"), self.axes, "int")
