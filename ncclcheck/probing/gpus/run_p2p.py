"""Runs probes/p2p.py until every pair has a result, starting it again after a hang, a crash or an error."""

import itertools
from collections.abc import Callable, Mapping, Sequence

from ncclcheck.model.probes import P2p, PeerCopy
from ncclcheck.probing.environment import showing
from ncclcheck.probing.patience import Patience
from ncclcheck.probing.watching.cases import ProbeCommand, Record, run_cases
from ncclcheck.system.child import probe_path

FAILED_PARTNERS = 2
"""A GPU that has stopped the probe with this many others is left alone: each try may cost a whole timeout."""
STOPS_THE_PROBE = ("error", "hung", "crashed")


def copy_between(
    gpus: Sequence[int], python: str, env: Mapping[str, str], patience: Patience, on_progress: Callable[[str], None]
) -> tuple[P2p, bytes]:
    p2p = P2p(gpus=list(gpus), copies=[PeerCopy(source=a, target=b) for a, b in itertools.permutations(gpus, 2)])
    by_case = {f"{gpus.index(copy.source)}->{gpus.index(copy.target)}": copy for copy in p2p.copies}
    output, one_by_one = b"", False

    def show(new_results: int, explanation: str) -> None:
        done = new_results + sum(copy.result != "untried" for copy in p2p.copies)
        on_progress(f"{min(done, len(p2p.copies))} of {len(p2p.copies)} copies{explanation}")

    while pairs := _pairs_left(p2p):
        command = [python, str(probe_path("p2p.py")), "--pairs"]
        command += [f"{gpus.index(a)},{gpus.index(b)}" for a, b in pairs]
        if one_by_one:
            command.append("--one-by-one")
        (record,) = run_cases([ProbeCommand(command, showing(env, gpus))], patience, show)
        output += record.output
        crashed = [case for case, event in record.results.items() if event.result == "crashed"]
        if len(crashed) > 1:
            # Any one of them may have ended the process.
            one_by_one = True
            record.results = {case: event for case, event in record.results.items() if case not in crashed}
        _keep(record, by_case)
        if record.problem or not (record.results or crashed):
            p2p.problem = record.problem
            break
    return p2p, output


def _keep(record: Record, by_case: Mapping[str, PeerCopy]) -> None:
    for case, claimed in record.claims.items():
        by_case[case].claimed = claimed
    for case, event in record.results.items():
        copy = by_case[case]
        copy.result, copy.detail, copy.gb_per_s = event.result, event.message, event.gb_per_s


def _pairs_left(p2p: P2p) -> list[tuple[int, int]]:
    stopped = {frozenset((copy.source, copy.target)) for copy in p2p.copies if copy.result in STOPS_THE_PROBE}
    given_up = {gpu for gpu in p2p.gpus if sum(gpu in pair for pair in stopped) >= FAILED_PARTNERS}
    untried = {frozenset((copy.source, copy.target)) for copy in p2p.copies if copy.result == "untried"}
    return sorted((min(pair), max(pair)) for pair in untried - stopped if given_up.isdisjoint(pair))
