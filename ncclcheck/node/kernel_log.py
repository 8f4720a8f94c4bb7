"""The driver's recent Xid reports, where the kernel log can be read."""

import os
import re
import time
from collections.abc import Iterator
from pathlib import Path

from ncclcheck.model.node import RECENT_SECONDS, XID_REPORT, Gpu, Xid
from ncclcheck.node import files

RECORD = rb"(?m)^\d+,\d+,(\d+),[^;\n]*;(.*NVRM: .*)"
"""Priority, sequence number, microseconds since boot, flags; then the message."""
PROCESS = r"\b(pid|name)=[^,]*,? *"
RECORD_BYTES = 1 << 16
MOST_READS = 200_000
"""A kernel that logs without pause must not hold us."""


def add_xids(gpus: list[Gpu], root: Path) -> None:
    """Only the GPUs that we may use get theirs: the log also has those of the host's other tenants."""
    ours = {gpu.bus_id.partition(".")[0]: gpu for gpu in gpus if gpu.allowed and gpu.bus_id}
    try:
        records = re.findall(RECORD, b"".join(_records(root / "dev/kmsg"))) if ours else []
    except OSError:
        return
    now = _seconds_since_boot(root)
    latest: dict[tuple[str, int, bool], Xid] = {}
    for microseconds, raw in records:
        message, age = raw.decode(errors="replace"), now - int(microseconds) / 1e6
        if "NVRM: loading NVIDIA" in message:
            latest.clear()
        elif (xid := re.search(XID_REPORT, message)) and age < RECENT_SECONDS:
            text = re.sub(PROCESS, "", message)
            # Some codes come both as fatal and as not, and a later harmless one must not hide the other.
            key = xid["gpu"].lower().partition(".")[0], int(xid["code"]), " Fatal" in text
            latest[key] = Xid(code=int(xid["code"]), seconds_ago=max(0, round(age)), text=text)
    for address, gpu in ours.items():
        gpu.xids = [xid for (place, _, _), xid in latest.items() if place == address]


def _records(path: Path) -> Iterator[bytes]:
    """Reading /dev/kmsg takes nothing from the log. Each read gives one record."""
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as log:
        for _ in range(MOST_READS):
            try:
                record = log.read(RECORD_BYTES)
            except BrokenPipeError:  # The next record was overwritten meanwhile.
                continue
            if not record:
                return
            yield record


def _seconds_since_boot(root: Path) -> float:
    # In some containers /proc/uptime counts from the container's start, so it serves only for another root.
    if root == Path("/"):
        return time.monotonic()
    return files.number((files.text(root / "proc/uptime") or "").partition(".")[0]) or 0
