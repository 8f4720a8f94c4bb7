"""The quick ways of searching for the rules' patterns find what a plain search does."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ncclcheck.logs.cleaning import pieces
from ncclcheck.logs.literals import required_literals
from ncclcheck.logs.patterns import any_of
from ncclcheck.logs.prefilter import Scanner, any_of_many
from ncclcheck.rules.catalogue import all_rules, all_signatures
from ncclcheck.rules.samples import example_of, near_miss_of

PARTS = [
    "left words",
    "other text",
    "s?",
    "x*",
    "y+",
    "z{0,2}?",
    "w{3}",
    r"\.{2}?",
    "|",
    r"\(",
    r"\|",
    "[(|)]",
    r"[^\]]",
    "(?:on|off)?",
    ".",
    "(?:up|down)",
    "(?:a.|in)",
    "word",
    r"\.?",
    "(?:first choice|(?P<name>second) choice)",
    "(?:some repeats)*",
    "(?:one at least|)",
]


@pytest.mark.parametrize(
    ("pattern", "literals"),
    [
        (r"^Cuda failure \d+ '(?P<text>[^']*)'", ["Cuda failure "]),
        (r"no such devices?|(?:a|b) timed out", ["no such device", "a timed out", "b timed out"]),
        (r"(?:one long phrase|another one) x", ["one long phrase x", "another one x"]),
        (r"(?:one long phrase)? x", None),
        (r"torch\.cuda\.?\(", ["torch.cuda"]),
        (r"^\[a\] !{4}(?:no){2}", ["[a] !!!!"]),
        (r"(?i:in either case) x", None),
        (r"a long first branch|x", None),
        (r"(?i)in either case", None),
    ],
)
def test_required_literals(pattern, literals):
    assert required_literals(pattern) == literals


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.lists(st.sampled_from(PARTS), min_size=1, max_size=6)
    .filter(lambda parts: "".join(parts).count("<name>") < 2)
    .map("".join),
    st.data(),
)
def test_every_match_holds_one_of_the_literals(pattern, data):
    text = data.draw(st.from_regex(re.compile(pattern), fullmatch=True))
    assert any(literal in text for literal in required_literals(pattern) or [""])


def test_on_every_rules_example():
    patterns = [signature.pattern for signature in all_signatures()]
    texts = [text for rule in all_rules().values() for text in (example_of(rule.id), near_miss_of(rule.id))]
    lines = [piece.text.strip().encode() for text in texts for line in text.splitlines() for piece in pieces(1, line)]
    plain = any_of(patterns)
    expected = [sorted(plain(line) or ()) for line in lines]
    assert sum(map(len, expected)) > 500

    match = any_of_many(tuple(patterns))
    assert [sorted(match(line) or ()) for line in lines] == expected

    text = b"\n".join([*lines, b""])
    suspects = {(text.count(b"\n", 0, end), pattern) for end, pattern in Scanner(patterns, ()).suspects(text)}
    assert suspects >= {(at, patterns[index]) for at, found in enumerate(expected) for index in found}
