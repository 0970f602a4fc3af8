"""The options that commands share, and the stories and tables that they name."""

import functools
import inspect
import json
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any

import typer

from genstory.errors import GenstoryError, StoryError
from genstory.story import Story

if TYPE_CHECKING:
    from genstory.data.columns.table import Table


def _option(name: str, metavar: str, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text)


def _story_options(
    constant: Annotated[
        list[str] | None,
        _option("--constant", "NAME=VALUE", "A constant: k=2, or m=[0,1]. May be repeated."),
    ] = None,
    labels: Annotated[
        list[str] | None,
        _option("--labels", "COLUMN=A,B", "A column's labels, in order. May be repeated."),
    ] = None,
) -> dict[str, Any]:
    return {
        "constants": values_of(constant, "--constant"),
        "labels": {name: _labels(text) for name, text in _pairs(labels, "--labels").items()},
    }


Family = Annotated[
    str | None,
    _option(
        "--family",
        "NAME",
        "gaussian, binomial, poisson, negative_binomial, gamma, beta or ordinal.",
    ),
]
Link = Annotated[str | None, _option("--link", "NAME", "The formula's link, by R's name.")]
Priors = Annotated[str | None, _option("--priors", "weak", "Give the formula weak priors.")]


def _formula_options(
    formula: Annotated[
        str | None, _option("--formula", "'y ~ x'", "A formula of R, in place of the story.")
    ] = None,
    family: Family = None,
    link: Link = None,
    priors: Priors = None,
) -> dict[str, Any]:
    given = {"formula": formula, "family": family, "link": link, "priors": priors}
    options = {name: value for name, value in given.items() if value is not None}
    if options and formula is None:
        fix = 'Add --formula "y ~ x", in place of the story.'
        raise GenstoryError(f"--{next(iter(options))} is for a formula.", fix=fix)
    return options


def _reader_options(
    separator: Annotated[
        str | None, _option("--separator", "CHAR", "Between fields; or tab.")
    ] = None,
    decimal: Annotated[str | None, _option("--decimal", ".|,", "The decimal mark.")] = None,
    encoding: Annotated[str | None, _option("--encoding", "NAME", "Of the data file.")] = None,
    header: Annotated[
        int | None, _option("--header", "ROW", "The row of names; 0 for none.")
    ] = None,
    units: Annotated[
        bool | None, typer.Option("--units/--no-units", help="Whether a row of units comes next.")
    ] = None,
    footer: Annotated[int | None, _option("--footer", "ROWS", "Last rows to leave out.")] = None,
    missing: Annotated[
        list[str] | None, _option("--missing", "MARK", "Means no value. May be repeated.")
    ] = None,
    types: Annotated[
        list[str] | None, _option("--types", "COLUMN=TYPE", "number or text. May be repeated.")
    ] = None,
    case: Annotated[
        str | None, _option("--case", "keep|fold", "For labels that differ only by case.")
    ] = None,
    rename: Annotated[
        list[str] | None, _option("--rename", "NUMBER=NAME", "Name a column. May be repeated.")
    ] = None,
    sheet: Annotated[str | None, _option("--sheet", "NAME", "The sheet of a workbook.")] = None,
) -> dict[str, Any]:
    names = _pairs(rename, "--rename").items()
    return {
        "separator": "\t" if separator in ("tab", r"\t") else separator,
        "decimal": decimal,
        "encoding": encoding,
        "header": header,
        "units": units,
        "footer": footer,
        "missing": missing,
        "types": _pairs(types, "--types"),
        "case": case,
        "rename": {int(key) if key.isdecimal() else key: name for key, name in names},
        "sheet": sheet,
    }


@dataclass(frozen=True)
class Inputs:
    reader_options: Mapping[str, Any]
    story_options: Mapping[str, Any] = field(default_factory=dict)
    formula_options: Mapping[str, Any] = field(default_factory=dict)
    _tables: dict[str, "Table"] = field(default_factory=dict)  # standard input is read only once

    def story(self, given: str, data: str | None = None) -> Story:
        """From a file, from standard input, written out in the argument, or from a formula."""
        if self.formula_options and data:
            options = {**self.formula_options, **self.story_options}
            return Story.from_formula(data=self.table(data), **options)
        if "~" in given[1:] and "(" in given and not os.path.exists(given):
            return Story(given, **self.story_options)
        if " ~ " in given and not os.path.exists(given):
            message = f"{given} is neither a file nor a story."
            raise GenstoryError(message, fix="If it is a formula, put --formula before it.")
        try:
            return Story.from_file(given, **self.story_options)
        except StoryError as error:
            error.message += "" if given == "-" else f" (in {given})"
            raise

    def table(self, path: str) -> "Table":
        from genstory.data.read import file_table

        if path not in self._tables:
            self._tables[path] = file_table(path, self.reader_options)
        return self._tables[path]

    def data(self, path: str) -> "Table | str":
        """A file's table; or a folder of Parquet files, which the story reads in one pass."""
        if not os.path.isdir(path):
            return self.table(path)
        given = [f"--{name}" for name, x in self.reader_options.items() if x not in (None, [], {})]
        if given:
            fix = "Leave it out: a folder's Parquet files are read as they are."
            raise GenstoryError(f"{given[0]} is for one file, and {path} is a folder.", fix=fix)
        return path


def with_inputs(
    command: Callable[..., None], story_options: bool = True, formulas: bool = False
) -> Callable[..., None]:
    """The command with the shared options in place of its first parameter, which gets them.

    With `formulas`, --formula may stand for the story, and the one argument is then the data.
    """
    groups: list[Callable[..., dict[str, Any]]] = [
        _reader_options,
        _story_options,
        _formula_options,
    ]
    shared = {g: inspect.signature(g).parameters for g in groups[: 1 + story_options + formulas]}
    specific = dict(list(inspect.signature(command).parameters.items())[1:])
    needs_data = formulas and specific["data"].default is inspect.Parameter.empty

    @functools.wraps(command)
    def run(**given: Any) -> None:
        options = [group(**{n: given.pop(n) for n in names}) for group, names in shared.items()]
        inputs = Inputs(*options)
        if inputs.formula_options:
            if given["data"] is not None:
                fix = "Give the data alone."
                raise GenstoryError("--formula stands in place of the story.", fix=fix)
            given |= {"story": inputs.formula_options["formula"], "data": given["story"]}
        if needs_data and given["data"] is None:
            raise GenstoryError("there are no data.", fix="Name their file after the story.")
        command(inputs, **given)

    if needs_data:
        specific["data"] = specific["data"].replace(default=None)
    options = (p for group in reversed(shared.values()) for p in group.values())
    parameters = [*specific.values(), *options]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def one_standard_input(*paths: str | None) -> None:
    if paths.count("-") > 1:
        raise GenstoryError("standard input (-) is named twice.", fix="Put one of them in a file.")


def _pairs(given: Iterable[str] | None, option: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in given or ():
        name, _, value = (part.strip() for part in text.partition("="))
        if not name or not value:
            fix = f"Write {option} NAME=VALUE, with no spaces round the sign."
            raise GenstoryError(f"{option} {text} is not a name and a value.", fix=fix)
        if name in pairs:
            raise GenstoryError(f"{option} gives {name} twice.", fix="Keep one of the two.")
        pairs[name] = value
    return pairs


def values_of(given: Iterable[str] | None, option: str) -> dict[str, Any]:
    """Numbers, or arrays and objects in JSON, by name.

    >>> values_of(["p=.5", "w=[1, 2]"], "--value")
    {'p': 0.5, 'w': [1, 2]}
    """
    values = {}
    for name, text in _pairs(given, option).items():
        for read in (json.loads, float):
            try:
                values[name] = read(text)
                break
            except (RecursionError, ValueError):
                continue
        else:
            fix = 'Write a number, or JSON: 0.5, [1,2], {"a":1,"b":2}, or a label in its "quotes".'
            raise GenstoryError(f"{option} {name}={text} has no value that can be read.", fix=fix)
    return values


def _labels(text: str) -> list[Any]:
    """A JSON list; or words between commas, which are numbers if they all are, as in a file."""
    if text.startswith("["):
        return list(values_of([f"labels={text}"], "--labels")["labels"])
    words = [word.strip() for word in text.split(",")]
    try:
        return [json.loads(word.lower()) for word in words]
    except ValueError:
        return words
