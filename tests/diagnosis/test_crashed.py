"""A rule that raises costs only its own findings."""

import dataclasses

import pytest

from ncclcheck.commands.report import report
from ncclcheck.logs.inputs import LogInput
from ncclcheck.model.options import Options
from ncclcheck.reporting.render.terminal import render_terminal
from ncclcheck.rules.catalogue import all_rules
from tests.cluster.clusters import report_of
from tests.diagnosis.support import DISK_FULL, errors, explained, raised


@pytest.fixture(autouse=True)
def rules_may_not_crash(monkeypatch):
    """In place of the fixture that forbids it."""

    def broken(facts):
        yield from ()
        raise KeyError("the user's secret")

    monkeypatch.setitem(all_rules(), "hangup", dataclasses.replace(all_rules()["hangup"], judge=broken))


def crashed(made):
    return [check.detail.partition(" at ")[0] for check in made.checks if check.status == "crashed"]


def test_the_other_rules_still_give_their_findings():
    made = explained({"a.log": raised(DISK_FULL)})
    assert (made.status, errors(made.findings)) == ("error", ["disk-full"])
    assert crashed(made) == ["hangup raised KeyError"]
    assert "secret" not in render_terminal(made, verbose=True)


def test_a_healthy_log_is_then_not_ok():
    made = explained({"a.log": "all is well\n"})
    assert (made.status, made.findings) == ("incomplete", [])
    assert "1 rule crashed" in made.verdict


def test_a_bug_report_keeps_the_crash():
    made = report(Options(), [LogInput.from_bytes("a.log", b"all is well\n")], quick=True, no_job=True)
    assert made.status in ("incomplete", "error")
    assert crashed(made) == ["hangup raised KeyError"]


def test_a_cluster_reports_it_once():
    made = report_of(3)
    assert (made.status, crashed(made)) == ("incomplete", ["hangup raised KeyError"])
