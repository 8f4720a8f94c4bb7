"""The Xids in this machine's kernel log, judged by the same table as those in a user's log."""

import re
from collections.abc import Collection, Iterator

from ncclcheck.model.facts import Facts
from ncclcheck.model.node import Gpu, Xid
from ncclcheck.model.report import Evidence, Finding, Fix
from ncclcheck.model.words import count
from ncclcheck.rules.base import Sign
from ncclcheck.rules.node.logs.hardware import RESET
from ncclcheck.rules.node.machine.common import avoid, name_gpus, our_gpus, surveyed


def recent_xids(what: str, codes: Collection[int], check: str, message: str | None = None) -> Sign:
    """A warning for these codes, or for an Xid that matches `message`. As a sign it goes last, being least sure."""

    def counts(xid: Xid) -> bool:
        return xid.code in codes or bool(message and re.search(message, xid.text))

    def judge(facts: Facts) -> Iterator[Finding]:
        node = surveyed(facts)
        reports = [(gpu, xid) for gpu in our_gpus(node) for xid in filter(counts, gpu.xids or ())]
        if not node or not reports:
            return
        gpus = list({gpu.index: gpu for gpu, _ in reports}.values())
        numbers = ", ".join(str(code) for code in sorted({xid.code for _, xid in reports}))
        yield Finding(
            severity="warning",
            confidence="possible",
            title=f"The kernel logged {what} on {name_gpus(gpus)} within the last day (Xid {numbers})",
            cause="That is a fault of the hardware or its firmware, not of a program. The log does not show whether "
            "the GPU has been reset since.",
            evidence=[_evidence(gpu, xid) for gpu, xid in reports],
            fixes=[*avoid(node, gpus), RESET, Fix("Read the whole report.", "host", command="sudo dmesg | grep NVRM")],
            check=check,
        )

    return Sign(judge)


def _evidence(gpu: Gpu, xid: Xid) -> Evidence:
    minutes = xid.seconds_ago // 60
    age = count(minutes, "minute") if minutes < 120 else count(minutes // 60, "hour")
    return Evidence(f"kernel log, GPU {gpu.index}, {age} ago", xid.text)
