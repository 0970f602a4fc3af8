"""The laws of BUGS and JAGS, in a story that is in their style: `y[i] ~ dnorm(mu[i], tau)`.

With no index on the left, `dnorm` may be R's, which takes a standard deviation.
"""

from collections.abc import Callable
from dataclasses import replace

from genstory.notation.draft import Draft
from genstory.notation.terms import ONE, ZERO, call, negative, over, stem_of
from genstory.syntax import tree
from genstory.syntax.tree import Binary, Call, Index, Name, Node, Sentence

_SAME = {
    "dbern": "Bernoulli",
    "dbeta": "Beta",
    "dcat": "Categorical",
    "dchisqr": "ChiSquared",
    "ddirch": "Dirichlet",
    "ddirich": "Dirichlet",
    "dexp": "Exponential",
    "dflat": "Flat",
    "dgamma": "Gamma",
    "dpois": "Poisson",
    "dunif": "Uniform",
    "ilogit": "sigmoid",
    "inprod": "dot",
}
_CHANGED: dict[tuple[str, int], Callable[..., Node]] = {
    ("dbin", 2): lambda p, n: call("Binomial", n, p),
    ("dmulti", 2): lambda p, n: call("Multinomial", n, p),
    ("dnegbin", 2): lambda p, r: call("NegativeBinomial", n=r, p=p),
    ("dnorm", 2): lambda mu, tau: call("Normal", mu, precision=tau),
    ("dlnorm", 2): lambda mu, tau: call("LogNormal", mu, precision=tau),
    ("dt", 3): lambda mu, tau, nu: call("StudentT", nu, mu, lam=tau),
    ("ddexp", 2): lambda mu, tau: call("Laplace", mu, over(ONE, tau)),
    ("dlogis", 2): lambda mu, tau: call("Logistic", mu, over(ONE, tau)),
    ("dweib", 2): lambda k, rate: call("Weibull", k, Binary("^", rate, negative(over(ONE, k)))),
    ("step", 1): lambda x: Binary(">=", x, ZERO),
    ("equals", 2): lambda x, y: Binary("==", x, y),
    ("loggam", 1): lambda x: call("lgamma", x),
    ("pow", 2): lambda base, power: Binary("^", base, power),
}


def from_bugs(draft: Draft) -> Draft:
    def rule(node: Node) -> Node:
        if not isinstance(node, Call) or draft.facts.is_function(node.name):
            return node
        return replace(_plain(node) or node, span=node.span)

    if not any(map(_is_in_style, draft.sentences)):
        return draft
    message = "The story is read as BUGS reads it: dnorm, dlnorm and dt take a precision."
    return _without_row_loops(draft).rewritten(rule).noted(message)


def _without_row_loops(draft: Draft) -> Draft:
    """`for (i in 1:n)` around a column holds for new rows too."""
    left = [x for s in draft.sentences for x in s.left if draft.column(stem_of(x))]
    rows = {x.indexes[0] for x in left if isinstance(x, Index)}

    def is_kept(line: Sentence) -> bool:
        match line.left:
            case (Binary(tree.MEMBER, letter, tree.Set((tree.Number(1), _, Name() as last))),):
                counts = {len(c.values) for x in left if (c := draft.column(stem_of(x)))}
                return letter not in rows or counts != {draft.size(last)}
        return True

    return draft.with_sentences(filter(is_kept, draft.sentences))


def _plain(law: Call) -> Node | None:
    changed = _CHANGED.get((law.name, len(law.arguments)))
    if law.keywords or not (changed or law.name in _SAME):
        return None
    return changed(*law.arguments) if changed else replace(law, name=_SAME[law.name])


def _is_in_style(line: Sentence) -> bool:
    match line:
        case Sentence((Index(),), "~", (Call() as law,)):
            return _plain(law) is not None
    return False
