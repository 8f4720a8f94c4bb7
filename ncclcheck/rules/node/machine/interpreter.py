"""The Python under test."""

import shlex
from collections.abc import Iterator

from ncclcheck.model.facts import Facts
from ncclcheck.model.report import Evidence, Finding, Fix
from ncclcheck.model.sync import CHECK_NAME
from ncclcheck.rules.base import Depth, rule
from ncclcheck.rules.node.machine.common import interpreters, surveyed


@rule("python-unusable", source="probes/interpreter.py", depth=Depth.MACHINE, explains=("import-failed",))
def python_unusable(facts: Facts) -> Iterator[Finding]:
    """The interpreter under test does not start, is not a Python, or is too old for the probes."""
    for where, python in interpreters(facts) if surveyed(facts) or facts.sync else []:
        if not python.error:
            continue
        option = "--python" if where == "both" else f"--{where}-python"
        yield Finding(
            severity="error",
            confidence="proven",
            title=f"{python.path} cannot run the probes",
            cause=f"That is the Python under test ({python.reason}), so no probe was started in it.",
            evidence=[Evidence("interpreter", python.error)],
            fixes=[
                Fix(f"Activate the environment that the job uses, or name its Python with {option}.", where),
                Fix(
                    "If it is the job's Python, see whether it starts. If it is merely slow, raise --timeout.",
                    where,
                    command=f"{shlex.quote(python.path)} -c 'import sys; print(sys.version)'",
                ),
            ],
            check="interpreter",
            echo_checks=[CHECK_NAME] if facts.sync else [],
        )
