import pytest

from ncclcheck.model.facts import Facts
from ncclcheck.model.node import Host, Node
from ncclcheck.model.report import Finding, Report
from ncclcheck.reporting.redaction.redactor import Redactor


def redacted(host):
    title = f"{host} has another driver than GPU0"
    finding = Finding(severity="warning", confidence="proven", title=title, cause="", hosts=[host])
    facts = Facts(node=Node(host=Host(name=host)))
    report = Report(command="doctor", status="warning", verdict="", findings=[finding], checks=[], facts=facts)
    return Redactor(stand_ins=True, vocabulary=()).report(report).findings[0]


@pytest.mark.parametrize("host", ["gpu001", "gpu17", "node1", "worker2"])
def test_a_numbered_host_is_replaced_everywhere(host):
    finding = redacted(host)
    assert (finding.title, finding.hosts) == ("host-1 has another driver than GPU0", ["host-1"])


def test_an_everyday_word_is_replaced_in_a_list_of_hosts():
    assert redacted("server").hosts == ["host-1"]
