"""The pieces of English that every family of rules shares."""

import pytest

from ncclcheck.model.report import where_of
from ncclcheck.model.words import count, listing


@pytest.mark.parametrize(
    ("names", "most", "text"),
    [
        ("", None, ""),
        ("a", None, "a"),
        ("ab", None, "a and b"),
        ("abcd", None, "a, b, c and d"),
        ("abc", 2, "a, b and c"),
        ("abcd", 2, "a, b and 2 more"),
    ],
)
def test_a_list_of_names(names, most, text):
    assert listing(list(names), most) == text


def test_plurals():
    assert [count(0, "GPU"), count(1, "GPU"), count(2, "process")] == ["0 GPUs", "1 GPU", "2 processes"]


def test_a_fix_goes_to_one_side_only_if_all_are_known_to_be_on_it():
    assert where_of(["server", "server"]) == "server"
    assert {where_of(sides) for sides in ([], [None], ["server", None], ["server", "trainer"])} == {"both"}
