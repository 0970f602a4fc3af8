"""R's families and links, as the lines of a story."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from genstory.algebra.axes import Array
from genstory.errors import GenstoryError, listed, suggestion
from genstory.syntax.printing import to_text
from genstory.syntax.tree import Binary, Call, Node


@dataclass(frozen=True)
class Link:
    """`template` has the mean and the predictor; with `is_inverse`, the predictor's name."""

    template: str
    function: Callable[[Array], Array]
    is_inverse: bool = False
    has_units: bool = False  # whether the predictor's scale is that of the data


@dataclass(frozen=True)
class Family:
    template: str  # the distribution, with the mean and the extra parameter
    mean: str
    links: tuple[str, ...]  # the default first
    extra: str | None = None


LINKS = {
    "identity": Link("{mean} = {eta}", lambda y: y, has_units=True),
    "log": Link("log({mean}) = {eta}", np.log),
    "logit": Link("logit({mean}) = {eta}", special.logit),
    "probit": Link("probit({mean}) = {eta}", special.ndtri),
    "cloglog": Link("{mean} = 1 - exp(-exp({eta}))", lambda p: np.log(-np.log1p(-p)), True),
    "cauchit": Link(f"{{mean}} = 0.5 + arctan({{eta}})/{np.pi}", special.logit, True),
    "inverse": Link("{mean} = 1/{eta}", np.reciprocal, True, has_units=True),
    "sqrt": Link("{mean} = {eta}^2", np.sqrt, True, has_units=True),
}
_OF_SHARES = ("logit", "probit", "cloglog", "cauchit", "log", "identity")
_OF_COUNTS = ("log", "identity", "sqrt")
GAUSSIAN = Family("Normal({mean}, {extra})", "mu", ("identity", "log", "inverse"), "sigma")
BINOMIAL = Family("Bernoulli({mean})", "p", _OF_SHARES)
ORDINAL = Family("OrderedLogistic({mean}, {extra})", "eta", ("logit",), "cutpoints")
FAMILIES = {
    "gaussian": GAUSSIAN,
    "binomial": BINOMIAL,
    "poisson": Family("Poisson({mean})", "mu", _OF_COUNTS),
    "negative_binomial": Family(
        "NegativeBinomial(mu={mean}, alpha={extra})", "mu", _OF_COUNTS, "theta"
    ),
    "gamma": Family(
        "Gamma(shape={extra}, rate={extra}/{mean})", "mu", ("log", "inverse", "identity"), "shape"
    ),
    "beta": Family("Beta(mu={mean}, phi={extra})", "mu", _OF_SHARES[:-1], "phi"),
    "ordinal": ORDINAL,
}
_ALIASES = {
    "normal": "gaussian",
    "bernoulli": "binomial",
    "negativebinomial": "negative_binomial",
    "nbinom2": "negative_binomial",
    "cumulative": "ordinal",
}


def family_and_link(family: object, link: object) -> tuple[str, str]:
    """Their names, checked."""
    name = str(family).lower().replace(" ", "_").replace(".", "_")
    name = _ALIASES.get(name, name)
    if name not in FAMILIES:
        choices = (
            f"Choose {listed(FAMILIES, joint='or')}; for any other, edit the story's last line."
        )
        raise GenstoryError(
            f"{family} is not a family of formulas.", fix=suggestion(name, FAMILIES, choices)
        )
    links = FAMILIES[name].links
    if link is not None and link not in links:
        fix = f"Choose {listed(links, joint='or')}."
        raise GenstoryError(f"the {name} family has no link {link}.", fix=fix)
    return name, str(link or links[0])


@dataclass(frozen=True)
class Response:
    value: Node
    trials: Node | None = None
    failures: Node | None = None  # where no column holds the trials

    @property
    def parts(self) -> list[Node]:
        return [part for part in (self.value, self.trials, self.failures) if part]


def response_of(node: Node, family: Family) -> Response:
    match node:
        case Call("cbind", (successes, Binary("-", trials, same)), ()) if same == successes:
            response = Response(successes, trials)
        case Call("cbind", (successes, failures), ()):
            response = Response(successes, failures=failures)
        case Call("p" | "prop" | "proportion", (successes, trials), ()):
            response = Response(successes, trials)
        case Call("|", (successes, Call("trials", (trials,), ()))):
            response = Response(successes, trials)
        case Call("cbind" | "|" | "c"):
            fix = "Give one outcome, or cbind(successes, failures) for the binomial family."
            raise GenstoryError("the formula's left side has no story here.", fix=fix)
        case Call("factor" | "as.factor" | "C" | "ordered", (column,), ()):
            return Response(column)
        case _:
            return Response(node)
    if family is not BINOMIAL:
        message = f"the left side counts successes, {to_text(response.value)}, among trials."
        raise GenstoryError(message, fix='Add family="binomial".')
    return response
