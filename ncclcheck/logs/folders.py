"""Walks a folder of logs, through its links, and accounts for all that is in it."""

import os
from collections import deque
from collections.abc import Iterator
from pathlib import Path

HIDDEN = "is hidden"
NOT_A_FILE = "is a pipe, a socket or a device"


def walk(folder: str) -> Iterator[tuple[str, str | None]]:
    """Each path, with the reason if it is passed over. What cannot be listed or followed is given as a file."""
    above = set(Path(os.path.realpath(folder)).parents)
    seen: set[Path] = set()
    waiting = deque([folder])
    while waiting:
        parent = waiting.popleft()
        real = Path(os.path.realpath(parent))
        if real in seen:
            continue
        seen.add(real)
        if real in above:
            yield parent, "is a link to a folder above"
            continue
        try:
            names = sorted(os.listdir(parent))
        except OSError:
            yield parent, None
            continue
        folders = []
        for name in names:
            path = os.path.join(parent, name)
            if name.startswith("."):
                yield path, HIDDEN
            elif os.path.isdir(path):
                folders.append(path)
            else:
                yield path, None if os.path.isfile(path) or not os.path.exists(path) else NOT_A_FILE
        # Links wait until the end, so that a file goes by its own name.
        waiting.extend(filter(os.path.islink, folders))
        waiting.extendleft(path for path in reversed(folders) if not os.path.islink(path))
