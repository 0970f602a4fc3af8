"""Split a model into parts that share no unknown, each of which can be solved alone."""

from collections.abc import Hashable, Iterable
from dataclasses import replace

from genstory.algebra.expression import ZERO, Expression
from genstory.model.bound import BoundModel, RandomVariable, Unknown


def connected[Item: Hashable](groups: Iterable[Iterable[Item]]) -> list[list[Item]]:
    """The connected components: any two items that share a group stay together."""
    part_of: dict[Item, list[Item]] = {}
    for group in groups:
        parts = list({id(p): p for p in (part_of.setdefault(x, [x]) for x in group)}.values())
        for other in parts[1:]:
            parts[0].extend(other)
            part_of.update(dict.fromkeys(other, parts[0]))
    return list({id(part): part for part in part_of.values()}.values())


def involved(model: BoundModel, variable: RandomVariable) -> tuple[Unknown, ...]:
    return model.unknowns_in([variable.value, *variable.inputs()])


def blocks(model: BoundModel) -> list[BoundModel]:
    """The independent blocks, without definitions. Variables with no unknown are in none."""
    members = {variable: involved(model, variable) for variable in model.variables}
    penalised = model.unknowns_in([model.penalty])
    bounded = [(u, *model.unknowns_in([u.support.lower, u.support.upper])) for u in model.unknowns]

    def block(part: list[Unknown]) -> BoundModel:
        penalty: Expression = model.penalty if set(penalised) & set(part) else ZERO
        return replace(
            model,
            unknowns=tuple(unknown for unknown in model.unknowns if unknown in part),
            variables=tuple(
                variable for variable in model.variables if set(members[variable]) & set(part)
            ),
            definitions=(),
            penalty=penalty,
        )

    return [block(part) for part in connected([*bounded, *members.values(), penalised])]
