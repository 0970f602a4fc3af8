"""The lines that draw a curve, `f ~ GP(…)`, `g ~ Spline(…)` and `u[area] ~ ICAR(…)`."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from genstory.algebra.expression import ZERO
from genstory.errors import StoryError, listed, suggestion
from genstory.library.curves.bases import FIXED_BASES
from genstory.library.curves.kernels import KERNELS, KernelForm, find_kernel
from genstory.library.families.family import REAL, Argument, Family
from genstory.library.families.registry import family_key, names_of
from genstory.library.functions import find_function
from genstory.names import canonical
from genstory.syntax import tree
from genstory.syntax.printing import to_text
from genstory.syntax.tree import Binary, Call, DrawStatement, Index, Keyword, Name, Node, Number

CURVE = "curve"  # the modifier under which a curve's line keeps the expressions that it uses
# These stand in the lines until lowering, which gives each curve its Normal distribution.
GP, SPLINE, ICAR = (
    Family(name, (), REAL, lambda x: ZERO, aliases=aliases, pymc=None)
    for name, aliases in (("GP", ("GaussianProcess",)), ("Spline", ()), ("ICAR", ()))
)
_FAMILIES = {family_key(name): f for f in (GP, SPLINE, ICAR) for name in (f.name, *f.aliases)}
_ARGUMENTS = {
    GP: (
        Argument("mean", aliases=("mu", "mean_func")),
        Argument("kernel", aliases=("cov", "cov_func")),
        Argument("terms", aliases=("m",)),
        Argument("boundary", aliases=("c",)),
    ),
    SPLINE: (Argument("knots", aliases=("k",)), Argument("sd", aliases=("sigma",))),
    ICAR: (
        Argument("neighbours", aliases=("neighbors", "W")),
        Argument("sd", aliases=("sigma",)),
        Argument("precision"),
    ),
}
_USAGE = {
    GP: "f ~ GP(0, alpha^2*RBF(rho)), with terms= and boundary= for the approximation",
    SPLINE: "g ~ Spline() or g ~ Spline(knots=20, sd=tau)",
    ICAR: "u[area] ~ ICAR(neighbours, sd) or ICAR(neighbours, precision=p)",
}
_POSITIONAL = {GP: 2, SPLINE: 1, ICAR: 2}
_MOST_KERNELS = 8  # in one line; their products are multiplied out


@dataclass(frozen=True, eq=False)
class CurveCall:
    """A curve's arguments by name, with those that it implies."""

    family: Family
    given: Mapping[str, Node]

    def expressions(self) -> dict[str, Node]:
        """All that is an ordinary expression."""
        plain = {k: x for k, x in self.given.items() if k not in ("kernel", "neighbours")}
        inner = _kernel_expressions(self.given["kernel"]) if self.family is GP else ()
        return plain | {f"kernel {k}": node for k, node in enumerate(inner)}


def curve_family(call: Call | None, custom: Sequence[Family | type] = ()) -> Family | None:
    """A user's own family of that name comes first."""
    taken = {family_key(name) for family in custom for name in names_of(family)}
    key = family_key(call.name) if call else ""
    return None if key in taken else _FAMILIES.get(key)


def read_curve(name: str, call: Call) -> CurveCall:
    family = _FAMILIES[family_key(call.name)]
    if family is GP and len(call.arguments) == 1 and has_kernel(call.arguments[0]):
        call = replace(call, arguments=(Number(0), *call.arguments))
    usage = f"Write {_USAGE[family]}."
    given = _matched(call, _ARGUMENTS[family], _POSITIONAL[family], usage)
    if family is SPLINE:
        if not isinstance(given.get("knots", Number(0)), Number) and call.arguments:
            fix = f"Leave the input out here, and write {name}({to_text(call.arguments[0])}) later."
            raise StoryError("a Spline is a function, and takes no column.", call.span, fix=fix)
        implied = {word: Name(f"{name}_{word}", span=call.span) for word in ("slope", "sd")}
        return CurveCall(family, implied | given)
    if family is ICAR:
        if not isinstance(given.get("neighbours"), Name) or len(given) != 2:
            raise StoryError("ICAR takes a constant's name and a spread.", call.span, fix=usage)
        return CurveCall(family, given)
    if "kernel" not in given or not has_kernel(given["kernel"]):
        _refuse_unknown_kernels(given.get("kernel", call))
        fix = f"{usage} The kernels are {listed((form.name for form in KERNELS), 99)}."
        raise StoryError("a GP needs a kernel.", given.get("kernel", call).span, fix=fix)
    if sum(map(_is_kernel, tree.walk(given["kernel"]))) > _MOST_KERNELS:
        message = f"a GP takes at most {_MOST_KERNELS} kernels."
        raise StoryError(message, call.span, fix="Add two processes instead: f(x) + h(x).")
    return CurveCall(family, {"mean": Number(0), **given})


def _matched(
    call: Call, arguments: Sequence[Argument], positional: int, usage: str
) -> dict[str, Node]:
    if len(call.arguments) > positional:
        raise StoryError(f"{call.name} has too many arguments.", call.span, fix=usage)
    given = {a.name: node for a, node in zip(arguments, call.arguments, strict=False)}
    names = {word: a.name for a in arguments for word in (a.name, *a.aliases)}
    for keyword in call.keywords:
        name = names.get(canonical(keyword.name))
        if name is None or name in given:
            problem = f"has {name} twice" if name else f"has no {keyword.name}="
            raise StoryError(f"{call.name} {problem}.", keyword.span, fix=usage)
        given[name] = keyword.value
    return given


def _is_kernel(node: Node) -> bool:
    return isinstance(node, Call) and find_kernel(node.name) is not None


def has_kernel(node: Node) -> bool:
    return any(map(_is_kernel, tree.walk(node)))


def _refuse_unknown_kernels(root: Node) -> None:
    names = [form.name for form in KERNELS]
    for node in tree.walk(root):
        if isinstance(node, Name) and find_kernel(node.name):
            fix = f"Write {_kernel_usage(find_kernel(node.name))}."
            raise StoryError(f"the kernel {node.name} needs brackets.", node.span, fix=fix)
        if isinstance(node, Call) and not (curve_family(node) or find_function(node.name)):
            fix = suggestion(node.name, names, f"The kernels are {listed(names, 99)}.")
            raise StoryError(f"{node.name} is not a kernel.", node.span, fix=fix)


def _kernel_usage(form: KernelForm | None) -> str:
    assert form is not None
    return f"{form.name}({', '.join(argument.name for argument in form.arguments)})"


def kernel_arguments(call: Call) -> tuple[KernelForm, list[Node]]:
    form = find_kernel(call.name)
    assert form is not None
    usage = f"Write {_kernel_usage(form)}; the inputs go in f(x), and a variance in front."
    given = _matched(call, form.arguments, len(form.arguments), usage)
    if len(given) < len(form.arguments):
        raise StoryError(f"{call.name} lacks an argument.", call.span, fix=usage)
    return form, [given[argument.name] for argument in form.arguments]


def _kernel_expressions(node: Node) -> Iterator[Node]:
    """The variances, length scales and periods."""
    match node:
        case _ if not has_kernel(node):
            yield node
        case Call() if _is_kernel(node):
            yield from kernel_arguments(node)[1]
        case Binary(sign, left, right) if sign in "+*·" or (sign == "/" and not has_kernel(right)):
            yield from _kernel_expressions(left)
            yield from _kernel_expressions(right)
        case _:
            fix = "Only sums and products of kernels and variances are sure to be covariances."
            raise StoryError(f"{to_text(node)} is not a kernel.", node.span, fix=fix)


def curve_lines(
    statements: Sequence[tree.Parsed], custom: Sequence[Family | type]
) -> Iterator[tuple[Node, Family, Call]]:
    """Each target that is drawn as a curve."""
    for line in map(tree.as_sentence, statements):
        call = line.right[0] if line.relation == "~" and line.right else None
        if isinstance(call, Call) and (family := curve_family(call, custom)):
            yield from ((target, family, call) for target in line.left)


def function_names(
    statements: Sequence[tree.Parsed], custom: Sequence[Family | type]
) -> frozenset[str]:
    """Of the curves that take inputs, in canonical form."""
    lines = curve_lines(statements, custom)
    heads = (target for target, family, _ in lines if family is not ICAR)
    return frozenset(canonical(x.name) for x in heads if isinstance(x, Name | Call))


def neighbourhoods(
    statements: Sequence[tree.Parsed], custom: Sequence[Family | type]
) -> Iterator[tuple[Node, Node]]:
    """The left side of each ICAR, and the name of its constant."""
    for target, family, call in curve_lines(statements, custom):
        if family is ICAR:
            yield target, read_curve("", call).given["neighbours"]


def curve_name(target: Node, family: Family, line: DrawStatement) -> str:
    """The name on the left, once the line is known to have the form of a curve's."""
    for extra in (*(word for word in line.modifiers if word.name != "latent"), *line.ranges):
        message = f"a {family.name} is a latent as it stands, and takes nothing after it."
        raise StoryError(message, extra.span, fix="Remove this.")
    match target:
        case tree.Applied(Name(name), inputs):
            fix = f"Write {name} ~ …, and {name}({to_text(inputs[0])}) where it is used."
            raise StoryError("a curve is drawn once, for all its inputs.", target.span, fix=fix)
        case Name(name) if family is not ICAR:
            return name
        case Index(Name(name), (Name(),)) if family is ICAR:
            return name
    fix = f"Write {_USAGE[family]}."
    if family is not ICAR:
        fix += " Give it its input where it is used, and each group's curve a line of its own."
    raise StoryError(f"{to_text(target)} cannot be drawn from {family.name}.", target.span, fix=fix)


def applied(node: Node, curves: Collection[str], spelled: Callable[[str], str]) -> Node:
    """A call of one of the curves, whose names are canonical, as a use of that name."""
    match node:
        case Call(name, arguments, keywords) if canonical(name) in curves:
            if keywords or not arguments:
                fix = f"Write {name}(x), with no keyword."
                raise StoryError(f"{name} takes its inputs.", node.span, fix=fix)
            return tree.Applied(Name(spelled(name), span=node.span), arguments, span=node.span)
        case Call("bs" | "ns", (x,), (Keyword("df", size),)) | Call(
            "poly", (x,), (Keyword("degree", size),)
        ):
            return replace(node, arguments=(x, size), keywords=())
    return node


def basis_size(call: Call, name: str, size: int) -> int:
    _, least, most = FIXED_BASES[name]
    if not least <= size <= most:
        fix = f"Ask for {least} to {most}."
        raise StoryError(f"{name} cannot have {size} functions.", call.arguments[1].span, fix=fix)
    return size


def with_kernels_in_place(
    statements: Sequence[tree.Statement],
    custom: Sequence[Family | type],
    functions: Collection[str],
) -> tuple[tree.Statement, ...]:
    """`k = RBF(rho)` names a kernel for the lines after it, and is no quantity."""
    if not any(family is GP for _, family, _ in curve_lines(statements, custom)):
        return tuple(statements)
    named: dict[Node, Node] = {}
    kept = []
    for line in statements:
        if isinstance(line, tree.DefinitionStatement) and isinstance(line.target, Name):
            value = tree.rewrite(line.value, lambda node: named.get(node, node))
            kernels = (x for x in tree.walk(value) if isinstance(x, Call) and _is_kernel(x))
            if 0 < sum(canonical(x.name) not in functions for x in kernels) <= _MOST_KERNELS:
                named[line.target] = value
                continue
        kept.append(line)
    return tuple(tree.rewrite(line, lambda node: named.get(node, node)) for line in kept)
