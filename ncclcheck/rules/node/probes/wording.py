"""How the rules and checks speak of mappings."""

from collections.abc import Sequence

from ncclcheck.model.probes import MappingCase, Method, Placement
from ncclcheck.model.words import listing

METHODS: dict[Method, str] = {"ipc": "legacy IPC", "cumem": "cuMem", "torch": "torch's tensor IPC"}
PLACEMENTS: dict[Placement, str] = {"same": "on one GPU", "visible": "across GPUs", "hidden": "to a hidden GPU"}


def name_cases(cases: Sequence[MappingCase]) -> str:
    """Such as "legacy IPC and cuMem on one GPU and across GPUs"."""
    alike: dict[str, list[str]] = {}
    for method, name in METHODS.items():
        if places := [PLACEMENTS[case.placement] for case in cases if case.method == method]:
            alike.setdefault(listing(places), []).append(name)
    return "; ".join(f"{listing(names)} {places}" for places, names in alike.items())
