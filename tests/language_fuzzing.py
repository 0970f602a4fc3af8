"""Stories from the grammar, for the parser and the binder. Only a GenstoryError may come out.

test_fuzzing.py runs a few through Hypothesis. For a long run, install atheris and run
`PYTHONPATH=tests python tests/language_fuzzing.py -max_total_time=180`.
"""

import contextlib
import re
import sys
import warnings
from pathlib import Path

NAMES = "a b s w m y x X B c g h u hit count wait rating z I inf K V Sigma t k".split()
INDEXES = [*"i t j k c g h z hit rating B 0 1 -1 'a' t-1 t-k t+1 c[t-1] h[g] x>0".split()]
NUMBERS = "0 1 2 0.5 -1 3 1e300 1e-300 'a'".split()
OPERATORS = [*"++--**··/^<", "==", " and "]
FUNCTIONS = (
    "exp log sqrt abs sigmoid logit sum softmax diag mean sd min max center standardize".split()
)
FAMILIES = {
    0: "Flat HalfFlat",
    1: "Bernoulli Categorical Poisson Exponential HalfNormal Dirichlet LKJ Point Geometric",
    2: "Normal Normal N MvNormal Uniform Gamma Beta Binomial Multinomial OrderedLogistic Wishart "
    "DiscreteUniform Pareto LogNormal",
    3: "StudentT MvStudentT BetaBinomial",
}
MODIFIERS = (
    "once|latent|parameter|truncated({}, {})|censored({}, {})|censored(right_if={})|weighted({})|"
    "for k in 1..3|for j in 0..K|for i in 1..12|for k in {}..{}"
).split("|")
STRAYS = [*"()[],~=?;\n'\"`ᵀ²|.\\\x00", "^T ", "^(i)", " for ", "..", "\ud800"]
CONSTANTS = {"K": 3, "V": [[2, 1], [1, 2]]}
_READINGS = Path(__file__).parent.joinpath("binder", "readings.txt").read_text("utf-8")
SOUND = [line.split(" → ")[0] for line in _READINGS.splitlines()[1:]]


def story_from(choices: bytes) -> str:
    """Each byte picks a branch of the grammar; once they run out, the first branches end it."""
    stream = iter(choices)

    def pick(options):
        return options[next(stream, 0) % len(options)]

    def reference(names=NAMES):
        indexes = [pick(INDEXES) for _ in range(pick([0, 0, 0, 0, 1, 1, 1, 2]))]
        return pick(names) + (f"[{', '.join(indexes)}]" if indexes else "")

    def expression(depth=0):
        def inner():
            return expression(depth + 1)

        forms = [
            *[reference] * 4,
            *[lambda: pick(NUMBERS)] * 2,
            *[lambda: f"({inner()}{pick(OPERATORS)}{inner()})"] * 3,
            lambda: f"{pick(FUNCTIONS)}({inner()})",
            lambda: f"[{inner()}, {inner()}]",
            lambda: pick(["-{}", "({})ᵀ", "({})[j]", "where(hit, {}, a)"]).format(inner()),
        ]
        return pick(forms[: 6 if depth > 3 else None])()

    def law(depth=0):
        count = pick([2, 2, 2, 2, 1, 1, 1, 3, 0, *([None] if depth < 2 else [])])
        if count is None:
            return f"Mixture({expression(2)}, [{law(depth + 1)}, {law(depth + 1)}])"
        arguments = ", ".join(expression(1) for _ in range(count))
        return f"{pick(FAMILIES[count].split())}({arguments})"

    def draw(target):
        modifiers = [pick(MODIFIERS) for _ in range(pick([0, 0, 0, 0, 1, 2]))]
        filled = (m.format(*(expression(4) for _ in range(m.count("{}")))) for m in modifiers)
        return " ".join((target, "~", law(), *filled))

    def unknown():
        return reference(["a", "b", "s", "w", "m", "z", "Sigma"])

    others = [
        *[lambda: draw(unknown())] * 4,
        *[lambda: f"{unknown()} = {expression()}"] * 2,
        lambda: draw(expression(2)),
        lambda: draw(f"[{unknown()}, {unknown()}]"),
        lambda: f"{expression(3)} = {expression(3)}",
        lambda: f"{unknown()} {pick('<>')} {expression(3)}",
        lambda: pick(["ordered({})", "{} ~ ?"]).format(reference()),
    ]

    def mutated(text):
        """A sound story with a word or two changed gets much further than a random one."""
        words = re.findall(r"[^\W\d²ᵀ]\w*(?<![²ᵀ])|[0-9]+(?:\.[0-9]+)?|.", text)
        for _ in range(pick([1, 1, 2, 0])):
            place = pick([k for k, word in enumerate(words) if word[0].isalnum() or word in "+-*·"])
            word, before, after = words[place], words[place - 1], words[place + 1 : place + 2]
            if after == ["("]:
                kin = (names for names in map(str.split, FAMILIES.values()) if word in names)
                words[place] = pick(next(kin, FUNCTIONS))
            elif word in "+-*·":
                words[place] = pick(OPERATORS)
            elif before == "[" or after == ["]"]:
                words[place] = pick([*INDEXES, f"{word}, j"])
            else:
                words[place] = pick(NAMES) if after == ["["] else expression(3)
        return "".join(words)

    if pick([True, True, True, False]):
        lines = [mutated(pick(SOUND)), *(pick(others)() for _ in range(pick([0, 0, 1])))]
        return "\n".join(lines)
    lines = [draw(reference(["y", "y", "X", "B", "c", "hit", "count", "wait", "rating"]))]
    text = "\n".join(lines + [pick(others)() for _ in range(pick([0, 1, 1, 2, 3]))])
    if pick(range(12)) == 11:
        place = pick(range(len(text)))
        text = text[:place] + pick(STRAYS) + text[place + pick([0, 1]) :]
    return text


def data_from(choices: bytes) -> dict:
    """The usual table, with some columns spoiled."""
    from language_cases import DATA

    spoilers = [
        lambda v: v[0],
        lambda v: v[:1],
        lambda v: v[:5],
        lambda v: [],
        lambda v: [None, *v[1:]],
        lambda v: [*v[:-1], None],
        lambda v: [None] * len(v),
        lambda v: [v[0]] * len(v),
        lambda v: [[one, one] for one in v],
        lambda v: [*v[:-1], "?"],
        lambda v: [*v[:-1], float("inf")],
        lambda v: [True, False] * 6,
        lambda v: [1e300, -1e300] * 6,
    ]
    pairs = zip(DATA, choices, strict=False)
    return DATA | {n: spoilers[k](list(DATA[n])) for n, k in pairs if k < len(spoilers)}


def attempt(text: str, data: dict | None = None) -> bool:
    """Whether the story binds. If it does, its densities and their gradients must build."""
    from language_cases import bound

    from genstory.algebra.derivative import gradients
    from genstory.errors import GenstoryError
    from genstory.model.density import total_density

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        try:
            model = bound(text, data, constants=CONSTANTS).filled
        except GenstoryError as error:
            assert error.fix and str(error)
            return False
        for draw in model.variables:
            density = total_density(draw, model.ranges)
            assert not density.axes
            gradients(density, [unknown.symbol for unknown in model.unknowns])
    return True


def _one_input(data: bytes) -> None:
    text = data[1:].decode(errors="replace") if data[:1] == b"\0" else story_from(data)
    with contextlib.ExitStack() as on_failure:
        on_failure.callback(print, ascii(text))
        attempt(text)
        on_failure.pop_all()


if __name__ == "__main__":
    import atheris

    with atheris.instrument_imports(include=["genstory"]):
        import genstory.binder.bind  # noqa: F401
    atheris.Setup(sys.argv, _one_input)
    atheris.Fuzz()
