"""The pages that are made from the gallery, the library, the docstrings and the command."""

import re
from collections.abc import Iterable, Sequence
from math import inf
from pathlib import Path

import typer

import genstory as gs
from genstory import theory
from genstory.cli import app
from genstory.gallery import Example, examples
from genstory.library.families.family import Argument, Bound, Domain, Family
from genstory.library.families.registry import FAMILIES
from genstory.library.functions import FUNCTIONS

# By the heading of the contents page under which they stand
BESIDE = {"Reference": [("Every class and function", "docstrings"), ("Every option", "options")]}
_KINDS = {
    "simplex": "shares that sum to 1",
    "ordered": "rising numbers",
    "covariance": "a covariance matrix",
    "correlation": "a correlation matrix",
}


def write_pages(source: Path, credits: Path) -> list[Path]:
    """Returns those that have examples to run."""
    gallery = source / "gallery"
    gallery.mkdir()
    index = credits.read_text("utf-8")
    stories = {gallery / f"{x.name}.md": _example_page(x, index) for x in examples()}
    crib = source / "crib.md"
    pages = {
        **stories,
        gallery / "index.md": re.sub(r"\((\w+)\.story\)", r"(\1.md)", index)
        + "\n```{toctree}\n:hidden:\n:glob:\n\n*\n```\n",
        crib: crib.read_text("utf-8") + _families() + _functions(),
        source / "docstrings.md": _docstrings(),
        source / "options.md": _options(),
    }
    for page, text in pages.items():
        page.write_text(text, "utf-8")
    return list(stories)


def _example_page(example: Example, credits: str) -> str:
    row = next(line for line in credits.splitlines() if f"({example.name}.story)" in line)
    _, shows, _, origin, licence = (cell.strip() for cell in row.strip("|").split("|"))
    story = re.sub(r"\A(#.*\n)+", "", example.story.text).strip()
    more = example.description.removeprefix(f"{shows}.").strip()
    return (
        f"# {shows}\n\n{_plain(more)}\n\n```text\n{story}\n```\n\n"
        f"Data: {origin}. Licence: {licence}.\n\n```python\nimport genstory as gs\n\n"
        f'example = gs.example("{example.name}")\n'
        "fit = example.story.fit(example.data, seed=1)\nprint(fit)\nfit.plot()\n```\n"
    )


def _plain(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<$])", r"\\\1", text)


def _table(heading: str, columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = (f"| {' | '.join(row)} |\n" for row in (columns, ["---"] * len(columns), *rows))
    return f"\n## {heading}\n\n{''.join(lines)}"


def _bound(end: Bound) -> str:
    if callable(end):
        return "a bound that its arguments set"
    return f"`{end}`" if isinstance(end, str) else f"{end:g}"


def _values(domain: Domain) -> str:
    if domain.kind in _KINDS:
        return _KINDS[domain.kind]
    pairs = (("from", domain.lower), ("to", domain.upper))
    ends = [f"{word} {_bound(end)}" for word, end in pairs if end not in (-inf, inf)]
    return " ".join(["whole numbers" if domain.kind == "integer" else "numbers", *ends])


def _keywords(arguments: Iterable[Argument]) -> str:
    return ", ".join(f"{argument.name}=" for argument in arguments)


def _family(family: Family) -> list[str]:
    call = f"`{family.name}({', '.join(argument.name for argument in family.arguments)})`"
    values = "labels" if family.labelled else _values(family.support)
    values = f"a vector of {values}" if family.rank == 1 and "numbers" in values else values
    forms = ", ".join(f"`{_keywords(form.arguments)}`" for form in family.forms)
    return [call, values, forms, ", ".join(family.aliases)]


def _families() -> str:
    rows = (_family(family) for family in sorted(FAMILIES, key=lambda family: family.name))
    return _table("Families", ["Family", "Draws", "Other keywords", "Other names"], rows)


def _functions() -> str:
    kinds = {"element": "each element", "vector": "a vector", "rows": "a column, over its rows"}
    rows = (
        [words, ", ".join(f"`{function.name}`" for function in FUNCTIONS if function.kind == kind)]
        for kind, words in kinds.items()
    )
    return _table("Functions", ["Of", "Functions"], rows)


def _docstrings() -> str:
    entries = ["# Every class and function\n"]
    estimators = ["StoryClassifier", "StoryRegressor"]
    for module, names in (
        ("genstory", gs.__all__),
        ("genstory.theory", theory.__all__),
        ("genstory.estimator", estimators),
    ):
        entries.append(f"## {module}\n")
        for name in names:
            kind = "class" if name[0].isupper() else "function"
            # What the estimators inherit is documented by scikit-learn.
            has_members = kind == "class" and name not in estimators
            members = "   :members:\n   :inherited-members: Mapping, BaseException\n"
            directive = f".. auto{kind}:: {module}.{name}\n{members * has_members}"
            entries.append(f"```{{eval-rst}}\n{directive}```\n")
    return "\n".join(entries)


def _options() -> str:
    from typer.testing import CliRunner

    names = typer.main.get_command(app).commands  # type: ignore[attr-defined]
    helps = {
        name: CliRunner().invoke(app, [name, "--help"], prog_name="genstory") for name in names
    }
    parts = (
        f"## genstory {name}\n\n```text\n{result.output}```\n" for name, result in helps.items()
    )
    return "\n".join(["# Every option of the command\n", *parts])
