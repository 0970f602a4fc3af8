"""The commands that take stories, tables and saved fits."""

import json
import os
import textwrap
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

from genstory.cli import outputs
from genstory.cli.inputs import Family, Inputs, Link, Priors, one_standard_input, values_of
from genstory.cli.tables import Cluster, Effects, Errors, Reml, Tables, Tests, method_of, tables_of
from genstory.errors import GenstoryError

if TYPE_CHECKING:
    from genstory.exact.result import Exact
    from genstory.fit import Fit
    from genstory.prior import Prior

StoryPath = Annotated[
    str, Argument(help="A story file, - for standard input, or the story itself.")
]
_DATA = "A CSV, Excel, JSON, Parquet, Stata, SPSS or R file; - is standard input."
DataPath = Annotated[str, Argument(help=_DATA)]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Seed = Annotated[int | None, Option(help="The same seed gives the same result.")]
Draws = Annotated[int, Option(help="Draws in each chain.")]
Chains = Annotated[int, Option(help="The number of chains.")]
Prob = Annotated[float, Option(help="The level of the equal-tailed intervals.")]
Starts = Annotated[
    list[str] | None, Option(metavar="NAME=VALUE", help="Start the search here. May be repeated.")
]
Form = Literal["text", "json", "csv", "markdown", "latex"]


def _file(text: str) -> Any:
    return Option(metavar="FILE", help=text)


def fit(
    inputs: Inputs,
    story: StoryPath,
    data: Annotated[str | None, Argument(help=f"{_DATA} With none, the prior is shown.")] = None,
    as_json: AsJson = False,
    form: Annotated[Form, Option("--format", help="How to print the summary.")] = "text",
    plot: Annotated[Path | None, _file("Draw the answers in a .png, .pdf or .svg.")] = None,
    kind: Annotated[str | None, Option(help="The kind of plot, such as forest.")] = None,
    report: Annotated[Path | None, _file("Write one HTML page.")] = None,
    save: Annotated[Path | None, _file("Save the fit, for predict and compare.")] = None,
    strict: Annotated[bool, Option("--strict", help="Exit with 1 if a check fails.")] = False,
    seed: Seed = None,
    draws: Draws = 1000,
    chains: Chains = 4,
    sampler: Annotated[
        str, Option(help="nutpie, pymc, numpyro, advi, smc, laplace or exact.")
    ] = "nutpie",
    tune: Annotated[int | None, Option(help="Warm-up steps in each chain; ADVI's steps.")] = None,
    target_accept: Annotated[
        float | None, Option(help="Between 0 and 1. A higher one gives NUTS smaller steps.")
    ] = None,
    cores: Annotated[int | None, Option(help="The most chains to run at once.")] = None,
    search_seconds: Annotated[
        float | None,
        Option(help="The time that the MLE and the MAP each get; inf for no limit."),
    ] = None,
    start: Starts = None,
    penalty: Annotated[str | None, Option(help="Subtracted from the log likelihood.")] = None,
    fast: Annotated[bool, Option(help="Whether to take the fast paths.")] = True,
    reml: Reml = False,
    errors: Errors = None,
    cluster: Cluster = None,
    test: Tests = None,
    effects: Effects = None,
) -> None:
    """The MLE, the MAP and the posterior, with their checks."""
    one_standard_input(story, data)
    outputs.check_targets((plot, report, save), filter(None, (story, data)))
    if plot:
        outputs.picture_format(plot)
        os.environ["MPLBACKEND"] = "Agg"
        if kind:
            from genstory.report.plots import check_kind

            check_kind(kind)
    elif kind:
        raise GenstoryError("--kind says what --plot draws.", fix="Add --plot FILE.")
    starts = values_of(start, "--start") or None
    options: dict[str, Any] = {"draws": draws, "chains": chains, "sampler": sampler, "fast": fast}
    options |= {"tune": tune, "target_accept": target_accept, "cores": cores}
    options |= method_of(reml, errors, cluster) | {"search_seconds": search_seconds}
    form = "json" if as_json else form
    if data is None:
        asked = {"report": report, "save": save, "kind": kind, "test": test, "effects": effects}
        for name in (name for name, given in asked.items() if given):
            fix = f"Give the data, or leave --{name} out to see the prior."
            raise GenstoryError(f"--{name} is for a fit, and there are no data.", fix=fix)
        options |= {"start": starts, "penalty": penalty}
        _print_prior(inputs.story(story).fit(None, seed, **options), form, plot)
        return
    result = inputs.story(story, data).fit(
        inputs.data(data), seed, start=starts, penalty=penalty, **options
    )
    if save:
        result.save(save)
    is_asked = reml or errors or cluster or test or effects
    _print_fit(result, form, partial(tables_of, result.mle, test, effects) if is_asked else None)
    failed = [check for check in result.checks if not check.passed]
    if form not in ("text", "json"):
        outputs.note([*failed, *result.notices])
    if report:
        result.report(report)
    if plot:
        from genstory.figures.canvas import figure_of

        outputs.write_picture(figure_of(result.plot(kind)), plot)
    if strict and failed:
        raise typer.Exit(1)


def _print_prior(prior: "Prior", form: Form, plot: Path | None) -> None:
    print(f"{prior}\n" if form == "text" else prior.export(form), end="", flush=True)
    outputs.note(() if form in ("text", "json") else prior.notices)
    if plot:
        from genstory.figures.canvas import figure_of

        outputs.write_picture(figure_of(prior.plot()), plot)


def _print_fit(result: "Fit", form: Form, tables: Callable[[], Tables] | None) -> None:
    """The fit comes first, so that a test which is refused does not cost it."""
    if form == "json" and tables:
        from genstory.report.tables.exports import json_text

        print(json_text(json.loads(result.export(form)) | tables().record()), end="")
        return
    print(f"{result}\n" if form == "text" else result.export(form), end="", flush=True)
    if tables:
        print()
        tables().print(form)


def mle(
    inputs: Inputs,
    story: StoryPath,
    data: DataPath,
    as_json: AsJson = False,
    form: Annotated[Form, Option("--format", help="How to print the tables.")] = "text",
    reml: Reml = False,
    errors: Errors = None,
    cluster: Cluster = None,
    test: Tests = None,
    effects: Effects = None,
    prob: Annotated[float, Option(help="The level of the intervals.")] = 0.95,
    start: Starts = None,
) -> None:
    """The MLE's table of coefficients, with tests and effects. Nothing is sampled."""
    one_standard_input(story, data)
    starts, method = values_of(start, "--start") or None, method_of(reml, errors, cluster)
    estimate = inputs.story(story, data).mle(inputs.data(data), starts, **method)
    tables = tables_of(estimate, test, effects, prob)
    if as_json or form == "json":
        from genstory.report.tables.exports import json_text

        scores = {
            key: getattr(estimate, key) for key in ("log_likelihood", "aic", "bic", "methods")
        }
        print(
            json_text(scores | tables.record() | {"notices": list(map(asdict, estimate.notices))}),
            end="",
        )
    else:
        from genstory.report.tables.sheets import scores_of

        tables.print(form, [*scores_of(estimate), *estimate.methods, *estimate.notices])


def explain(inputs: Inputs, story: StoryPath, data: DataPath, as_json: AsJson = False) -> None:
    """How the story is read with these data. Nothing is fitted."""
    one_standard_input(story, data)
    reading = inputs.story(story, data).explain(inputs.data(data))
    if as_json:
        from genstory.report.tables.exports import json_text

        print(json_text(asdict(reading)), end="")
    else:
        print(reading)


def exact(inputs: Inputs, story: StoryPath, data: DataPath, as_json: AsJson = False) -> None:
    """The closed-form posterior, or why there is none."""
    one_standard_input(story, data)
    closed_form = inputs.story(story, data).exact(inputs.data(data))
    if as_json:
        from genstory.report.tables.exports import json_text

        print(json_text(_exact_record(closed_form)), end="")
    else:
        print(closed_form)
        outputs.note(closed_form._model.notices)


def derive(
    inputs: Inputs,
    story: StoryPath,
    data: DataPath,
    form: Annotated[
        Literal["text", "markdown", "latex"], Option("--format", help="How to print the working.")
    ] = "text",
) -> None:
    """The working of a lecture: from the likelihood to the MLE, the posterior and the MAP."""
    one_standard_input(story, data)
    working = inputs.story(story, data).derive(inputs.data(data))
    print(f"{working}\n" if form == "text" else getattr(working, form), end="")
    outputs.note(working.notices if form == "latex" else ())


def formula(
    inputs: Inputs,
    text: Annotated[str, Argument(metavar="FORMULA", help='As in R: "y ~ x*g + (1 | s)".')],
    data: DataPath,
    family: Family = None,
    link: Link = None,
    priors: Priors = None,
) -> None:
    """The story of a formula, to keep and edit."""
    options = {"formula": text, "family": family or "gaussian", "link": link, "priors": priors}
    print(replace(inputs, formula_options=options).story(text, data).text, end="")


def _exact_record(closed_form: "Exact") -> dict[str, Any]:
    import numpy as np

    from genstory.report.tables.elements import elements_of

    model = closed_form._model
    elements = [element for quantity in model.reported for element in elements_of(model, quantity)]
    modes = {
        kind: {e.label: np.asarray(point[e.name])[e.index] for e in elements if e.name in point}
        for kind, point in (("mle", closed_form.mle), ("map", closed_form.map))
    }
    return {
        "posterior": dict(closed_form.labels),
        **modes,
        "log_evidence": closed_form.log_evidence,
        "reasons": dict(closed_form.reasons),
        "notices": [asdict(notice) for notice in model.notices],
    }


def predict(
    inputs: Inputs,
    saved: Annotated[str, Argument(metavar="FIT", help="A file made by fit --save.")],
    new: Annotated[
        str, Argument(help="A file of new rows, - for standard input, or their number.")
    ],
    using: Annotated[
        Literal["posterior", "mle", "map"], Option(help="The answer to predict from.")
    ] = "posterior",
    prob: Prob = 0.95,
    seed: Seed = None,
    as_json: AsJson = False,
) -> None:
    """What new rows lack, given the columns that they have, as CSV."""
    one_standard_input(saved, new)
    rows = int(new) if new.isdecimal() and not os.path.exists(new) else inputs.table(new)
    from genstory.story import load

    prediction = load(saved).predict(rows, using, seed=seed)
    table = prediction.summary(prob).reset_index()
    outputs.print_table(table, as_json, prediction.notices, using=using, prob=prob)


def simulate(
    inputs: Inputs,
    story: StoryPath,
    rows: Annotated[int | None, Option("--rows", "-n", help="The number of rows.")] = None,
    value: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=VALUE",
            help="A parameter; others come from their priors. May be repeated.",
        ),
    ] = None,
    data: Annotated[str | None, _file("The columns that the story conditions on.")] = None,
    column: Annotated[
        list[str] | None, Option(metavar="NAME", help="A draw to treat as data. May be repeated.")
    ] = None,
    seed: Seed = None,
    as_json: AsJson = False,
) -> None:
    """Tell the story forward, and print the rows as CSV."""
    one_standard_input(story, data)
    told, values = inputs.story(story), values_of(value, "--value")
    table = None if data is None else inputs.table(data)
    frame = told.simulate(rows, values, table, column or None, seed)
    if as_json:
        outputs.print_table(frame, True, **frame.attrs)
        return
    # These are data to be read again, so labels are written just as they are.
    print(frame.to_csv(index=False, lineterminator="\n"), end="")
    outputs.note([f"The seed is {frame.attrs['seed']}."] if seed is None else [])


def compare(
    inputs: Inputs,
    files: Annotated[
        list[str],
        Argument(metavar="FIT... | STORY... DATA", help="Saved fits; or stories, then data."),
    ],
    seed: Seed = None,
    draws: Draws = 1000,
    chains: Chains = 4,
    as_json: AsJson = False,
) -> None:
    """Rank stories of the same data by how well they predict."""
    one_standard_input(*files)
    names = files if _is_saved(files[-1]) else files[:-1]
    if len(set(names)) < max(len(names), 2):
        fix = "Give two different saved fits or more; or two stories or more, and then the data."
        raise GenstoryError("there are not two things to compare.", fix=fix)
    stories = {name: inputs.story(name) for name in names if names != files and not _is_saved(name)}
    table = inputs.table(files[-1]) if stories else None
    from genstory.story import load
    from genstory.studies import compare as compared

    def fitted(name: str) -> "Fit":
        if name not in stories:
            return load(name)
        return stories[name].fit(table, seed, draws=draws, chains=chains)

    comparison = compared({name: fitted(name) for name in names})
    if as_json:
        outputs.print_table(comparison.summary().reset_index(), True, comparison.notices)
    else:
        print(comparison)


def _is_saved(path: str) -> bool:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return path.endswith(".nc")
    with open(path, "rb") as file:
        return file.read(4) == b"\x89HDF"


def examples(
    name: Annotated[str | None, Argument(help="The example to show.")] = None,
    copy: Annotated[
        Path | None, Option(metavar="FOLDER", help="Copy its story and its data there.")
    ] = None,
) -> None:
    """List the example stories, or show one."""
    from genstory import gallery

    chosen = gallery.examples() if name is None else (gallery.example(name),)
    if copy:
        _copy([path for entry in chosen for path in (entry.story_path, entry.data_path)], copy)
    elif name is None:
        width = max(len(entry.name) for entry in chosen) + 2
        for entry in chosen:
            first, rest = entry.name.ljust(width), " " * width
            print(textwrap.fill(entry.title, 100, initial_indent=first, subsequent_indent=rest))
    else:
        print(chosen[0].story_path.read_text(encoding="utf-8"))
        print(f"# Try: genstory examples {name} --copy . && genstory fit {name}.story {name}.csv")


def _copy(paths: list[Path], folder: Path) -> None:
    from genstory.data.files.writing import write_whole

    copies = {folder / path.name: path.read_bytes() for path in paths}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        changed = [copy for copy in copies if copy.exists() and copy.read_bytes() != copies[copy]]
    except OSError as error:
        message = f"{folder} cannot be written: {error.strerror}."
        raise GenstoryError(message, fix="Choose another folder.") from None
    if changed:
        message = f"{changed[0]} is there already, and differs from the example."
        raise GenstoryError(message, fix="Move it, or choose another folder.")
    for target, contents in copies.items():
        write_whole(target, [contents])
        print(target)
