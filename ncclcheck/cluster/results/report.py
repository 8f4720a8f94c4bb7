"""One report from what several nodes found, each by itself and between them."""

from collections.abc import Sequence

from msgspec.structs import replace

from ncclcheck.cluster.results.comparing import compare_nodes
from ncclcheck.cluster.results.judging import checks_of, judge_cluster
from ncclcheck.cluster.results.merging import merged_checks
from ncclcheck.cluster.results.untested import untested_on_nodes
from ncclcheck.diagnosis.verdict.conclude import counted, make_report, untested
from ncclcheck.model.check import Check
from ncclcheck.model.cluster import Cluster
from ncclcheck.model.comparison import Comparison
from ncclcheck.model.facts import Facts
from ncclcheck.model.report import Finding, Report
from ncclcheck.rules.cluster.differences.nodes import CHECK_NAME
from ncclcheck.rules.cluster.differences.wording import node_names


def cluster_report(
    command: str,
    cluster: Cluster[Facts],
    *,
    facts: Facts | None = None,
    checks: Sequence[Check] = (),
    verdict: Sequence[str] = (),
    incomplete: bool = False,
) -> Report:
    """`facts` and `checks` are what was found across the nodes, and `verdict` has sentences about that."""
    facts = replace(facts or Facts(), cluster=cluster)
    findings = judge_cluster(facts)
    comparison = compare_nodes(facts)
    names = node_names(cluster)
    own_checks = merged_checks({names[member.rank]: checks_of(cluster, member) for member in cluster.nodes})
    sentences = [_headline(cluster, findings), *verdict, *untested(facts), *untested_on_nodes(facts)]
    all_checks = [*own_checks, _alike(comparison, findings), *checks]
    report = make_report(command, " ".join(dict.fromkeys(sentences)), findings, all_checks, facts, incomplete)
    report.comparison = comparison
    return report


def _alike(comparison: Comparison, findings: list[Finding]) -> Check:
    if not comparison.readings:
        return Check(CHECK_NAME, "skipped", "fewer than two nodes were read")
    failed = any(finding.concerns(CHECK_NAME) and finding.severity != "note" for finding in findings)
    equal = sum(not reading.differs for reading in comparison.readings)
    detail = f"equal in {equal} of {len(comparison.readings)} readings"
    return Check(CHECK_NAME, "failed" if failed else "passed", detail)


def _headline(cluster: Cluster[Facts], findings: list[Finding]) -> str:
    nodes = f"{cluster.expected} node{'s' * (cluster.expected != 1)}"
    if unread := cluster.expected - cluster.reported:
        nodes += f", of which {unread} could not be read"
    return f"Found {counted(findings)} on {nodes}."
