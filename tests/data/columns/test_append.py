import numpy as np

from genstory.data.columns.append import appended, as_labels, repeated
from genstory.data.columns.table import Column


def texts(*entries, **options):
    return Column("g", np.array(entries, dtype=object), **options)


def test_numbers_stay_numbers_and_each_row_keeps_its_number():
    old = Column("x", np.array([1.5, 2.0]))
    new = Column("x", np.array([3.0]), source="new.csv", row_numbers=np.array([7]))
    both = appended(old, new, ())
    assert both.is_numeric and both.values.tolist() == [1.5, 2.0, 3.0]
    assert (both.source, both.row_numbers.tolist(), both.order) == ("new.csv", [1, 2, 7], None)


def test_numbers_beside_text_become_labels():
    old = Column("g", np.array([2.0, np.nan]))
    assert as_labels(old).tolist() == [2, None]
    assert appended(old, texts("a"), ["a"]).values.tolist() == [2, None, "a"]


def test_new_labels_follow_the_old_order():
    old = texts("lo", "hi", order=("lo", "hi"))
    assert appended(old, texts("a", "hi"), ["a", "hi"]).order == ("lo", "hi", "a")


def test_only_a_single_value_is_repeated():
    assert repeated(Column("x", np.array(4.0)), 3).values.tolist() == [4.0] * 3
    assert repeated(texts("a"), 3).values.tolist() == ["a"]
