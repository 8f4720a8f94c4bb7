"""What an older ncclcheck concluded about vLLM's custom allreduce is concluded afresh."""

import pytest

from ncclcheck.model.facts import Facts
from ncclcheck.model.probes import AllreduceVerdict, CustomAllreduce
from ncclcheck.rules.judge import judge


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
