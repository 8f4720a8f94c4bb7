"""Runs GPU probes in order on this machine, and prints the report as JSON. Its argument is a JSON request."""

import json
import os
import sys
from pathlib import Path

import msgspec

from ncclcheck.diagnosis.judging.judge import judge
from ncclcheck.diagnosis.verdict.conclude import make_report
from ncclcheck.model.options import Options, no_progress
from ncclcheck.probing.gpus.all import GPU_PROBES
from ncclcheck.probing.machine import read_machine_and_launch


def run_probes(only=None, **options):
    """The report's logs are those of the last probe that printed any."""
    options, facts = read_machine_and_launch(Options(python=sys.executable, **options), survey=True)
    checks, logs = [], None
    for probe in GPU_PROBES:
        if only is None or probe.name in only:
            outcome = probe.run(options, facts, no_progress)
            facts = outcome.facts
            logs = facts.logs if facts.logs.sources else logs
            checks.append(outcome.check)
    facts.logs = logs
    return make_report("doctor", "", judge(facts), checks, facts)


if __name__ == "__main__":
    report = run_probes(root=Path(os.environ.get("NCCLCHECK_ROOT", "/")), **json.loads(sys.argv[1]))
    sys.stdout.buffer.write(msgspec.json.encode(report))
