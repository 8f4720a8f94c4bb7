"""One short report from many nodes."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ncclcheck.cluster.results.merging import merged_findings
from ncclcheck.cluster.results.report import cluster_report
from ncclcheck.model.cluster import Member, PairTest
from ncclcheck.model.report import Finding, Fix
from ncclcheck.reporting.privacy import local_redactor
from ncclcheck.reporting.render.hosts import host_ranges
from ncclcheck.reporting.render.markdown import render_markdown
from ncclcheck.reporting.render.terminal import render_terminal
from tests.cluster.clusters import TWO_SCREENS, cluster, pair_in_rounds, report_of, troubled, verdicts

NAMES = [f"n{digits}{end}" for digits in ("", "0", "1", "2", "9", "10", "01", "02", "09", "010") for end in ("", "x")]
SMALL_SHM = {"limits": {"shm_bytes": 2**26, "shm_free_bytes": 2**26}}


@pytest.mark.parametrize(
    ("hosts", "expected"),
    [
        ("gpu03 gpu01 gpu02 gpu07", "gpu[01-03,07]"),
        ("n9 n10 n11 n1", "n[1,9-11]"),
        ("n1 n01", "n[1,01]"),
        ("head head1 a1.lan a2.lan", "a[1-2].lan, head, head1"),
        ("n1 n3 n5 n7 n9 n11 n13 n15 n17 n18", "n[1,3,5,7,9,11,13,15] and 2 more"),
    ],
)
def test_host_ranges(hosts, expected):
    assert host_ranges(hosts.split()) == expected


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.sets(st.sampled_from(NAMES), min_size=1))
def test_host_ranges_expand_to_the_same_hosts(hosts):
    expanded = []
    for family in host_ranges(hosts, None).split(", "):
        if not (match := re.fullmatch(r"(.*)\[(.*)\](.*)", family)):
            expanded.append(family)
            continue
        for first, *last in (run.split("-") for run in match[2].split(",")):
            numbers = range(int(first), int(last[0] if last else first) + 1)
            expanded += [f"{match[1]}{number:0{len(first)}}{match[3]}" for number in numbers]
    assert sorted(expanded) == sorted(hosts)


def test_equal_findings_are_one_with_their_hosts():
    report = report_of(6, dict.fromkeys([1, 2, 3, 5], SMALL_SHM))
    assert verdicts(report) == ["warning small-shm", "note machines-differ"]
    assert report.findings[0].hosts == ["gpu001", "gpu002", "gpu003", "gpu005"]
    assert "  on    gpu[001-003,005]\n" in render_terminal(report)
    assert r"On gpu\[001-003,005\]." in render_markdown(report)
    (limits,) = (check for check in report.checks if check.name == "limits")
    assert limits.status == "failed"
    assert limits.detail.endswith("passed on gpu000 and gpu004")


def test_findings_that_differ_only_in_the_nodes_own_name_are_one():
    (finding,) = report_of(2, host={"resolved": "no"}).findings
    assert finding.hosts == ["gpu000", "gpu001"]
    assert "those of gpu000" in finding.cause


@pytest.mark.parametrize("verified", [[True, False], [True, True, False]])
def test_a_fix_is_verified_only_for_the_nodes_where_it_was(verified):
    findings = [
        Finding(
            severity="error",
            confidence="proven",
            title=f"GPU {number} fails",
            cause="",
            hosts=[f"n{number}"],
            fixes=[Fix("", "both", {"NCCL_P2P_DISABLE": "1"}, verified=holds)],
        )
        for number, holds in enumerate(verified)
    ]
    merged = merged_findings(findings, {"n0": None, "n1": None, "n2": None})
    assert sum(len(finding.hosts) for finding in merged) == len(verified)
    assert not any(finding.fixes[0].verified for finding in merged if findings[-1].hosts[0] in finding.hosts)


def test_nodes_with_one_name_are_told_apart():
    nodes = cluster(3, {1: {"mtu": 1500}})
    for member in nodes.nodes:
        member.host = "pod"
    assert cluster_report("doctor", nodes).findings[0].hosts == ["node 1 (pod)"]


def test_the_verdict_says_what_was_not_tested():
    nodes = cluster(4)
    assert "The way between the nodes was not tested." in cluster_report("doctor", nodes).verdict
    nodes.nodes[3] = Member(rank=3, host="gpu003")
    nodes.nodes[1].caveat = "2 of 4 GPUs were not probed."
    nodes.pairs = [PairTest(a=0, b=1, backend="gloo", collective="passed")]
    verdict = cluster_report("doctor", nodes).verdict
    for part in ("of which 1 could not be read", "No GPU path", "On gpu001: 2 of 4", "only Gloo", "1 of the 6 pairs"):
        assert part in verdict


@pytest.mark.parametrize(("launcher", "expected"), [("ray", '{"env_vars": {"NCCL_ALGO": "RING"}}'), ("slurm", None)])
def test_under_ray_a_fix_has_its_runtime_env(launcher, expected):
    report = report_of(3, {0: {"env": {}}}, env={"NCCL_ALGO": "Ring"}, launcher=launcher)
    assert report.findings[0].fixes[0].runtime_env == expected


def test_gpus_that_ray_holds_are_not_the_users_mistake():
    nodes = cluster(2, launcher="ray", env={"CUDA_VISIBLE_DEVICES": ""}, every_gpu={"allowed": False})
    nodes.nodes[0].caveat = "4 of 4 GPUs were not probed."
    report = cluster_report("doctor", nodes)
    assert [(each.id, each.hosts) for each in report.findings] == [("visible-devices", ["gpu001"])]
    assert next(check for check in report.checks if check.name == "gpus").detail.endswith("passed on gpu000")


def test_markdown_for_sharing_names_no_host():
    nodes = cluster(6, {2: {"mtu": 1500}, 3: SMALL_SHM, 4: SMALL_SHM})
    for member in nodes.nodes:
        member.host = member.facts.node.host.name = f"acme-prod-{member.rank}"
    text = render_markdown(local_redactor(stand_ins=True).report(cluster_report("doctor", nodes)))
    assert "acme" not in text
    assert "host-" in text


def test_the_report_of_512_nodes_fits_on_two_screens():
    nodes = troubled(512)
    report = cluster_report("doctor", nodes, checks=pair_in_rounds(nodes, slow=300))
    assert [finding.hosts for finding in report.findings if finding.id == "node-slow"] == [["gpu300"]]
    assert {"error nodes-differ-nccl", "warning small-shm", "warning own-name-unresolved"} <= set(verdicts(report))
    assert len(render_terminal(report).splitlines()) <= TWO_SCREENS
