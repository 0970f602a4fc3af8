"""The `%%story` cell, which `%load_ext genstory` adds to IPython."""

import keyword
from typing import Any

from genstory.errors import GenstoryError
from genstory.story import Story


def register(shell: Any) -> None:
    """Add `%%story NAME`, which shows the cell's story and keeps it as NAME, or as `story`."""

    def story(line: str, cell: str) -> Story:
        name = line.strip() or "story"
        if not name.isidentifier() or keyword.iskeyword(name):
            fix = "Write %%story, or %%story coin, and put the story on the lines below."
            raise GenstoryError(f"{name!r} is not a name for a story.", fix=fix)
        shell.user_ns[name] = made = Story(cell)
        return made

    # IPython would otherwise put the user's variables in place of {name} and $name.
    story._ipython_magic_no_var_expand = True  # type: ignore[attr-defined]
    shell.register_magic_function(story, magic_kind="cell", magic_name="story")
