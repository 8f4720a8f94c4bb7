"""Many host names in little room."""

import re
from collections.abc import Iterable

MOST_GROUPS = 8
_NUMBERED = re.compile(r"(.*?)(\d{1,9})(\D*)", re.DOTALL)

Family = tuple[str, bool, str]
"""What comes before a name's last number, whether it has one, and what comes after."""


def host_ranges(hosts: Iterable[str], most: int | None = MOST_GROUPS) -> str:
    """In Slurm's notation: gpu01, gpu02, gpu03 and gpu07 become "gpu[01-03,07]". Runs after `most` are counted."""
    families: dict[Family, list[str]] = {}
    for host in dict.fromkeys(hosts):
        prefix, digits, suffix = match.groups() if (match := _NUMBERED.fullmatch(host)) else (host, "", "")
        families.setdefault((prefix, bool(digits), suffix), []).append(digits)
    runs = [(family, run) for family, numbers in sorted(families.items()) for run in _runs(numbers)]

    shown: dict[Family, list[list[str]]] = {}
    for family, run in runs[:most]:
        shown.setdefault(family, []).append(run)
    text = ", ".join(_family(family, its_runs) for family, its_runs in shown.items())
    rest = sum(len(run) for _, run in runs[most:]) if most else 0
    return f"{text} and {rest} more" if rest else text


def _runs(numbers: list[str]) -> list[list[str]]:
    runs: list[list[str]] = []
    for digits in sorted(numbers, key=lambda digits: (len(digits), digits)):
        if runs and digits == str(int(runs[-1][-1]) + 1).zfill(len(runs[-1][-1])):
            runs[-1].append(digits)
        else:
            runs.append([digits])
    return runs


def _family(family: Family, runs: list[list[str]]) -> str:
    prefix, numbered, suffix = family
    numbers = ",".join(run[0] if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs)
    if not numbered:
        return prefix
    return f"{prefix}{numbers}{suffix}" if numbers.isdigit() else f"{prefix}[{numbers}]{suffix}"
