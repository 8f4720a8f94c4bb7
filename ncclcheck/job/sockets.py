"""TCP sockets from the kernel's own tables. Nothing here connects to one."""

import contextlib
import ipaddress
import re
import socket
import struct
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from ncclcheck.job.procfs import PROC, Entry
from ncclcheck.model.job import GroupPort, Holder, JobProcess, Socket
from ncclcheck.node import files

STATES = {"01": "established", "02": "syn-sent", "08": "close-wait", "0A": "listen"}
USUAL_PORTS = (51216, 29500)
"""TRL's and vf-vllm's group port, and torch's MASTER_PORT."""

# From linux/netlink.h, sock_diag.h, inet_diag.h and tcp.h.
NETLINK_SOCK_DIAG, SOCK_DIAG_BY_FAMILY, DUMP_REQUEST, INET_DIAG_INFO, ESTABLISHED = 4, 20, 0x301, 2, 1 << 1
HEADER_BYTES, MESSAGE_BYTES, INODE_AT, BYTES_ACKED_AT = 16, 72, 68, 120
NETLINK_SECONDS = 0.3


def inodes(entry: Entry) -> list[int]:
    return [int(target[8:-1]) for target in entry.descriptors or [] if target.startswith("socket:[")]


def read_sockets(entries: list[Entry], table: dict[int, Entry]) -> tuple[dict[int, Socket], dict[int, int]]:
    """Each socket in the job's network namespaces by inode, and the PID that owns each inode."""
    namespaces = {_namespace(entry.pid): entry.pid for entry in entries if entry.stat.state != "zombie"}
    sockets: dict[int, Socket] = {}
    for pid in namespaces.values():
        for name in ("tcp", "tcp6"):
            sockets |= _read_table(PROC / f"{pid}/net/{name}")
    owners: dict[int, int] = {}
    for entry in table.values():
        # A fork holds its parent's sockets too.
        inherited = inodes(table[entry.stat.parent]) if entry.stat.parent in table else []
        owners |= dict.fromkeys(set(inodes(entry)) - set(inherited), entry.pid)
    ends = {(each.address, each.port, each.peer_address, each.peer_port): inode for inode, each in sockets.items()}
    for inode, each in sockets.items():
        if each.peer_address and each.peer_port:
            far_end = ends.get((each.peer_address, each.peer_port, each.address, each.port), 0)
            sockets[inode] = replace(each, peer_pid=owners.get(far_end))
    return sockets, owners


def _namespace(pid: int) -> int | None:
    try:
        return (PROC / f"{pid}/ns/net").stat().st_ino
    except OSError:
        return None


def _read_table(path: Path) -> dict[int, Socket]:
    sockets = {}
    for number, line in enumerate((files.text(path) or "").splitlines()[1:], start=1):
        _, local, remote, code, _, _, _, _, _, inode, *_ = line.split()
        if state := STATES.get(code):
            peer = (None, None) if state == "listen" else _endpoint(remote)
            # A connection that has not been accepted yet has no inode.
            sockets[int(inode) or -number] = Socket(state, *_endpoint(local), *peer)
    return sockets


def _endpoint(text: str) -> tuple[str, int]:
    digits, _, port = text.partition(":")
    address = ipaddress.ip_address(b"".join(struct.pack("=I", int(word, 16)) for word in re.findall(".{8}", digits)))
    return str(getattr(address, "ipv4_mapped", None) or address), int(port, 16)


def traffic() -> dict[int, int]:
    """The bytes that each connection has carried, by inode, as `ss -i` reads them. Empty if the kernel will not say."""
    carried: dict[int, int] = {}
    with contextlib.suppress(OSError, struct.error):
        for family in (socket.AF_INET, socket.AF_INET6):
            for message in _diagnostics(family):
                at = MESSAGE_BYTES
                while at < len(message):
                    length, kind = struct.unpack_from("=HH", message, at)
                    if kind == INET_DIAG_INFO and length >= 4 + BYTES_ACKED_AT + 16:
                        (inode,) = struct.unpack_from("=I", message, INODE_AT)
                        carried[inode] = sum(struct.unpack_from("=QQ", message, at + 4 + BYTES_ACKED_AT))
                    at += max(4, _aligned(length))
    return carried


def _diagnostics(family: int) -> Iterator[bytes]:
    request = struct.pack("=BBBxI48x", family, socket.IPPROTO_TCP, 1 << (INET_DIAG_INFO - 1), ESTABLISHED)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_SOCK_DIAG) as kernel:
        kernel.settimeout(NETLINK_SECONDS)
        kernel.send(struct.pack("=IHH8x", HEADER_BYTES + len(request), SOCK_DIAG_BY_FAMILY, DUMP_REQUEST) + request)
        while data := kernel.recv(1 << 16):
            while data:
                length, kind = struct.unpack_from("=IH", data)
                if kind != SOCK_DIAG_BY_FAMILY:
                    return
                yield data[HEADER_BYTES:length]
                data = data[_aligned(length) :]


def _aligned(length: int) -> int:
    return (length + 3) & ~3


def group_ports(
    processes: list[JobProcess],
    table: dict[int, Entry],
    sockets: dict[int, Socket],
    owners: dict[int, int],
    named: int | None,
) -> list[GroupPort]:
    ports = {named: GroupPort(port=named)} if named else {}
    for process in processes:
        entry = table[process.pid]
        wanted = process.joining.get("port") or (entry.number("MASTER_PORT") if process.role == "rank" else None)
        if wanted:
            ports.setdefault(wanted, GroupPort(port=wanted)).wanted_by.append(process.pid)
        for hosted in _hosted(process, entry):
            ports.setdefault(hosted, GroupPort(port=hosted))
    for inode, each in sockets.items():
        if not (port := ports.get(each.port)):
            continue
        if each.state == "listen":
            port.listening = True
            port.listener = _holder(table[owners[inode]]) if inode in owners else port.listener
        elif each.state == "established" and each.peer_pid:
            port.connected = sorted({*port.connected, each.peer_pid})
        elif each.state == "established":
            port.connected_elsewhere.append(each.peer_address or "")
    return sorted(ports.values(), key=lambda port: port.port)


def _holder(entry: Entry) -> Holder:
    return Holder(entry.pid, entry.command, may_host_store=entry.libraries is None or entry.loaded("libtorch"))


def _hosted(process: JobProcess, entry: Entry) -> list[int]:
    """Of its many ports, the stores: whoever hosts one connects to it as well, and does so before NCCL starts."""
    listening = [each.port for each in process.sockets or [] if each.state == "listen"]
    own = {each.peer_port for each in process.sockets or [] if each.peer_pid == process.pid}
    has_store = any(name.startswith("pt_tcpstore") for name in entry.threads)
    first = [port for port in listening if port in own and has_store][:1]
    return first + [port for port in listening if port in USUAL_PORTS]
