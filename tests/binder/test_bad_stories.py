"""Each file in bad_stories/ is a story, then ---, then the whole message that it must get."""

from pathlib import Path

import pytest
from language_cases import bound

import genstory as gs

FILES = sorted(Path(__file__).with_name("bad_stories").glob("*.txt"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_message(path):
    text, expected = path.read_text("utf-8").split("\n---\n")
    with pytest.raises(gs.GenstoryError) as caught:
        bound(text)
    assert f"{caught.type.__name__}: {caught.value}\n" == expected
