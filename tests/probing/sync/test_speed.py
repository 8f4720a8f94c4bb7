"""Is my sync slow?"""

import pytest

import ncclcheck
from tests.probing.gpus.support import tiny_model
from tests.running import problems, refusal, report
from tests.sim.nodes import variant

OFF = {"NCCL_P2P_DISABLE": "1", "NCCL_SHM_DISABLE": "1"}


@pytest.fixture
def repro(tmp_path):
    """Rehearses a tiny model on two A100s."""
    tiny_model(tmp_path)

    def run(*arguments, node="gpus = 2\n[every_gpu]\nnvlinks = 12", **options):
        return report("repro", "--model", tmp_path, *arguments, node=variant(tmp_path, "one-gpu", node), **options)

    return run


def on_both(settings):
    return [f"--{side}-env={name}={value}" for side in ("server", "trainer") for name, value in settings.items()]


def off_nvlink(result):
    (found,) = (each for each in result["findings"] if each["id"] == "sync-off-nvlink")
    return found


def sources(found):
    return {each["source"] for each in found["evidence"][1:]}


def test_the_models_seconds_stand_beside_the_links(repro):
    result = repro("--min-gbps", 1e-6, status="ok")
    sync = result["facts"]["sync"]
    assert (sync["model_bytes"], sync["model_seconds"]) == (sync["bytes"], sync["seconds_per_sync"])
    assert (sync["link"], sync["link_seconds"]) == ("NVLink x12", pytest.approx(sync["bytes"] / 188e9))
    assert f"takes {sync['model_seconds']:.3g} s; its bytes should need" in result["verdict"]


def test_a_shrunk_model_is_scaled_up_and_gated_in_the_api():
    result = ncclcheck.repro(backend="gloo", framework="vf-vllm", min_gbps=1e6)
    sync = result.facts.sync
    assert (sync.shrunk, sync.model_bytes, sync.link_seconds) == (True, 3_087_428_608, None)
    assert sync.model_seconds - sync.seconds_per_sync == pytest.approx(3.054 / sync.gb_per_s, rel=0.01)
    assert "(2.9 GiB) would take about" in result.verdict
    assert (result.status, result.findings[0].id) == ("error", "sync-too-slow")


def test_connecting_is_kept_off_the_clock(repro):
    node = "gpus = 2\n[every_gpu]\nnvlinks = 12\n[delays]\nncclBroadcast = 4"
    assert repro("--framework", "openrlhf", node=node, status="ok")["facts"]["sync"]["seconds_per_sync"] < 4


def test_the_gate_fails_the_command_and_starts_no_search(repro):
    result = repro("--min-gbps", 5000, "--find-fix", status="error")
    assert problems(result) == ["sync-too-slow"]
    assert "slower than --min-gbps" in result["verdict"]
    assert result["facts"]["fix_searches"] is None


def test_a_failed_gate_leads_with_the_setting_that_slowed_it(repro):
    first = repro("--min-gbps", 5000, *on_both(OFF), status="error")["findings"][0]
    assert first["id"] == "sync-too-slow"
    assert all(name in first["cause"] for name in OFF)
    assert first["fixes"][0]["env"] == dict.fromkeys(OFF)


@pytest.mark.parametrize("arguments", [["0"], ["-1"], ["nan"], ["inf"], ["5", "--against", "http://127.0.0.1:1"]])
def test_a_gate_that_cannot_work_is_refused(arguments):
    assert "--min-gbps" in refusal("repro", "--min-gbps", *arguments)


def test_sockets_by_flags(repro):
    result = repro(*on_both(OFF), status="warning")
    found = off_nvlink(result)
    assert problems(result) == ["sync-off-nvlink"]
    assert found["title"].endswith("have NVLink, because of NCCL_P2P_DISABLE=1 and NCCL_SHM_DISABLE=1")
    assert sources(found) == {"--server-env", "--trainer-env"}
    assert (found["fixes"][0]["env"], found["fixes"][0]["where"]) == (dict.fromkeys(OFF), "both")


def test_sockets_by_one_sides_host_id(repro):
    found = off_nvlink(repro("--server-env", "NCCL_HOSTID=other", status="warning"))
    assert sources(found) == {"--server-env"}
    assert (found["fixes"][0]["env"], found["fixes"][0]["where"]) == ({"NCCL_HOSTID": None}, "server")


def test_sockets_by_nccl_conf_and_the_shell(repro, tmp_path):
    conf = tmp_path / "nccl.conf"
    conf.write_text("NCCL_P2P_LEVEL=LOC\n")
    found = off_nvlink(repro(env={"NCCL_CONF_FILE": str(conf), "NCCL_SHM_DISABLE": "1"}, status="warning"))
    assert sources(found) == {str(conf), "environment"}
    assert f"Delete the NCCL_P2P_LEVEL line from {conf}" in found["fixes"][0]["text"]


def test_sockets_by_a_launch(repro, tmp_path):
    script = tmp_path / "run.sh"
    script.write_text(
        "export NCCL_P2P_DISABLE=1 NCCL_SHM_DISABLE=1\n"
        f"CUDA_VISIBLE_DEVICES=0 trl vllm-serve --model {tmp_path} &\n"
        f"CUDA_VISIBLE_DEVICES=1 trl grpo --model_name_or_path {tmp_path} --use_vllm --vllm_mode server\n"
    )
    found = off_nvlink(repro("--launch", script))
    assert (found["severity"], sources(found)) == ("warning", {f"{script}:1"})


def test_sockets_by_the_framework_get_no_fix_that_it_would_overwrite(repro):
    found = off_nvlink(repro("--framework", "skyrl", status="warning"))
    assert [source.split()[0] for source in sources(found)] == ["SkyRL"]
    assert found["fixes"][0]["env"] == {}


def test_host_memory_is_only_a_note(repro):
    assert "host memory" in off_nvlink(repro(*on_both({"NCCL_P2P_DISABLE": "1"}), status="ok"))["title"]


@pytest.mark.parametrize(("node", "settings"), [("gpus = 2", OFF), ("[every_gpu]\nnvlinks = 12", {})])
def test_sockets_are_no_fault_without_nvlink_or_on_one_gpu(repro, node, settings):
    result = repro(*on_both(settings), node=node, status="ok")
    assert result["facts"]["sync"]["transports"] == ["NET/Socket"]
    assert "sync-off-nvlink" not in [each["id"] for each in result["findings"]]
