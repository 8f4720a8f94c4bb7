"""NCCL's own diagnostics in our probes, and what the forced settings leave untried."""

import pytest

from ncclcheck.model.facts import Facts
from ncclcheck.model.node import Gpu, Node
from ncclcheck.model.options import Options
from ncclcheck.probing.gpus.common import collectives_environment
from tests.running import problems, report
from tests.sim.nodes import variant

NEW_NCCL = 'nccl = "2.32.7"\ngpus = 2\n'


def diagnosed(result, probe):
    return {rank["settings"].get("NCCL_RUN_DIAGNOSTICS") for rank in result["facts"][probe]["ranks"]}


def test_they_run_among_our_own_ranks_and_not_in_the_rehearsal(tmp_path, tiny_model):
    node = variant(tmp_path, "one-gpu", NEW_NCCL)
    result = report("doctor", "--only", "collectives,weight-sync", "--model", tiny_model, node=node)
    assert problems(result) == []
    assert (diagnosed(result, "collectives"), diagnosed(result, "sync")) == ({"1"}, {None})


def test_they_name_the_pair_behind_a_hang(tmp_path):
    node = variant(tmp_path, "a6000x2-false-p2p", NEW_NCCL)
    result = report("doctor", "--only", "collectives", "--timeout", 3, "--fix-timeout", 0, node=node, status="error")
    assert problems(result) == ["p2p-broken"]
    assert "from rank 0 to rank 1" in result["findings"][0]["title"]


@pytest.mark.parametrize(
    ("changes", "flags", "setting"),
    [
        ("", ["--trainer-env", "NCCL_RUN_DIAGNOSTICS=0"], "0"),
        ('[files]\n"/etc/nccl.conf" = "NCCL_RUN_DIAGNOSTICS=0"', [], None),
        ('[every_gpu]\np2p = "hangs"', ["--trainer-env", "NCCL_P2P_DISABLE=1", "--timeout", 2], None),
    ],
    ids=["turned off", "turned off in nccl.conf", "a copy hung"],
)
def test_where_they_stay_off(tmp_path, changes, flags, setting):
    node = variant(tmp_path, "one-gpu", NEW_NCCL + changes)
    assert diagnosed(report("doctor", "--only", "p2p,collectives", *flags, node=node), "collectives") == {setting}


@pytest.mark.parametrize(("gpus", "nvswitch", "run"), [(9, False, True), (10, False, False), (16, True, True)])
def test_they_stay_off_where_a_gpu_cannot_map_all_its_peers_at_once(gpus, nvswitch, run):
    node = Node(gpus=[Gpu(index=index, cuda_index=index, nvswitch=nvswitch) for index in range(gpus)])
    assert ("NCCL_RUN_DIAGNOSTICS" in collectives_environment(Options(), Facts(node=node))) == run


def test_the_collectives_alone_say_that_they_used_loopback(tmp_path):
    result = report("doctor", "--only", "collectives", node=variant(tmp_path, "one-gpu", "gpus = 2"))
    assert "The default network interface was not tried" in result["verdict"]


def test_a_mapping_says_nothing_of_fabric_handles(tmp_path):
    node = variant(tmp_path, "one-gpu", '[files]\n"/dev/nvidia-caps-imex-channels/channel0" = ""')
    (mapping,) = (
        each for each in report("doctor", "--only", "mapping", node=node)["checks"] if each["name"] == "mapping"
    )
    assert "not tried (left to the collectives): the fabric handles" in mapping["detail"]
