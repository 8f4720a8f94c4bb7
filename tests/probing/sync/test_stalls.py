"""What is said of a rank that holds the others up."""

import pytest

from ncclcheck.diagnosis.judging.judge import judge
from ncclcheck.model.facts import Facts
from ncclcheck.model.sync import Rank, Sync


def stall(**how):
    late = Rank(rank=1, side="server", name="worker 0", state="busy", **how)
    waiting = Rank(rank=0, side="trainer", name="trainer 0", state="waiting", stage="tensor", tensor="lm_head.weight")
    sync = Sync(backend="gloo", outcome="hung", tensors=9, ranks=[waiting, late], timeout=3, quiet_seconds=3)
    [finding] = judge(Facts(sync=sync))
    return finding


@pytest.mark.parametrize(("process_state", "confidence"), [("sleeping", "proven"), ("running", "possible")])
def test_a_rank_that_still_computes_may_only_be_slow(process_state, confidence):
    finding = stall(stage="prepare", process_state=process_state)
    assert (finding.id, finding.confidence) == ("rank-stalled", confidence)
    assert ("--timeout" in finding.fixes[0].text) == (confidence == "possible")


def test_the_tensor_is_named_once():
    finding = stall(stage="tensor", stage_finished=True, tensor="lm_head.weight")
    assert "lm_head.weight" in finding.title
    assert not any("lm_head" in evidence.text for evidence in finding.evidence)
