"""What a real H100 printed: today's rules on it, and the stand-in libraries against it."""

import json
from pathlib import Path

import pytest

import ncclcheck
from tests.recorded.faults import FIRST_FINDINGS, HEALTHY
from tests.running import problems, report
from tests.sim.nodes import variant

H100 = Path(__file__).with_name("h100")
CUMEM = {"cumem-trainer-only": (1, 0), "cumem-server-only": (0, 1), "cumem-off": (0, 0), "cumem-on": (1, 1)}


def recorded(name):
    return json.loads((H100 / f"reports/{name}.json").read_text())


def told(path):
    return [(each.id, each.ranks) for each in ncclcheck.explain(str(path)).findings if each.severity != "note"]


@pytest.mark.parametrize("fault", FIRST_FINDINGS)
def test_a_fault_gives_its_one_finding(fault):
    assert [id for id, _ in told(H100 / f"logs/{fault}.log")] == [FIRST_FINDINGS[fault]]


@pytest.mark.parametrize("run", HEALTHY)
def test_a_healthy_run_gives_none(run):
    assert told(H100 / f"logs/{run}.log") == []


@pytest.mark.parametrize(
    "name", ["logs/rank-raises.log", "logs/rank-is-killed.log", "logs/rank-stalls.log", "dumps/rank-stalls"]
)
def test_the_rank_at_fault_is_named(name):
    assert told(H100 / name)[0][1] == [1]


def test_the_dumps_show_different_calls():
    first = ncclcheck.explain(str(H100 / "dumps/ranks-make-different-calls")).findings[0]
    assert "different calls as collective 4" in first.title


@pytest.mark.parametrize("path", sorted(H100.glob("reports/*.json")), ids=lambda path: path.stem)
def test_a_report_is_judged_as_it_was(path):
    findings = recorded(path.stem)["findings"]
    assert told(path) == [(each["id"], each["ranks"]) for each in findings if each["severity"] != "note"]


def test_the_stand_in_gpu_reads_as_the_real_one():
    (real,), (simulated,) = (
        each["facts"]["node"]["gpus"] for each in (recorded("doctor"), report("doctor", "--quick", node="h100x1"))
    )
    of_the_machine = ("uuid", "bus_id", "used_bytes", "acs_bridges")
    assert {name: (real if name in of_the_machine else simulated)[name] for name in real} == real


def course(result):
    sync, warnings = result["facts"]["sync"], result["facts"]["logs"]["warnings"]
    failures = [(rank["name"], rank["failure"]["message"]) for rank in sync["ranks"] if rank["failure"]]
    warned = {(each["place"]["source"], each["function"], each["message"]) for each in warnings}
    return sync["outcome"], sync["transports"], problems(result), failures, warned


@pytest.mark.parametrize("name", CUMEM)
def test_the_stand_in_nccl_ends_the_cumem_experiment_as_the_real_one(name, tiny_model, tmp_path):
    node = variant(tmp_path, "h100x1", 'nccl = "2.32.7"')
    sides = zip(("trainer", "server"), CUMEM[name], strict=True)
    settings = [f"--{side}-env=NCCL_CUMEM_ENABLE={value}" for side, value in sides]
    simulated = report("repro", "--framework", "vllm", "--model", tiny_model, *settings, node=node)
    assert course(simulated) == course(recorded(name))


@pytest.mark.parametrize("kind", ["crash", "skip-tensor", "wrong-dtype", "duplicate-rank", "world-size"])
def test_the_stand_in_nccl_ends_an_injected_fault_as_the_real_one(kind, tiny_model):
    flags = ["--framework", "vllm", "--model", tiny_model, "--inject", f"{kind}:1", "--timeout", 2]
    simulated, real = report("repro", *flags, node="h100x1"), recorded(f"inject-{kind}")
    assert problems(simulated) == problems(real)
    assert simulated["facts"]["sync"]["outcome"] == real["facts"]["sync"]["outcome"]


def test_a_libnccl_that_is_too_old_for_vllm(tmp_path):
    """vLLM 0.35.0 over NCCL 2.28.9. The recording lacks the loader's reason, which is as it is for NCCL 2.26.2."""
    result = recorded("pynccl-disabled")
    for rank in result["facts"]["sync"]["ranks"]:
        rank["failure"]["message"] += ": /env/libnccl.so.2: undefined symbol: ncclCommSuspend"
    (tmp_path / "run.json").write_text(json.dumps(result))
    (finding,) = ncclcheck.explain(str(tmp_path / "run.json")).findings
    assert "older than this vLLM needs, and lacks ncclCommSuspend" in finding.cause
    assert "newer NCCL" in finding.fixes[0].text
