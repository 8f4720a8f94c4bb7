"""How often skimming changes what is read, in random joins and interleavings of real logs.

    python benchmarks/skimming.py [--trials 1000] LOG...

Each trial is read twice: in full, and skimmed in batches so small that many passages are cut by one.
A trial's number is its seed.
"""

import argparse
import math
import random
from collections import Counter
from pathlib import Path

from ncclcheck.diagnosis.judging.judge import judge
from ncclcheck.logs import limits
from ncclcheck.logs.inputs import LogInput
from ncclcheck.logs.reader import read_logs
from ncclcheck.model.facts import Facts
from ncclcheck.rules.catalogue import all_signatures

TAIL_BYTES = 130_000
FILLERS = (b"{'loss': 0.%d}\n", b"hello %d\n", b"[rank0]: hi %d\n")
OUTCOMES = ("equal", "other facts, the same findings", "the same rules, other words", "other rules")


def tail(path: Path) -> bytes:
    text = path.read_bytes().rstrip(b"\n") + b"\n"
    return text if len(text) <= TAIL_BYTES else text[-TAIL_BYTES:].partition(b"\n")[2]


def interleaved(logs: list[bytes], chance: random.Random) -> bytes:
    ranks = [[b"[rank%d]: " % rank + line for line in log.splitlines(True)] for rank, log in enumerate(logs)]
    written = []
    while ranks := [lines for lines in ranks if lines]:
        lines, burst = chance.choice(ranks), chance.choice([1, 3, 30])
        written += lines[:burst]
        del lines[:burst]
    return b"".join(written)


def mixed(logs: list[bytes], chance: random.Random) -> bytes:
    parts = chance.choices(logs, k=chance.choice([1, 1, 2, 3]))
    if chance.random() < 0.4:
        parts = [interleaved(parts * 2, chance)]
    written = []
    for part in chance.choices(parts, k=chance.randrange(4, 12)):
        fillers = chance.choices(FILLERS, k=chance.choice([0, 0, 3, 60]))
        written += [part, *(filler % chance.randrange(99) for filler in fillers)]
    return b"".join(written)


def outcome(logs: list[bytes], seed: int) -> str:
    chance = random.Random(seed)
    text = mixed(logs, chance)
    limits.CHUNK_BYTES = max(2000, len(text) // chance.randrange(6, 40))
    limits.BATCH_BYTES = limits.CHUNK_BYTES * chance.choice([1, 2, 4])
    log = LogInput.from_bytes("mixed.log", text)
    skimmed, whole = (read_logs([log], all_signatures(), skim_from=size) for size in (0, math.inf))
    if skimmed == whole:
        return OUTCOMES[0]
    one, other = judge(Facts(logs=skimmed)), judge(Facts(logs=whole))
    return OUTCOMES[1 + (one != other) + ([each.id for each in one] != [each.id for each in other])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("logs", nargs="+", type=Path, metavar="LOG", help="a plain text log")
    parser.add_argument("--trials", type=int, default=1000)
    arguments = parser.parse_args()
    logs, counts = list(map(tail, arguments.logs)), Counter[str]()
    for seed in range(arguments.trials):
        counts[found := outcome(logs, seed)] += 1
        if found != OUTCOMES[0]:
            print(f"trial {seed}: {found}", flush=True)
    for name in OUTCOMES:
        print(f"{counts[name]:6,}  {name}")


if __name__ == "__main__":
    main()
