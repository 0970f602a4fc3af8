"""The MLE's tables on the command line: its coefficients, tests and effects."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from genstory.cli import outputs
from genstory.errors import encodable

if TYPE_CHECKING:
    import pandas as pd

    from genstory.estimate import Estimate

Reml = Annotated[bool, Option("--reml", help="REML, for a Gaussian linear story.")]
Errors = Annotated[
    Literal["model", "robust", "cluster"] | None, Option(help="The kind of standard errors.")
]
Cluster = Annotated[str | None, Option(metavar="COLUMN", help="Cluster the errors by it.")]
Tests = Annotated[
    list[str] | None, Option("--test", metavar="NULL", help='As in "b = 0". May be repeated.')
]
Effects = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="Its marginal effect. May be repeated.")
]


@dataclass(frozen=True)
class Tables:
    by_title: "dict[str, pd.DataFrame]"
    notices: tuple[object, ...]

    def record(self) -> dict[str, Any]:
        from genstory.report.tables.exports import records

        tables = {title: records(table) for title, table in self.by_title.items()}
        return {"tables": tables, "table_notes": self.notices}

    def print(self, form: str, notices: Iterable[object] = ()) -> None:
        """One after another, with an empty line between two."""
        from genstory.report.tables.exports import export_table
        from genstory.report.tables.text import notes_text, table_text

        tables, notices = self.by_title.items(), [*notices, *self.notices]
        if form == "text":
            parts = [
                f"{title[0].upper()}{title[1:]}\n{table_text(table)}" for title, table in tables
            ]
            print(encodable("\n\n".join([*parts, *filter(None, [notes_text(notices, ())])])))
        else:
            print("\n".join(export_table(table, form) for _, table in tables), end="")
            outputs.note(notices)


def method_of(reml: bool, errors: str | None, cluster: str | None) -> dict[str, Any]:
    return {
        "reml": reml,
        "errors": errors or ("cluster" if cluster else "model"),
        "cluster": cluster,
    }


def tables_of(
    mle: "Estimate", nulls: list[str] | None, columns: list[str] | None, prob: float = 0.95
) -> Tables:
    import pandas as pd

    tables, tests = {"coefficients": mle.summary(prob=prob)}, [mle.test(x) for x in nulls or ()]
    if tests:
        tables["tests"] = pd.concat(test.summary().assign(method=test.method) for test in tests)
    tables |= {f"effects of {name}": mle.effects(name, prob=prob) for name in columns or ()}
    return Tables(tables, tuple(f"{test.null}: {x}" for test in tests for x in test.notices))
