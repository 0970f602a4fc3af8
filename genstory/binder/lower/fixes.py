"""How to rewrite a line whose two sides do not have the same axes."""

from genstory.binder.lower.lowering import Lowering
from genstory.binder.resolve.calls import DistributionCall
from genstory.binder.resolve.lines import Line
from genstory.binder.resolve.scope import Scope
from genstory.binder.resolve.targets import base_name, is_reference
from genstory.library.families.continuous import NORMAL
from genstory.syntax import tree
from genstory.syntax.printing import to_text
from genstory.syntax.tree import Binary, Index, Name, Node, Vector


def vector_fix(story: Lowering, line: Line, root: Node) -> str:
    """For an argument that is a vector, where one number is wanted."""
    nodes = list(tree.walk(root))
    bases = {id(node.base) for node in nodes if isinstance(node, Index)}
    for node in (node for node in nodes if id(node) not in bases):
        if fix := _fix_for(story, line, node):
            return fix
    if any(isinstance(node, Binary) and node.operator == "·" for node in nodes):
        return "Say which names are vectors by indexing them, as in sum(w[j]*x[j])."
    return "For a weighted sum of a vector's elements write w·x, not w*x."


def _fix_for(story: Lowering, line: Line, node: Node) -> str | None:
    scope = story.scope
    if isinstance(node, Vector) and len(set(map(story.ranks.rank, node.elements))) > 1:
        return "Square brackets do not join vectors. Write an intercept apart: b + w·x."
    if not is_reference(node):
        return None
    source = scope.variables.get(base_name(node)) or scope.definitions.get(base_name(node))
    if source and source.distribution and source.distribution.family.rank == 1:
        if listed := _listed_with(scope, source):
            return f"The names in a list are drawn apart. For one joint draw write {listed} ~ …."
        if source.indexes and isinstance(node, Index):
            return (
                f"{to_text(node)} is a whole vector: pick an element, or use a dot product. "
                f"For one element a label, draw it with no index: {source.name} ~ …."
            )
    if not isinstance(node, Name):
        return None
    if source and scope.group_indexes(source):
        return f"Index it here as on its own line: {to_text(source.reference)}."
    rows = story.rows.axis_of.get(line.name)
    shape = story.shapes.axes_of(node.name) if node.name in scope.script.constants else ()
    if rows and shape and shape[0].size == rows.size:
        return f"If {node.name} has one entry a row, pass it with the data, not in constants=."
    return None


def _listed_with(scope: Scope, line: Line) -> str | None:
    """`[a, b]`, if the line was written `a, b ~ …`."""
    for statement in scope.script.statements:
        match statement:
            case tree.DrawStatement((_, _, *_) as targets) if line.target in targets:
                return to_text(Vector(targets))
    return None


def bare_vector_fix(
    scope: Scope, name: str, distribution: DistributionCall, unknown: Node, vectors: list[Node]
) -> str:
    """For a vector under a family of one number, with nothing to say what varies."""
    if not is_reference(unknown):
        call = to_text(distribution.call)
        fix = f"Write {name}[j] ~ {call}, and put [j] on each name that varies with j."
    else:
        base, indexes = base_name(unknown), unknown.indexes if isinstance(unknown, Index) else ()
        if (
            base not in scope.variables and base not in scope.definitions
        ):  # its [i] meant the element
            indexes = tuple(index for index in indexes if scope.index_kind(index, None) != "row")

        def with_indexes(*given: Node) -> str:
            put = Index(Name(base), given) if given else Name(base)
            changes = {unknown: put} | {one: Index(one, (Name("j"),)) for one in vectors}
            return to_text(tree.rewrite(distribution.call, lambda node: changes.get(node, node)))

        fix = (
            f"Write {name}[j] ~ {with_indexes(*indexes, Name('j'))} for one each, "
            f"or {name}[j] ~ {with_indexes(*indexes)} for one in all."
        )
    return fix + " For a covariance matrix write MvNormal." * (distribution.family is NORMAL)
