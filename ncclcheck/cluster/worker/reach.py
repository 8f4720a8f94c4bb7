"""The layers below a collective, as one node sees them: its own addresses, and names and TCP to a peer."""

import contextlib
import ipaddress
import socket
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from ncclcheck.cluster.wire import sockets
from ncclcheck.cluster.wire.door import Door
from ncclcheck.model.cluster import Answer, Choice, Dial, Endpoint, Reach
from ncclcheck.model.interfaces import nccl_interfaces, routable_addresses
from ncclcheck.model.node import Interface

USUAL_STORE_PORTS = range(29500, 29532)
"""From torch's default. The launcher and our own meeting hold the first few."""
EPHEMERAL_TRIES = 8
"""A port that is free at one address can be taken at another."""
MOST_ADDRESSES = 24
DIAL_SECONDS = 4.0
"""Enough for a lost SYN to be sent twice more."""


def open_endpoint(
    node: int,
    met_at: str,
    interfaces: list[Interface],
    env: Mapping[str, str],
    store_port: int | None,
    resources: contextlib.ExitStack,
) -> Endpoint:
    """Listen until `resources` is closed: where the nodes met, and where NCCL, Gloo and vLLM would."""
    endpoint = Endpoint(node=node, host=socket.gethostname(), interfaces=interfaces)
    endpoint.choices = _choices(endpoint, env)

    addresses = [met_at, *filter(sockets.is_local, _announced(endpoint))]

    def open_port(ports: Sequence[int]) -> int:
        listeners = sockets.listen(addresses, ports)
        door = Door(listeners, lambda connection: connection.sendall(_signature(endpoint)))
        resources.callback(door.close)
        door.open()
        return sockets.port_of(listeners)

    with contextlib.suppress(OSError):
        endpoint.store_port = open_port([store_port] if store_port else USUAL_STORE_PORTS)
    endpoint.ephemeral_port = open_port([0] * EPHEMERAL_TRIES)
    return endpoint


def _announced(endpoint: Endpoint) -> list[str]:
    return [choice.address for choice in endpoint.choices if choice.address and _can_be_dialled(choice.address)]


def _signature(endpoint: Endpoint) -> bytes:
    """Every node's docker0 has the same address, so a connection alone does not show who was reached."""
    return f"ncclcheck node {endpoint.node}\n".encode()


def _choices(endpoint: Endpoint, env: Mapping[str, str]) -> list[Choice]:
    nccl = Choice(library="NCCL", variable="NCCL_SOCKET_IFNAME", value=env.get("NCCL_SOCKET_IFNAME") or None)
    gloo = Choice(library="Gloo", variable="GLOO_SOCKET_IFNAME", value=env.get("GLOO_SOCKET_IFNAME") or None)
    for interface in nccl_interfaces(endpoint.interfaces, nccl.value)[:1]:
        nccl.address = sockets.plain_address(interface.addresses[0])
    gloo.address = _gloo_address(endpoint, gloo.value)
    choices = [nccl, gloo]
    if named := env.get("VLLM_HOST_IP"):
        choices.append(Choice(library="vLLM", variable="VLLM_HOST_IP", value=named, address=host_ip(env)))
    for choice in choices:
        choice.interface = next((each.name for each in endpoint.interfaces if choice.address in each.addresses), None)
    return choices


def host_ip(env: Mapping[str, str]) -> str | None:
    named = env.get("VLLM_HOST_IP")
    return next(map(sockets.plain_address, sockets.resolve(named, DIAL_SECONDS)), None) if named else None


def _gloo_address(endpoint: Endpoint, setting: str | None) -> str | None:
    """As ProcessGroupGloo.cpp does: the named interface, else the host name's address, else loopback."""
    if setting and len(setting) > 1:
        usable = {each.name: each.addresses[0] for each in endpoint.interfaces if each.addresses}
        names = setting.split(",")
        return sockets.plain_address(usable[names[0]]) if set(names) <= set(usable) else None
    own = routable_addresses(endpoint.interfaces)
    for address in sockets.resolve(endpoint.host, DIAL_SECONDS):
        if address in own or ipaddress.ip_address(address).is_loopback:
            return address
    return "127.0.0.1"


def visit(source: int, target: Endpoint, timeout: float) -> Reach:
    """Connect to both of the target's ports at each address where it listens, all at once."""
    seconds = min(timeout, DIAL_SECONDS)
    listed = [target.address, *_announced(target)]
    addresses = [address for address in dict.fromkeys(map(sockets.plain_address, listed)) if address][:MOST_ADDRESSES]
    with ThreadPoolExecutor(2 * len(addresses) + 1) as pool:
        resolved = pool.submit(sockets.resolve, target.host, seconds)
        ports = (target.store_port, target.ephemeral_port)
        answers = {each: [pool.submit(_dial, target, each, port, seconds) for port in ports] for each in addresses}
    dials = [Dial(address=each, store=one.result(), ephemeral=other.result()) for each, (one, other) in answers.items()]
    return Reach(source=source, target=target.node, resolved=resolved.result(), dials=dials)


def _can_be_dialled(text: str) -> bool:
    """Not loopback, nor a link-local IPv6 address, whose scope differs from node to node."""
    address = sockets.plain_address(text)
    return address is not None and not ipaddress.ip_address(address).is_loopback and not address.startswith("fe80:")


def _dial(target: Endpoint, address: str, port: int | None, seconds: float) -> Answer:
    if not port or not 0 < port < 2**16:
        return "untried"
    expected = _signature(target)
    try:
        with socket.create_connection((address, port), seconds) as connection:
            return "ok" if connection.recv(len(expected)) == expected else "other-host"
    except TimeoutError:
        return "timeout"
    except ConnectionError:
        return "refused"
    except OSError:
        return "unreachable"
