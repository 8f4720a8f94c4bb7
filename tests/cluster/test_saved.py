"""`explain` on a cluster's saved report, and on several machines' reports."""

import json

import pytest

from ncclcheck.cluster.results.report import cluster_report
from ncclcheck.commands.explain import explain
from ncclcheck.model.check import Check
from ncclcheck.model.errors import UsageError
from ncclcheck.model.facts import Facts
from ncclcheck.probing.gpus.common import logs_of
from ncclcheck.reporting.privacy import local_redactor
from ncclcheck.reporting.render.json import render_json
from ncclcheck.reporting.render.markdown import render_markdown
from tests.cluster.clusters import cluster, node, pair_in_rounds, report_of, saved
from tests.running import problems, report, run

BROKEN = {"gpu": {"remap_failed": True}}


def difference(result):
    (finding,) = (finding for finding in result["findings"] if finding["id"] == "machines-differ")
    return finding


def test_a_clusters_report_is_judged_again_the_same_way(tmp_path):
    text = render_json(report_of(5, {1: BROKEN, 2: BROKEN, 4: {"nccl": {"version": "2.27.3"}}}, launcher="ray"))
    made = json.loads(text)
    (tmp_path / "cluster.json").write_text(json.dumps(made | {"findings": [], "comparison": None}))
    again = report("explain", tmp_path / "cluster.json", status="error")
    assert set(problems(again)) == {"gpu-memory-errors", "nodes-differ-nccl"}
    for part in ("findings", "checks", "comparison"):
        assert again[part] == made[part]
    assert "The way between the nodes was not tested." in again["verdict"]


@pytest.mark.parametrize(
    "damage",
    [
        lambda nodes: setattr(nodes.nodes[1], "rank", 0),
        lambda nodes: nodes.nodes.reverse(),
        lambda nodes: nodes.nodes.pop(0),
        lambda nodes: nodes.nodes.pop(),
        lambda nodes: nodes.endpoints.pop(),
        lambda nodes: nodes.placed.update({"worker 0": 7}),
    ],
    ids=["twice", "out-of-order", "no-first", "no-last", "no-endpoint", "placed-nowhere"],
)
def test_a_clusters_report_whose_nodes_do_not_add_up_is_refused(damage, tmp_path):
    made = report_of(2)
    pair_in_rounds(made.facts.cluster, slow=None)
    damage(made.facts.cluster)
    (tmp_path / "cluster.json").write_text(render_json(made))
    with pytest.raises(UsageError, match="list of nodes"):
        explain([str(tmp_path / "cluster.json")])


def named_cluster(path, name, **everywhere):
    """A saved run in which a pair failed, so that it holds a probe's log."""
    nodes = cluster(3, {1: {"mtu": 1500}}, **everywhere)
    for member in nodes.nodes:
        member.host = member.facts.node.host.name = f"{name}-{member.rank}"
    logs = logs_of("node-collective", {"node 0 with 1": b"no word of a host\n"})
    path.write_text(render_json(cluster_report("doctor", nodes, facts=Facts(logs=logs))))
    return path


def test_a_bug_report_keeps_a_clusters_facts_and_hides_its_names(tmp_path):
    shared = report("report", "--from", named_cluster(tmp_path / "a.json", "acme"))
    assert len(shared["facts"]["cluster"]["nodes"]) == 3
    assert shared["facts"]["logs"]["sources"][0]["check"] == "node-collective"
    assert "acme" not in json.dumps(shared)


def test_compared_clusters_are_all_redacted(tmp_path):
    paths = [named_cluster(tmp_path / "a.json", "acme"), named_cluster(tmp_path / "b.json", "zenith", rdma=2)]
    page = render_markdown(local_redactor(stand_ins=True).report(explain(list(map(str, paths)))))
    assert "b.json" in page
    assert [name for name in ("acme", "zenith") if name in page] == []


def test_machines_that_need_not_be_in_one_job_may_differ(tmp_path):
    a = saved(tmp_path / "a.json", node(0))
    b = saved(tmp_path / "b.json", node(1, nccl={"version": "2.27.3"}, mtu=1500))
    result = report("explain", a, b, status="ok")
    assert [seen["source"] for seen in difference(result)["evidence"]] == ["NCCL", "MTU"]
    assert "Machines compared" in run("explain", a, b).stdout


def test_only_what_sets_the_failed_machine_apart_is_suspected(tmp_path):
    newer = {"driver": {"version": "570.86.15"}}
    paths = [
        saved(tmp_path / "a.json", node(0)),
        saved(tmp_path / "b.json", node(1, **newer)),
        saved(tmp_path / "c.json", node(2, **newer, **BROKEN, packages={"vllm": "0.10.2"}, mtu=1500)),
    ]
    result = report("explain", *paths, status="error")
    finding = difference(result)
    assert (finding["severity"], finding["confidence"], finding["hosts"]) == ("note", "possible", [str(paths[2])])
    assert [seen["source"] for seen in finding["evidence"]] == ["vllm", "MTU"]
    assert report("explain", *reversed(paths))["findings"] == result["findings"]


def test_it_says_when_nothing_differs_and_when_the_other_never_tried(tmp_path):
    a = saved(tmp_path / "a.json", node(0))
    b = saved(tmp_path / "b.json", node(1, **BROKEN), [Check("p2p", "failed", "")])
    verdict = report("explain", a, b, status="error")["verdict"]
    assert "differ in none of" in verdict
    assert "a.json did not try p2p" in verdict
