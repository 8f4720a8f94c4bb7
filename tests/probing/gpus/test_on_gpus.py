"""The probes on this machine's own GPUs, which must be healthy and idle: `pytest -m gpu`."""

import pytest

from tests.probing.gpus.support import both_sides, probe, statuses

pytestmark = [pytest.mark.gpu, pytest.mark.timeout(600)]


@pytest.fixture(scope="module")
def report():
    report = probe(None)
    if statuses(report)["mapping"] == "skipped":
        pytest.skip(report.checks[1].detail)
    return report


@pytest.fixture
def two_gpus(report):
    if statuses(report)["p2p"] == "skipped":
        pytest.skip(report.checks[0].detail)
    return report


def results(report, placement):
    return {case.method: case.result for case in report.facts.mapping.cases if case.placement == placement}


def test_no_probe_fails_or_crashes(report):
    assert set(statuses(report).values()) <= {"passed", "skipped"}, report.checks


def test_two_processes_share_the_memory_of_one_gpu(report):
    assert (results(report, "same")["ipc"], results(report, "same")["cumem"]) == ("ok", "ok")


@pytest.mark.parametrize("expandable", [False, True])
def test_torch_shares_a_tensor_unless_expandable_segments_lack_pidfd(report, expandable):
    if not report.facts.interpreters["trainer"].torch_cuda:
        pytest.skip("needs a CUDA build of torch")
    tried = probe(None, "mapping", **both_sides(PYTORCH_CUDA_ALLOC_CONF=f"expandable_segments:{expandable}"))
    works = not expandable or report.facts.node.limits.pidfd_getfd == "ok"
    assert results(tried, "same")["torch"] == ("ok" if works else "error")


def test_every_copy_arrives_at_a_possible_speed(two_gpus):
    p2p = two_gpus.facts.p2p
    assert len(p2p.copies) == len(p2p.gpus) * (len(p2p.gpus) - 1)
    # Above any NVLink's speed, the clock would have stopped before the copy did.
    assert all(copy.result == "ok" and 0 < copy.gb_per_s < 2000 for copy in p2p.copies), p2p.copies


@pytest.mark.parametrize("placement", ["visible", "hidden"])
def test_memory_is_shared_across_gpus_that_claim_p2p(two_gpus, placement):
    if not any(copy.claimed for copy in two_gpus.facts.p2p.copies):
        pytest.skip("needs P2P")
    assert results(two_gpus, placement) == {"ipc": "ok", "cumem": "ok"}


@pytest.mark.parametrize("backend", ["libnccl", "torch"])
def test_collectives_are_right_and_heed_the_settings(two_gpus, backend):
    python = two_gpus.facts.interpreters["trainer"]
    if not (python.torch_cuda if backend == "torch" else python.libnccl):
        pytest.skip(f"this Python cannot run the {backend} backend")
    collectives = probe(None, "collectives", backend=backend, **both_sides(NCCL_P2P_DISABLE="1")).facts.collectives
    assert collectives.outcome == "passed"
    assert collectives.transports
    assert not any(name.startswith("P2P") for name in collectives.transports)
    assert [0 < each.bus_gb_per_s < 2000 for each in collectives.measurements] == [True, True]


def test_custom_allreduce_is_on_for_two_gpus_with_p2p(two_gpus):
    verdict = two_gpus.facts.custom_allreduce.verdicts[0]
    assert verdict.state == ("on" if two_gpus.facts.p2p.copy(*verdict.gpus).direct else "off")
