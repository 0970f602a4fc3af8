"""A sound fit differs from the oracle by chance in fewer than 1 of 5,000 stories."""

import pytest
from invented.inventor import invent
from invented.judge import verdicts

# 2054 and 2068: a state that is best only at the higher of two peaks. 2058: a wave under a link.
SLOW = [*range(3, 40), 2054, 2058, 2068]


@pytest.mark.parametrize(
    "seed", [*range(3), *(pytest.param(k, marks=pytest.mark.slow) for k in SLOW)]
)
def test_no_answer_is_wrong_in_silence(seed):
    assert [why for verdict, why in verdicts(seed) if verdict == "wrong"] == [], invent(seed).text
