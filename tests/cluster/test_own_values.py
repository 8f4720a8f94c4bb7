"""A fix for nodes that need different values can be pasted on each of them."""

import subprocess

import pytest

from ncclcheck.cluster.results.report import cluster_report
from ncclcheck.model.cluster import Choice
from ncclcheck.model.facts import Facts
from ncclcheck.model.search import Change, FixSearch
from ncclcheck.reporting.render.terminal import render_terminal
from ncclcheck.reporting.render.text import fix_lines
from tests.cluster.clusters import TWO_SCREENS, address, cluster, host, pair_in_rounds

LIBRARIES = {"NCCL_SOCKET_IFNAME": "NCCL", "GLOO_SOCKET_IFNAME": "Gloo", "VLLM_HOST_IP": "vLLM"}


def misdirected(variables, interfaces, launcher="slurm"):
    """Nodes with these interfaces, on the first of which the variables name nothing."""
    nodes = cluster(len(interfaces), launcher=launcher)
    pair_in_rounds(nodes, slow=None)
    for endpoint, name in zip(nodes.endpoints, interfaces, strict=True):
        endpoint.interfaces[0].name = name
    nodes.endpoints[0].choices = [Choice(library=LIBRARIES[name], variable=name, value="nope") for name in variables]
    return nodes


def first_fix(nodes, **found):
    report = cluster_report("doctor", nodes, **found)
    return next(finding for finding in report.findings if finding.id == "node-wrong-interface").fixes[0]


def pasted(lines, host_name, variables):
    shown = " ".join(f'"${name}"' for name in variables)
    script = "\n".join(['uname() { echo "$NAME"; }', *lines, f"echo {shown}"])
    return subprocess.check_output(["sh", "-ec", script], env={"NAME": host_name}, text=True).split()


@pytest.mark.parametrize("launcher", ["slurm", "ray"])
@pytest.mark.parametrize("interfaces", [["eth0", "eth0"], ["eth0", "ens5"], ["eth0", "ens5", "eth0", "bond0"]])
@pytest.mark.parametrize("variables", [*([name] for name in LIBRARIES), list(LIBRARIES)])
def test_each_node_gets_its_own(variables, interfaces, launcher):
    fix = first_fix(misdirected(variables, interfaces, launcher))
    assert "<" not in repr(fix)
    for rank, interface in enumerate(interfaces):
        expected = [address(rank) if name == "VLLM_HOST_IP" else interface for name in variables]
        assert pasted(fix_lines(fix), host(rank), variables) == expected


def test_so_does_a_fix_that_only_the_search_found():
    nodes = misdirected(["VLLM_HOST_IP"], ["eth0", "ens5"])
    change = Change("both", {"GLOO_SOCKET_IFNAME": "<interface>"})
    found = FixSearch(check="node-interface", outcome="verified", fix=change)
    nodes.pairs[0].collective = "hung"
    fix = first_fix(nodes, facts=Facts(fix_searches=[found]))
    assert fix.verified
    assert pasted(fix_lines(fix), host(1), ["GLOO_SOCKET_IFNAME"]) == ["ens5"]


def test_a_host_name_is_no_pattern_and_no_command():
    nodes = misdirected(["VLLM_HOST_IP"], ["eth0", "eth0"])
    nodes.endpoints[0].host = "*) exit 1;; *"
    assert pasted(fix_lines(first_fix(nodes)), host(1), ["VLLM_HOST_IP"]) == [address(1)]


def test_nodes_with_one_name_get_a_line_each():
    nodes = misdirected(["VLLM_HOST_IP"], ["eth0", "eth0"])
    nodes.endpoints[1].host = host(0)
    assert fix_lines(first_fix(nodes)) == [f"# on node {rank}: export VLLM_HOST_IP={address(rank)}" for rank in (0, 1)]


def test_of_many_nodes_only_the_json_has_every_line():
    nodes = misdirected(["VLLM_HOST_IP"], ["eth0"] * TWO_SCREENS)
    assert len(render_terminal(cluster_report("doctor", nodes)).splitlines()) < TWO_SCREENS
    assert pasted([first_fix(nodes).command], host(77), ["VLLM_HOST_IP"]) == [address(77)]
