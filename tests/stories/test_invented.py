"""A sound fit differs from the oracle by chance in fewer than 1 of 5,000 stories."""

import pytest
from invented.inventor import invent
from invented.judge import verdicts


@pytest.mark.parametrize(
    "seed", [*range(3), *(pytest.param(k, marks=pytest.mark.slow) for k in range(3, 40))]
)
def test_no_answer_is_wrong_in_silence(seed):
    assert [why for verdict, why in verdicts(seed) if verdict == "wrong"] == [], invent(seed).text
