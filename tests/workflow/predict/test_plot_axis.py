"""What a prediction is plotted against."""

import pytest

import genstory as gs

DATA = {"g": list("AABB"), "x": [1, 2, 1, 3], "z": [0, 1, 1, 0.5], "y": [2.1, 3.2, -0.4, 1.9]}


@pytest.mark.parametrize(("x", "z", "label"), [([4, 4], [1, 1], "row"), ([3, 4], [1, 1], "x")])
def test_rows_are_never_drawn_on_top_of_one_another(x, z, label):
    mle = gs.Story("y ~ Normal(a[g] + b*x + c*z, 1)").mle(DATA)
    figure = mle.predict({"g": ["A", "B"], "x": x, "z": z}).plot()
    assert figure.axes[0].get_xlabel() == label
