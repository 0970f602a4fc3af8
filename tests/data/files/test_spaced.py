"""Tables that are separated by spaces, as people type them and R writes them."""

import io

import pytest

import genstory as gs

BODY = "x y\n1 2\n2 4\n3 6\n"


@pytest.mark.parametrize(
    "text",
    [
        "x\ty\n1 2\n2 4\n3 6\n",
        "  x \t y\n\t1\t2\n2   4\n3\t\t6\t\n",
        "A growth trial\nx  y\n1\t2\n2\t4\n3 6\n",
        "Growth\n" + BODY,
        "Results of trial 4\n" + BODY,
        "Growth; all plots, by week\nKept by the field station\n\n" + BODY,
        "Table 1: growth of seedlings\n\n" + BODY,
        "Growth trial\n" + BODY,
        "x y\ncm kg\n1 2\n2 4\n3 6\n",
        "x y\n1,0 2,0\n2,0 4,0\n3,0 6,0\n",
        '"x" "y"\n"12" 1 2\n"3" 2 4\n"3.1" 3 6\n',
        "x\ty\n30\t1\t2\n10\t2\t4\n20\t3\t6\n",
    ],
)
def test_the_table_is_found(text):
    rows = gs.read_table(io.StringIO(text))
    assert (rows["x"].tolist(), rows["y"].tolist()) == ([1, 2, 3], [2, 4, 6])


def test_tabs_still_keep_empty_cells_and_labels_with_spaces():
    rows = gs.read_table(io.StringIO("site\tx\ty\nLos Gatos\t\t2\nOslo\t1\t4\nRome\t2\t6\n"))
    assert rows["site"][0] == "Los Gatos" and rows["x"].isna().tolist() == [True, False, False]


def test_measurements_under_too_few_names_are_not_row_names():
    with pytest.raises(gs.DataError, match="names"):
        gs.read_table(io.StringIO("x y\n1.5 1 2\n2.5 2 4\n"))
