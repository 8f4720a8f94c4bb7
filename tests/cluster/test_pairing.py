"""Rounds of pairs, played out against clusters whose faults are known."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ncclcheck.cluster.coordinator.pairing import MOST_ROUNDS, next_round
from ncclcheck.diagnosis.judging.judge import judge
from ncclcheck.model.cluster import Cluster, Member, PairTest
from ncclcheck.model.facts import Facts
from ncclcheck.model.sync import Rank
from ncclcheck.rules.cluster.connections.layers import blamed


def play(count, passes):
    results, rounds = {}, 0
    while rounds < MOST_ROUNDS and (pairs := next_round(range(count), results)):
        members = [node for pair in pairs for node in pair]
        assert len(members) == len(set(members))
        assert not results.keys() & set(pairs)
        results |= {pair: passes(pair) for pair in pairs}
        rounds += 1
    return results, rounds


def test_a_healthy_cluster_takes_one_ring():
    played = {count: play(count, lambda _: True) for count in (1, 2, 3, 8, 511, 512)}
    shapes = {count: (len(results), rounds) for count, (results, rounds) in played.items()}
    assert shapes == {1: (0, 0), 2: (1, 1), 3: (3, 3), 8: (8, 2), 511: (511, 3), 512: (512, 2)}


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(3, 200), st.integers(0, 199))
def test_one_bad_node_is_found_within_three_rounds(count, place):
    bad = place % count
    results, rounds = play(count, lambda pair: bad not in pair)
    assert blamed(results) == [bad]
    assert rounds <= 3


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.integers(16, 64), st.sets(st.integers(0, 7), min_size=2, max_size=3))
def test_bad_neighbours_are_told_from_the_good_nodes_between_them(count, bad):
    results, _ = play(count, bad.isdisjoint)
    assert blamed(results) == sorted(bad)


def test_a_split_cluster_shows_and_no_node_is_blamed():
    results, _ = play(8, lambda pair: (pair[0] < 4) == (pair[1] < 4))
    assert [pair for pair, passed in results.items() if not passed] == [(3, 4), (0, 7)]
    assert blamed(results) == []


def test_two_nodes_cannot_tell_which_is_bad():
    assert blamed(play(2, lambda _: False)[0]) == []


def findings_for(speeds):
    pairs = [PairTest(a=a, b=b, backend="torch", collective="passed", gb_per_s=each) for (a, b), each in speeds.items()]
    members = [Member(rank=rank, host=f"n{rank}", state="arrived") for rank in range(3)]
    found = judge(Facts(cluster=Cluster(launcher="slurm", expected=3, nodes=members, pairs=pairs)))
    return [(finding.id, finding.severity, finding.hosts) for finding in found]


@pytest.mark.parametrize("outcome", ["failed", "hung"])
def test_a_pair_without_an_error_is_said_to_hang_only_if_it_did(outcome):
    pair = PairTest(a=0, b=1, backend="torch", collective=outcome, ranks=[Rank(rank=0, side="trainer")])
    members = [Member(rank=rank, state="arrived") for rank in range(2)]
    (finding,) = judge(Facts(cluster=Cluster(launcher="slurm", expected=2, nodes=members, pairs=[pair])))
    assert finding.evidence[0].text.startswith(outcome)


def test_a_node_is_slow_only_if_it_is_slow_with_both_partners():
    assert findings_for({(0, 1): 12, (1, 2): 12, (0, 2): 24}) == [("node-slow", "warning", ["n1"])]
    assert findings_for({(0, 1): 12, (1, 2): 24, (0, 2): 24}) == [("node-slow", "note", ["n0", "n1"])]
    assert findings_for({(0, 1): 20, (1, 2): 21, (0, 2): 24}) == []
