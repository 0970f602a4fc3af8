"""A sound fit differs from the oracle by chance in fewer than 1 of 5,000 stories."""

import pytest
from invented.inventor import invent
from invented.judge import verdicts

import genstory as gs

# 2054 and 2068: a state that is best only at the higher of two peaks. 2058: a wave under a link.
# 2356: a mode that mixes slowly. 2384: a peak at a prior's centre. 2545: a truncation far out.
# 2490, 2952, 2987, 3553 and 3562: curves that the data hold loosely. 4239: a state best at a kink.
SLOW = [*range(3, 40), 2054, 2058, 2068, 2356, 2384, 2490, 2545, 2952, 2987, 3553, 3562, 4239]
# 4342, 4430, 4534: a second peak under heavy tails, or beside a kink. 4372: a mirror mode in a
# mixture with no labels. 4700: a start with no curvature. 5236: a limit that beats a peak.
# 4723: a fast wave that a prior allows. 5504: a peak at a kink that beats a limit.
# 6025: a broad mode at a bound, beside a narrow one. 6673: two modes with level tops.
# 5161: a kink in a very shallow valley. 20408: a switch between two parameters.
# 40998: a narrow peak at a kink, beside a plateau.
SLOW += [4342, 4372, 4430, 4534, 4700, 4723, 5161, 5236, 5504, 6025, 6673, 20408, 40998]


@pytest.mark.parametrize(
    "seed", [*range(3), *(pytest.param(k, marks=pytest.mark.slow) for k in SLOW)]
)
def test_no_answer_is_wrong_in_silence(seed):
    assert [why for verdict, why in verdicts(seed) if verdict == "wrong"] == [], invent(seed).text


@pytest.mark.slow
def test_a_spike_does_not_choose_the_state():
    """At k = 4 the density has no bound as s vanishes. SciPy's best interior peak has k = 1."""
    story = invent(4483)
    found = gs.Story(story.text).map(story.data)
    assert found["k"] == 1
    assert "local" in {notice.kind for notice in found.notices}
