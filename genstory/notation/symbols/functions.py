"""A function that the story defines, `f(x) = a·x/(b + x)`, is written out where it is called."""

from dataclasses import replace

from genstory.errors import StoryError
from genstory.library.functions import find_function
from genstory.notation.draft import Draft, conditions_of, constraint
from genstory.notation.terms import from_the_top, head_of, names, stem_of, substituted
from genstory.syntax import tree
from genstory.syntax.symbols import is_letter
from genstory.syntax.tree import Call, Name, Node, Sentence

MAXIMUM_NODES = 20_000  # of a line, once its functions are written out


def inlined(draft: Draft) -> Draft:
    called = {n.name for s in draft.sentences for n in tree.walk(*s.right) if isinstance(n, Call)}
    draft = _under_links(draft.with_sentences(map(_rooted, draft.sentences)), called)
    defined: dict[str, Sentence] = {}
    for sentence in draft.sentences:
        match sentence:
            case Sentence((Call(name, arguments, ()),), "=", (_,)) if name in called:
                is_new = not draft.facts.is_function(name) or name in ("σ", "sigma")
                is_new = is_new and all(map(stem_of, map(_unconditioned, arguments)))
                if is_new and defined.setdefault(name, sentence) is not sentence:
                    raise StoryError(f"{name} is defined twice.", sentence.span, fix="Keep one.")
    if not defined:
        return draft
    size = 0

    def expand(root: Node, within: tuple[str, ...]) -> Node:
        def rule(node: Node) -> Node:
            nonlocal size
            if not isinstance(node, Call) or node.name not in defined:
                return node
            line = defined[node.name]
            wanted = [_unconditioned(x) for x in tree.children(line.left[0])]
            if node.name in within:
                raise StoryError(f"{node.name} calls itself.", node.span, fix="Write it out.")
            if len(wanted) != len(node.arguments) or node.keywords:
                fix = f"Call it like {line.left[0].span.text}."
                raise StoryError(f"{node.name} does not take these arguments.", node.span, fix=fix)
            body = expand(line.right[0], (*within, node.name))
            body = substituted(
                body, dict(zip(wanted, map(_unconditioned, node.arguments), strict=True))
            )
            size += sum(1 for _ in zip(tree.walk(body), range(MAXIMUM_NODES), strict=False))
            if size >= MAXIMUM_NODES:
                fix = "Give the values of the inner calls names, each on a line of its own."
                raise StoryError("these functions are too long to write out.", node.span, fix=fix)
            return body

        return tree.rewrite(root, rule)

    kept = [s for s in draft.sentences if not any(s is line for line in defined.values())]
    bounds = (
        constraint(x, x)
        for line in defined.values()
        for x in conditions_of(draft, line)
        if not names(x) & names(*line.left)
    )
    written = (replace(s, right=tuple(expand(x, ()) for x in s.right)) for s in kept)
    return draft.with_sentences((*written, *bounds))


def _rooted(sentence: Sentence) -> Sentence:
    """`σ(x)² = v` defines σ."""
    match sentence:
        case Sentence((tree.Binary("^", Call(name) as head, tree.Number(2)),), "=", (value,)):
            root = Call("sqrt", (value,), span=value.span)
            return replace(sentence, left=(head,), right=(root,)) if is_letter(name) else sentence
    return sentence


def _unconditioned(argument: Node) -> Node:
    """`f(x; θ)` is a function of x."""
    is_one = isinstance(argument, tree.Conditional) and len(argument.subjects) == 1
    return argument.subjects[0] if isinstance(argument, tree.Conditional) and is_one else argument


def _under_links(draft: Draft, called: set[str]) -> Draft:
    """In `logit(p(x)) = …`, `p(x)` is a name, if every call is alike."""
    inner = [
        node
        for sentence in draft.sentences
        if sentence.relation == "="
        and isinstance(sentence.left[0], Call)
        and find_function(sentence.left[0].name)
        for node in tree.walk(*sentence.left[0].arguments)
        if isinstance(node, Call)
        and node.name in called
        and is_letter(node.name)
        and (node.name in ("σ", "sigma") or not draft.facts.is_function(node.name))
    ]
    if not inner:
        return draft

    def bare(node: Call) -> tuple[str, ...]:
        return (node.name, *(head_of(x) for x in node.arguments))

    alike = set(map(bare, inner))

    def rule(node: Node) -> Node | None:
        return (
            Name(node.name, span=node.span)
            if isinstance(node, Call) and bare(node) in alike
            else None
        )

    return draft.with_sentences(from_the_top(sentence, rule) for sentence in draft.sentences)
