"""No fix tells the user to run what this report has just run."""

import re

from msgspec.structs import replace

from ncclcheck.model.facts import Facts
from ncclcheck.model.report import Finding, Fix


def drop_what_ran(finding: Finding, facts: Facts) -> None:
    fixes = finding.fixes
    for command in _commands_run(facts):
        fixes = [rest for fix in fixes if (rest := _without(fix, command))]
    if finding.fixes and not fixes:
        fixes = [Fix("No check that ran found a fix. Send this report to the provider or the maintainers.", "host")]
    finding.fixes = fixes


def _commands_run(facts: Facts) -> list[str]:
    """Those that would add nothing to these facts."""
    had_no_gpu = facts.sync and facts.node and not facts.node.gpus
    probed_for_report = facts.bug_report and (facts.p2p or facts.mapping or facts.collectives or had_no_gpu)
    ran = {
        "doctor --quick": facts.bug_report is not None and facts.node is not None,
        "doctor": bool(probed_for_report or (facts.p2p and facts.collectives)),
        "repro --find-fix": facts.bug_report is not None and facts.sync is not None,
        "inspect": facts.job is not None and any(process.stack for process in facts.job.processes),
        "report": facts.bug_report is not None,
    }
    return [f"ncclcheck {command}" for command, did in ran.items() if did]


def _without(fix: Fix, command: str) -> Fix | None:
    """What the fix has to say besides."""
    text = re.sub(rf",? and run `{command}`\.$", ".", fix.text)
    only_says_so = fix.command == command or (f"`{command}`" in text and not (fix.env or fix.flags or fix.command))
    return None if only_says_so else replace(fix, text=text)
