"""`ncclcheck report`: the logs' findings and the machine's, with all that a maintainer would ask for."""

from collections.abc import Sequence

from ncclcheck.commands.doctor import doctor
from ncclcheck.commands.explain import explain_inputs
from ncclcheck.commands.inspect import inspect
from ncclcheck.diagnosis.view.trouble import users_logs
from ncclcheck.logs.inputs import LogInput
from ncclcheck.model.options import OnProgress, Options, no_progress
from ncclcheck.model.report import Report
from ncclcheck.reporting.bug_report.sources import join_sources, with_earlier
from ncclcheck.reporting.saved.opening import load


def report(
    options: Options,
    logs: Sequence[LogInput],
    on_progress: OnProgress = no_progress,
    *,
    quick: bool = False,
    hung: bool = False,
    earlier: str | None = None,
    pids: Sequence[int] = (),
    no_job: bool = False,
) -> Report:
    """Each log must be one that can be opened again. Whatever can be refused is refused before any probe starts."""
    saved = load(earlier) if earlier else None
    on_progress("reading the logs")
    explained = explain_inputs(list(logs), hung=hung, job=options) if logs else None
    on_progress("looking for a running job")
    running = inspect(pids, group_port=options.group_port) if pids or not (saved or no_job) else None
    if saved and saved.facts.node:
        machine = saved
    else:
        machine = doctor(options, on_progress, quick=quick or saved is not None)
        if saved and users_logs(saved.facts) and not explained:
            explained = saved
        elif saved:
            machine = with_earlier(machine, saved)
    return join_sources(machine, explained, running, saved, logs)
