"""Which node a process is, from the variables of torchrun and Slurm."""

import pytest

from ncclcheck.cluster.launchers import expand_hosts, find_place
from ncclcheck.model.errors import UsageError
from tests.running import refusal, report, run

BATCH = {"SLURM_JOB_ID": "7", "SLURM_NNODES": "3", "SLURM_NODEID": "0", "SLURM_JOB_NODELIST": "gpu[08-10]"}
STEP = BATCH | {"SLURM_STEP_ID": "0", "SLURM_STEP_NUM_NODES": "3", "SLURM_STEP_NODELIST": "gpu[08-10]"}
TORCHRUN = {
    "TORCHELASTIC_RUN_ID": "none",
    "GROUP_RANK": "1",
    "GROUP_WORLD_SIZE": "2",
    "MASTER_ADDR": "head",
    "MASTER_PORT": "29500",
}
PER_GPU = {"SLURM_STEP_TASKS_PER_NODE": "8(x2),1", "SLURM_GPUS_ON_NODE": "8", "CUDA_VISIBLE_DEVICES": "0"}


@pytest.mark.parametrize("env", [{}, BATCH, STEP | {"SLURM_PTY_PORT": "4000"}, {"RANK": "1", "LOCAL_RANK": "1"}])
def test_a_plain_shell_is_under_no_launcher(env):
    assert find_place(env, on_terminal=True) is None


def test_a_step_started_from_an_interactive_shell_is_a_step():
    assert find_place(STEP | {"SLURM_PTY_PORT": "4000"}, on_terminal=False).count == 3


def test_srun_names_every_node():
    place = find_place(STEP | {"SLURM_NODEID": "2"})
    assert (place.rank, place.count, place.address, place.hosts) == (2, 3, "gpu08", ["gpu08", "gpu09", "gpu10"])


def test_torchrun_under_srun_is_torchrun_and_keeps_off_its_port():
    place = find_place(STEP | TORCHRUN)
    assert (place.launcher, place.rank, place.count, place.address, place.port) == ("torchrun", 1, 2, "head", 29501)


def test_meet_overrides_either_half():
    by_port, by_address = find_place(TORCHRUN, (None, 4000)), find_place(TORCHRUN, ("other", None))
    assert (by_port.address, by_port.port, by_port.ports) == ("head", 4000, 1)
    assert (by_address.address, by_address.port) == ("other", 29501)


def test_a_task_bound_to_one_gpu_says_what_it_could_not_see():
    assert "among 8 tasks" in find_place(STEP | PER_GPU | {"SLURM_NODEID": "1"}).caveat
    assert find_place(STEP | PER_GPU | {"SLURM_NODEID": "2"}).caveat is None
    assert find_place(STEP | PER_GPU | {"CUDA_VISIBLE_DEVICES": "0,1,2,3,4,5,6,7"}).caveat is None


def test_host_lists():
    assert list(expand_hosts("a[01-02,7],b,r[1-2]n[9-10].x")) == [
        *("a01", "a02", "a7", "b"),
        *("r1n9.x", "r1n10.x", "r2n9.x", "r2n10.x"),
    ]


@pytest.mark.parametrize("change", [{"GROUP_RANK": "two"}, {"GROUP_RANK": "2"}, {"MASTER_ADDR": ""}])
def test_senseless_variables_are_refused(change):
    with pytest.raises(UsageError):
        find_place(TORCHRUN | change)


def test_one_node_under_srun_reports_once_and_alone():
    one_node = STEP | PER_GPU | {"SLURM_STEP_NUM_NODES": "1", "SLURM_STEP_NODELIST": "gpu08"}
    result = report("doctor", "--quick", env=one_node)
    assert result["facts"]["cluster"] is None
    assert "among 8 tasks" in result["verdict"]
    spare = run("doctor", env=one_node | {"SLURM_LOCALID": "3"})
    assert (spare.returncode, spare.stdout, spare.stderr) == (0, "", "")


def test_flags_for_several_nodes_are_refused_where_they_cannot_apply():
    assert "on several nodes" in refusal("repro", "--trainer-nodes", 1)
    assert "ADDRESS:PORT" in refusal("doctor", "--meet", "head:99999")
    assert "leaves none" in refusal("repro", "--trainer-nodes", 2, env=TORCHRUN | {"MASTER_ADDR": "127.0.0.1"})
