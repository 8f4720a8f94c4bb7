"""The view of the run: a new source needs only its adapter, and several sources give one finding."""

import pytest

from ncclcheck.diagnosis.judging.judge import judge
from ncclcheck.diagnosis.view import run
from ncclcheck.diagnosis.view.parts import Adapter, Group, Process, Standstill, Strength, Value
from ncclcheck.model.facts import Facts
from ncclcheck.model.report import Evidence, Finding, Fix
from ncclcheck.model.settings import CUMEM
from ncclcheck.model.waits import Wait
from ncclcheck.rules.joining import joined
from tests.rules.judging import findings_for

SEEN = Evidence("record", "seen")


@pytest.fixture
def judged(monkeypatch):
    """Judges what a source that no rule knows of shows."""

    def with_source(**parts):
        adapter = Adapter(**{name: lambda _, found=found: found for name, found in parts.items()})
        monkeypatch.setattr(run, "ADAPTERS", (adapter,))
        return judge(Facts(hung=True))

    return with_source


def sides(strength, field, server, trainer):
    def wrapped(value):
        one = Value(value, strength, Evidence("record", str(value)))
        return {"settings": {CUMEM: one}, "libnccls": [one]}.get(field, one)

    return [
        Process(side, side, **{field: wrapped(value)}) for side, value in (("server", server), ("trainer", trainer))
    ]


@pytest.mark.parametrize(
    ("strength", "expected"),
    [
        (Strength.READ, ("error", "proven")),
        (Strength.HAD, ("error", "likely")),
        (Strength.PREDICTED, ("error", "possible")),
        (Strength.ASSUMED, ("warning", "possible")),
    ],
)
def test_the_strength_of_the_values_sets_the_confidence(judged, strength, expected):
    (finding,) = judged(groups=[Group(sides(strength, "settings", "0", "1"), "failed", "record")])
    assert (finding.id, finding.check, finding.severity, finding.confidence) == ("cumem-mismatch", "record", *expected)
    assert finding.title.endswith("on in the trainer and off in the server")


@pytest.mark.parametrize(
    ("id", "field", "faulty", "sound"),
    [
        ("cumem-mismatch", "settings", ("0", None), ("1", None)),
        ("nccl-version-mismatch", "libnccls", ("2.26.2", "2.27.7"), ("2.27.7", "2.27.7")),
        ("world-size-mismatch", "joined_size", (2, 3), (2, 2)),
        ("shared-gpu", "gpus", ([0, 1], [1]), ([0, 1], [2])),
    ],
)
def test_a_new_source_gets_the_rules_about_groups(judged, id, field, faulty, sound):
    assert [each.id for each in judged(groups=[Group(sides(Strength.READ, field, *faulty), "failed", "record")])] == [
        id
    ]
    assert judged(groups=[Group(sides(Strength.READ, field, *sound), "failed", "record")]) == []


def test_the_same_gpu_number_on_two_hosts_is_not_shared(judged):
    members = sides(Strength.READ, "gpus", [0], [0])
    members[0].host, members[1].host = "node-a", "node-b"
    assert judged(groups=[Group(members, "failed", "record")]) == []


@pytest.mark.parametrize(
    ("state", "is_forming", "id", "ranks"),
    [
        ("stopped", False, "rank-frozen", [1]),
        ("dead", False, "rank-died", [1]),
        ("elsewhere", True, "rank-absent", [1]),
        ("elsewhere", False, "rank-stalled", [1]),
        ("waiting", False, "collective-hang", []),
    ],
)
def test_a_new_source_gets_the_rules_about_waiting(judged, state, is_forming, id, ranks):
    waiter, other = Process("rank 0", rank=0, wait=Wait("collective", "broadcast", 0)), Process("rank 1", rank=1)
    states = {waiter: Value("waiting", Strength.READ, SEEN), other: Value(state, Strength.READ, SEEN)}
    (finding,) = judged(standstills=[Standstill(states, "record", is_hang=True, is_forming=is_forming)])
    assert (finding.id, finding.severity, finding.ranks) == (id, "error", ranks)
    assert "broadcast" in finding.title


def answer(check, severity="error", confidence="likely", env=None):
    evidence, fixes = (
        [Evidence(str(check), "first"), Evidence(str(check), "second")],
        [Fix(str(check), "both", env or {})],
    )
    return [
        Finding(
            severity=severity, confidence=confidence, title="", cause="", evidence=evidence, fixes=fixes, check=check
        )
    ]


def test_what_was_measured_stands_and_the_other_sources_add_to_it():
    (finding,) = joined([answer("launch", env={CUMEM: "1"}), answer(None, confidence="proven"), answer("weight-sync")])
    assert (finding.check, finding.confidence) == ("weight-sync", "likely")
    assert [each.source for each in finding.evidence] == ["weight-sync"] * 2 + ["None"] + ["launch"] * 2
    assert [fix.text for fix in finding.fixes] == ["launch"]


def test_a_logged_error_goes_before_a_suspicion_and_a_prediction():
    (finding,) = joined([answer("gpus", "warning", "possible"), answer("launch"), answer(None)])
    assert (finding.check, [fix.text for fix in finding.fixes]) == (None, ["None"])


def test_a_value_from_a_log_never_reaches_a_fix():
    log = "".join(
        f"n1:{pid}:{pid} [0] NCCL INFO comm 0x{pid} rank {pid - 7} nranks 2 cudaDev 0 "
        f"busId {pid}0 commId 0xa - Init START\n"
        f"n1:{pid}:{pid} [0] NCCL INFO NCCL_ALGO set by environment to {value}\n"
        for pid, value in ((7, "Ring"), (8, "Tree"))
    )
    finding = findings_for(log + "RuntimeError: NCCL error: internal error")[0]
    assert finding.id == "setting-mismatch"
    assert [fix.env for fix in finding.fixes] == [{}, {"NCCL_ALGO": None}]


def test_the_first_fix_does_not_turn_a_transport_off_on_both_sides(judged):
    members = [Process("server", "server"), Process("trainer", "trainer")]
    for member, value in zip(members, ("1", None), strict=True):
        member.settings = {"NCCL_P2P_DISABLE": Value(value, Strength.HAD, SEEN)}
    (finding,) = judged(groups=[Group(members, "failed", "record")])
    assert [fix.env for fix in finding.fixes] == [{"NCCL_P2P_DISABLE": None}, {"NCCL_P2P_DISABLE": "1"}]
