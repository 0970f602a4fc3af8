"""The example stories that ship with the package, each with its data."""

from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING

from genstory.errors import GenstoryError, listed, suggestion
from genstory.story import Story

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Example:
    """A story of the gallery.

    >>> coin = example("coin")
    >>> coin.title, "".join(coin.data["x"])
    ('A coin of unknown bias.', 'HHTHT')
    """

    name: str
    description: str
    story_path: Path
    data_path: Path

    @property
    def title(self) -> str:
        """The first sentence of the description."""
        return self.description.split(". ")[0].removesuffix(".") + "."

    @property
    def story(self) -> Story:
        return Story.from_file(self.story_path)

    @property
    def data(self) -> "pd.DataFrame":
        """A fresh copy each time."""
        import pandas as pd

        return pd.read_csv(self.data_path)


def examples() -> tuple[Example, ...]:
    """Every example, by name.

    >>> "two_step" in [entry.name for entry in examples()]
    True
    """
    package = Path(__file__).parent
    installed = package / "models"  # in a checkout it lies beside the package
    folder = installed if installed.is_dir() else package.parent / "models"
    return tuple(map(_read, sorted(folder.glob("*.story"))))


def example(name: str) -> Example:
    """The example of that name, with its `story`, `data` and `description`.

    >>> kicks = example("horse_kicks")
    >>> round(kicks.story.mle(kicks.data)["rate"], 6)
    0.61
    """
    known = {entry.name: entry for entry in examples()}
    if not isinstance(name, str) or name not in known:
        fix = suggestion(str(name), known, f"The examples are {listed(known, len(known))}.")
        raise GenstoryError(f"there is no example called {name}.", fix=fix)
    return known[name]


def _read(path: Path) -> Example:
    lines = path.read_text(encoding="utf-8").splitlines()
    comment = takewhile(lambda line: line.startswith("#"), lines)
    description = " ".join(line.removeprefix("#").strip() for line in comment)
    return Example(path.stem, description, path, path.with_suffix(".csv"))
