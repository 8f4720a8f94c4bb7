"""What an older ncclcheck concluded about vLLM's custom allreduce is concluded afresh."""

import msgspec
import pytest

import ncclcheck
from ncclcheck.diagnosis.judging.judge import judge
from ncclcheck.model.facts import Facts
from ncclcheck.model.probes import AllreduceVerdict, CustomAllreduce
from ncclcheck.model.report import Check, Report


@pytest.mark.parametrize(
    ("saved", "evidence"),
    [
        (AllreduceVerdict(gpus=[0, 1, 2], state="unsafe"), "off, as the kernel does not support that size"),
        (AllreduceVerdict(gpus=[0, 1], state="off", reason="library"), "off, as this vLLM has no compiled kernels"),
    ],
)
def test_a_saved_verdict_is_judged_again(saved, evidence):
    [finding] = judge(Facts(custom_allreduce=CustomAllreduce(sizes=[2, 4], verdicts=[saved])))
    assert (finding.id, finding.evidence[0].text) == ("custom-allreduce-off", evidence)


def test_a_reopened_report_keeps_no_stale_verdict(tmp_path):
    stale = CustomAllreduce(sizes=[2, 4], verdicts=[AllreduceVerdict(gpus=[0, 1, 2], state="unsafe")])
    checks, facts = [Check("custom-allreduce", "failed", "tp 3: unsafe")], Facts(custom_allreduce=stale)
    saved = Report(command="doctor", status="warning", verdict="", findings=[], checks=checks, facts=facts)
    (tmp_path / "old.json").write_bytes(msgspec.json.encode(saved))
    reopened = ncclcheck.explain(tmp_path / "old.json")
    assert [(check.status, check.detail[:9]) for check in reopened.checks] == [("passed", "tp 3: off")]
    assert reopened.facts.custom_allreduce.verdicts[0].state == "off"
