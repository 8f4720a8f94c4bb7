"""Listening and looking up names, without a wait that has no end."""

import contextlib
import errno
import ipaddress
import os
import socket
import threading
from collections.abc import Iterable, Sequence

BACKLOG = 1024
RESOLVE_SECONDS = 10.0
EVERYWHERE = ""


def listen(addresses: Sequence[str], ports: Iterable[int]) -> list[socket.socket]:
    """At each of these addresses, on the first of these ports that is free at them all."""
    error = OSError(errno.EINVAL, os.strerror(errno.EINVAL))
    for port in ports:
        listeners: list[socket.socket] = []
        try:
            for address in dict.fromkeys(addresses):
                listeners.append(_listener(address, port_of(listeners) if listeners else port))
        except OSError as taken:
            error = taken
            for listener in listeners:
                listener.close()
        else:
            return listeners
    raise error


def _listener(address: str, port: int) -> socket.socket:
    dual = address == EVERYWHERE and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if dual or ":" in address else socket.AF_INET
    # A link-local address names its interface after a %, which only getaddrinfo understands.
    place = socket.getaddrinfo(address, port, family)[0][4] if "%" in address else (address, port)
    return socket.create_server(place, family=family, backlog=BACKLOG, dualstack_ipv6=dual)


def port_of(listeners: Sequence[socket.socket]) -> int:
    return int(listeners[0].getsockname()[1])


def own_end(connection: socket.socket) -> str:
    """This node's address on a connection, in a form that it can listen at."""
    address = socket.getnameinfo(connection.getsockname(), socket.NI_NUMERICHOST | socket.NI_NUMERICSERV)[0]
    return address if "%" in address else plain_address(address) or address


def is_local(address: str) -> bool:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    try:
        with socket.socket(family) as probe:
            probe.bind((address, 0))
    except OSError:
        return False
    return True


def meeting_addresses(given: str) -> list[str]:
    """Where the first node listens for those who were told this address or name.

    That is everywhere only if nothing here shows where they will arrive: behind NAT the address is not this node's,
    and many a node knows its own name as 127.0.1.1, which is not what the others know it as.
    """
    local = [address for address in resolve(given, RESOLVE_SECONDS) if is_local(address)]
    is_literal = plain_address(given) is not None or given.lower().startswith("localhost")
    is_meant = is_literal or not all(ipaddress.ip_address(address).is_loopback for address in local)
    return local if local and is_meant else [EVERYWHERE]


def plain_address(text: str | None) -> str | None:
    """An IP address in its usual form, or None if the text is anything else."""
    try:
        address = ipaddress.ip_address((text or "").partition("%")[0])
    except ValueError:
        return None
    return str(getattr(address, "ipv4_mapped", None) or address)


def resolve(name: str, seconds: float) -> list[str]:
    """A name's addresses, or none. getaddrinfo cannot be interrupted, so a slow one is left behind in its thread."""
    found: list[str] = []

    def look_up() -> None:
        with contextlib.suppress(OSError, ValueError):
            entries = socket.getaddrinfo(name, None, type=socket.SOCK_STREAM)
            found.extend(dict.fromkeys(str(entry[4][0]) for entry in entries))

    thread = threading.Thread(target=look_up, daemon=True)
    thread.start()
    thread.join(seconds)
    return list(found)
