"""Runs probes/mapping.py for each placement, in parallel. The trainer exports, as in a weight sync."""

import json
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from ncclcheck.model.layout import Side
from ncclcheck.model.probes import MappingCase
from ncclcheck.probing.environment import showing
from ncclcheck.probing.patience import Patience
from ncclcheck.probing.watching.cases import ProbeCommand, run_cases
from ncclcheck.system.child import probe_path


def try_mappings(
    cases: Sequence[MappingCase],
    pythons: Mapping[Side, str],
    envs: Mapping[Side, Mapping[str, str]],
    patience: Patience,
    on_progress: Callable[[str], None],
    in_turn: bool,
) -> bytes:
    """Fills in each case's result, and returns what the probes printed. `in_turn` runs one placement at a time."""
    left, output = list(cases), b""

    def show(new_results: int, explanation: str) -> None:
        on_progress(f"{len(cases) - len(left) + new_results} of {len(cases)} mappings{explanation}")

    while left:
        batches: dict[tuple[str, bool], list[MappingCase]] = defaultdict(list)
        for case in left:
            # The other methods share a pair of processes, and need not wait for torch's import.
            batches[case.placement, case.method == "torch"].append(case)
        running = list(batches.values())[: 1 if in_turn else None]
        records = run_cases([_launch(batch, pythons, envs) for batch in running], patience, show)
        left = [case for batch in list(batches.values())[len(running) :] for case in batch]
        for batch, record in zip(running, records, strict=True):
            output += record.output
            for case in batch:
                if event := record.results.get(case.method):
                    case.result, case.detail = event.result, event.message
                elif record.results:
                    left.append(case)
                else:
                    case.result, case.detail = "crashed", record.problem or "the probe gave no result"
    return output


def _launch(
    batch: list[MappingCase], pythons: Mapping[Side, str], envs: Mapping[Side, Mapping[str, str]]
) -> ProbeCommand:
    case = batch[0]
    both = [case.exporter, case.importer] if case.placement == "visible" else None
    exporter = showing(envs["trainer"], both or [case.exporter])
    importer = showing(envs["server"], both or [case.importer])
    changes = {name: importer.get(name) for name in exporter | importer if exporter.get(name) != importer.get(name)}
    command = [pythons["trainer"], str(probe_path("mapping.py")), *(each.method for each in batch)]
    command += ["--importer-python", pythons["server"], "--importer-env", json.dumps(changes)]
    return ProbeCommand([*command, "--importer-device", "1" if both else "0"], exporter)
