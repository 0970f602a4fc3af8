"""Whatever is typed, only a GenstoryError comes out, and it has a fix."""

from hypothesis import given, settings
from hypothesis import strategies as st
from language_fuzzing import SOUND, attempt, data_from, story_from

from genstory.errors import GenstoryError
from genstory.syntax.parse import parse


@settings(max_examples=300)
@given(st.binary(min_size=8, max_size=60).map(story_from))
def test_stories_from_the_grammar(text):
    attempt(text)


@given(st.sampled_from(SOUND), st.lists(st.integers(0, 40), min_size=15, max_size=15))
def test_sound_stories_on_spoiled_data(text, choices):
    attempt(text, data_from(bytes(choices)))


@settings(max_examples=200)
@given(st.text("aT1.e()[],~=<-^ᵀ²`'\"#;\n ") | st.text())
def test_any_text(text):
    try:
        parse(text)
    except GenstoryError as error:
        assert error.fix and "^" in str(error)


def test_the_fuzzer_can_tell_a_story_that_binds():
    assert attempt(SOUND[0]) and not attempt("y ~ Normal(")
