"""`repro --against --join`, on simulated nodes."""

import json
import os
import pickle
import pty
import socket
import subprocess
import sys
import venv

import pytest

from tests.cluster.network import statuses
from tests.running import command, environment, problems, refusal, report
from tests.server import servers
from tests.server.listeners import LOOPBACK, free_port
from tests.server.test_store import MakesAFolder
from tests.sim.nodes import variant

LO = {"NCCL_SOCKET_IFNAME": "lo"}
CUMEM_OFF = {"NCCL_CUMEM_ENABLE": "0"}


@pytest.fixture(scope="module")
def bare_python(tmp_path_factory):
    """An interpreter without torch."""
    folder = tmp_path_factory.mktemp("bare")
    venv.create(folder, symlinks=True)
    return folder / "bin/python"


@pytest.fixture
def words(bare_python):
    def words(app, python=bare_python, port=None):
        return "repro", "--against", app.url, "--join", "--python", python, "--group-port", port or free_port()

    return words


@pytest.fixture
def join(words):
    def join(app, *arguments, node="a100x8", env=None, **options):
        return report(*words(app, **options), "--yes", *arguments, node=node, env=LO | (env or {}))

    return join


def posts(app):
    return [request.split()[1] for request in app.requests if request.startswith("POST")]


def test_trl_from_a_python_without_torch_after_asking(start, words, tmp_path):
    app = start(servers.trl)
    app.engine.start(first_rank=0)
    node = variant(tmp_path, "a100x8", "[gpu.7]\nused_mib = 74000")
    status, output, asked = on_terminal(command(*words(app), "--json", node=node), "y")
    result = json.loads(output)
    assert (status, result["findings"], set(statuses(result).values())) == (0, [], {"passed"})
    assert "until you restart the server" in asked
    joined = result["facts"]["server"]["join"]
    assert (joined["rank"], joined["size"], joined["gpu"], sorted(app.engine.warmed)) == (2, 3, 6, [0, 1])
    assert posts(app) == ["/generate/", "/init_communicator/", "/close_communicator/", "/generate/"]
    body = app.bodies["POST /init_communicator/"]
    assert (body["host"], f"GPU-{body['client_device_uuid']}") == (
        "0.0.0.0",
        result["facts"]["node"]["gpus"][6]["uuid"],
    )


def on_terminal(argv, answer):
    ours, theirs = pty.openpty()
    with open(ours, "r+b", buffering=0) as terminal, open(theirs, "rb") as far_end:
        terminal.write(f"{answer}\n".encode())
        env = environment(LO | {"TERM": "dumb"})
        done = subprocess.run(argv, stdin=far_end, stderr=far_end, stdout=subprocess.PIPE, env=env)
        return done.returncode, done.stdout, terminal.read(4096).decode()


def test_it_stays_out_unless_told_yes(start, words):
    app = start(servers.trl)
    assert "--yes" in refusal(*words(app), stdin=subprocess.DEVNULL)
    assert app.requests == []
    status, _, asked = on_terminal(command(*words(app), node="a100x8"), "")
    assert (status, "Join? [y/N]" in asked, posts(app)) == (2, True, [])


def test_it_takes_no_gpu_that_may_be_the_servers(start, words):
    app = start(servers.trl)
    assert "needs a free GPU" in refusal(*words(app), "--yes", env={"CUDA_VISIBLE_DEVICES": ""})
    assert "GPU 1 is in use" in refusal(*words(app), "--yes", "--trainer-devices", 1, node="busy-gpu")
    assert "the server's" in refusal(*words(app), "--yes", "--server-devices", 0, node="one-gpu")
    assert app.requests == []


def test_vf_vllm_with_the_setting_that_its_vllm_makes_on_both_sides(start, join):
    app = start(servers.vf_vllm, workers=1, env=CUMEM_OFF)
    app.engine.start(first_rank=0)
    app.guarded["/v1"] = "Bearer right-key"
    result = join(app, env={"VLLM_API_KEY": "right-key"})
    assert (result["findings"], set(statuses(result).values()), app.engine.warmed) == ([], {"passed"}, [0])
    assert "right-key" not in json.dumps(result)


def test_vllms_api_which_answers_only_once_we_have_joined(start, join):
    app = start(servers.native)
    app.engine.start(first_rank=1)
    result = join(app, python=sys.executable)
    assert (result["findings"], set(statuses(result).values()), sorted(app.engine.warmed)) == ([], {"passed"}, [1, 2])
    assert posts(app)[1:3] == ["/init_weight_transfer_engine", "/shutdown_weight_transfer_engine"]


def test_sglang_meets_at_the_store_and_says_that_nccl_was_not_tested(start, join):
    app = start(servers.sglang)
    result = join(app, python=sys.executable)
    assert (result["findings"], set(statuses(result).values())) == ([], {"passed"})
    assert "no NCCL call" in result["verdict"]
    assert posts(app) == ["/init_weights_update_group", "/destroy_weights_update_group"]


def test_what_is_refused_before_the_server_is_touched(start, words):
    app = start(servers.native)
    assert "has no torch" in refusal(*words(app), "--yes", node="a100x8")
    app.routes["GET /is_paused"] = lambda _: {"is_paused": True}
    assert "paused" in refusal(*words(app), "--yes", node="a100x8")
    assert posts(app) == []


def test_a_group_that_is_open_is_neither_joined_nor_closed(start, join):
    app, port = start(servers.trl), free_port()
    store = servers.tcp_store(LOOPBACK, port, 1, hosting=True)
    assert (problems(join(app, port=port)), posts(app), store.num_keys()) == (["sync-group-left-open"], [], 1)


def test_our_stores_port_is_held(start, join, resources):
    app, holder = start(servers.native), resources.enter_context(socket.create_server((LOOPBACK, 0)))
    result = join(app, python=sys.executable, port=holder.getsockname()[1])
    assert (problems(result), posts(app)) == (["port-in-use"], [])
    assert f"PID {os.getpid()}" in result["findings"][0]["evidence"][0]["text"]


@pytest.mark.parametrize(
    ("answer", "found"), [((500, "no"), "server-init-rejected"), ({"status": "ok"}, "sync-group-timeout")]
)
def test_no_worker_acts(start, join, answer, found):
    app = start(servers.trl)
    app.routes["POST /init_communicator/"] = lambda _: answer
    result = join(app, "--timeout", 1)
    assert problems(result) == [found]
    assert statuses(result) == {"server": "passed", "join": "failed", "close": "skipped", "engine": "passed"}
    assert "/close_communicator/" not in posts(app)


def test_too_few_workers_come_and_stay_blocked(start, join):
    import torch.distributed  # noqa: F401 (loaded before any deadline runs)

    app = start(servers.trl, workers=3, coming=2)
    result = join(app, "--timeout", 1.5)
    assert problems(result) == ["world-size-mismatch", "server-engine-blocked"]
    assert "3 workers, and 2 came" in result["findings"][0]["title"]
    assert "restart the server" in result["verdict"]
    assert "/close_communicator/" not in posts(app)


def test_a_hostile_pickle_in_the_store(start, join, tmp_path):
    app = start(servers.trl, workers=1)
    app.routes["POST /generate/"] = lambda _: {}
    app.url = app.url.replace("//", "//ann:hunter2@")
    app.engine.planted = pickle.dumps(MakesAFolder(tmp_path / "made"))
    result = join(app)
    assert problems(result) == ["sync-store-untrusted"]
    assert "hunter2" not in json.dumps(result)
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("make_app", "server_env", "trainer_env", "found"),
    [
        (servers.vf_vllm, CUMEM_OFF, {"NCCL_CUMEM_ENABLE": "1"}, "cumem-mismatch"),
        (servers.trl, {}, CUMEM_OFF, "cumem-mismatch"),
        (servers.trl, {"SIM_NCCL_VERSION": "2.27.7"}, {}, "nccl-version-mismatch"),
    ],
    ids=["cumem-off-there", "cumem-off-here", "versions"],
)
def test_the_sides_differ(start, join, make_app, server_env, trainer_env, found):
    app = start(make_app, workers=1, env=server_env)
    app.engine.start(first_rank=0)
    result = join(app, "--timeout", 1, env=trainer_env)
    assert problems(result) == [found, "server-engine-blocked"]
    assert not any("close" in path for path in posts(app))


def test_a_fault_of_our_own_leaves_the_server_alone(start, join, tmp_path):
    app = start(servers.trl)
    result = join(app, node=variant(tmp_path, "a100x8", '[faults]\ncuMemsetD8 = "crash"'))
    assert (problems(result), posts(app)) == (["server-join-failed"], ["/generate/"])
