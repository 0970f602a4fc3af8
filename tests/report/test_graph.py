import io

import pytest

import genstory as gs
from genstory.report.plates import placed, plate_boxes, vertices


def graph_of(name):
    example = gs.example(name)
    return vertices(example.story._bind(example.data))


def test_the_graph_is_the_storys():
    found = {v.name: (v.role, set(v.parents)) for v in graph_of("eight_schools").values()}
    assert found == {
        "mu": ("parameter", set()),
        "tau": ("parameter", set()),
        "theta": ("latent", {"mu", "tau"}),
        "effect": ("observed", {"theta", "school", "se"}),
        "school": ("input", set()),
        "se": ("input", set()),
    }
    assert "spots" in graph_of("sunspots")["spots"].parents


@pytest.mark.parametrize("name", ["two_step", "mixed_model", "mixture", "dose_response"])
def test_a_plate_holds_its_own_and_parents_lie_above(name):
    found = {vertex.name: vertex for vertex in placed(graph_of(name))}
    assert all(found[parent].y > v.y for v in found.values() for parent in v.parents)
    for axis, (left, bottom, right, top) in plate_boxes(list(found.values())).items():
        for v in found.values():
            assert (left < v.x < right and bottom < v.y < top) == (axis in v.plates)


def test_lags_that_make_a_cycle_and_odd_names_are_drawn():
    story = gs.Story(r"`$\oops$`[t] ~ Normal(a*y[t-1], 1); y[t] ~ Normal(b*`$\oops$`[t-1], 1)")
    figure = story.graph({r"$\oops$": [1, 2, 3], "y": [2, 1, 0]})
    figure.savefig(io.BytesIO())
    assert {text.get_text() for text in figure.axes[0].texts} == {
        r"$\oops$",
        "y",
        "a",
        "b",
        "3 rows",
    }


@pytest.mark.filterwarnings("error")  # Matplotlib warns of a glyph that it lacks
def test_the_diagram_has_no_missing_glyphs(tmp_path):
    rows = {"都市": ["a", "b"], "体重": [1.0, 2.0]}
    gs.Story("体重 ~ Normal(m[都市], 1)").graph(rows).savefig(tmp_path / "diagram.png")
