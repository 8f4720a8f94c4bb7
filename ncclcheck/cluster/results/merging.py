"""Says once what many nodes found."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from ncclcheck.model.check import Check, CheckStatus
from ncclcheck.model.report import Evidence, Finding, Fix
from ncclcheck.rules.cluster.differences.wording import some_of

MOST_VARIANTS = 2
"""Of one rule's finding. More are shown as one."""
MOST_EXAMPLES = 3
GRAVEST_FIRST: tuple[CheckStatus, ...] = ("failed", "crashed", "passed", "skipped")


def merged_findings(findings: Sequence[Finding], host_names: Mapping[str, str | None]) -> list[Finding]:
    """Each of `findings` is about one node. `host_names` has the name that each node calls itself."""
    kinds: dict[tuple[object, ...], dict[str, list[Finding]]] = {}
    for finding in findings:
        variants = kinds.setdefault((finding.id, finding.severity, finding.confidence, finding.check), {})
        variants.setdefault(_gist(finding, host_names[finding.hosts[0]]), []).append(finding)
    merged: list[Finding] = []
    for variants in kinds.values():
        groups = sorted(variants.values(), key=len, reverse=True)
        several_nodes = len({finding.hosts[0] for group in groups for finding in group}) > 1
        merged += [_of_many_variants(groups)] if len(groups) > MOST_VARIANTS and several_nodes else map(_as_one, groups)
    return merged


def _gist(finding: Finding, host: str | None) -> str:
    """Equal for findings that say and advise the same, each of its own node."""
    advice = (f"{fix.where} {fix.env} {fix.command} {fix.verified}" for fix in finding.fixes)
    text = "\n".join([finding.title, *advice])
    return re.sub(rf"(?<!\w){re.escape(host)}(?!\w)", "", text) if host and host in text else text


def _as_one(alike: Sequence[Finding]) -> Finding:
    first = alike[0]
    hosts = list(dict.fromkeys(finding.hosts[0] for finding in alike))
    merged = replace(first, hosts=hosts, ranks=first.ranks if len(hosts) == 1 else [])
    if any(replace(finding, hosts=first.hosts) != first for finding in alike):
        merged.cause += f" The details here are those of {hosts[0]}."
    return merged


def _of_many_variants(groups: list[list[Finding]]) -> Finding:
    everyone = [finding for group in groups for finding in group]
    merged = _as_one(everyone)
    merged.fixes = [
        replace(fix, verified=all(_is_verified(fix, finding) for finding in everyone)) for fix in merged.fixes
    ]
    others = [group[0] for group in groups[1 : 1 + MOST_EXAMPLES]]
    merged.evidence = [*merged.evidence[:MOST_EXAMPLES], *(Evidence(each.hosts[0], each.title) for each in others)]
    return merged


def _is_verified(fix: Fix, finding: Finding) -> bool:
    return fix.verified and any(own.verified and own.env == fix.env for own in finding.fixes)


def merged_checks(checks: Mapping[str, Sequence[Check]]) -> list[Check]:
    """From each node's checks, one line for each name. It has failed if it failed anywhere."""
    results: dict[str, dict[CheckStatus, dict[str, str]]] = {}
    for host, own in checks.items():
        for check in own:
            results.setdefault(check.name, {}).setdefault(check.status, {})[host] = check.detail
    merged = []
    for name, by_status in results.items():
        status, *others = (each for each in GRAVEST_FIRST if each in by_status)
        rest = [f"{other} on {_nodes(list(by_status[other]))}" for other in others]
        merged.append(Check(name, status, "; ".join([_detail(by_status[status], bool(others)), *rest])))
    return merged


def _detail(details: dict[str, str], only_some: bool) -> str:
    """The commonest, and whose it is unless it is everyone's."""
    detail, number = Counter(details.values()).most_common(1)[0]
    hosts = [host for host, own in details.items() if own == detail]
    if number == len(details):
        return f"on {_nodes(hosts)}: {detail}" if only_some else detail
    if number == 1:
        return f"on {len(details)} nodes, such as {hosts[0]}: {detail}"
    return f"on {len(details)} nodes, {number} of them with: {detail}"


def _nodes(hosts: list[str]) -> str:
    return some_of(hosts) if len(hosts) <= MOST_EXAMPLES else f"{len(hosts)} nodes"
