"""Settings that point a library at an interface which the other nodes were seen to reach."""

import re
import shlex
from collections.abc import Iterable, Mapping

from ncclcheck.model.cluster import Cluster
from ncclcheck.model.facts import Facts
from ncclcheck.model.report import Fix
from ncclcheck.model.search import Change
from ncclcheck.rules.cluster.connections.layers import Paths, Working

OWN_INTERFACE = "<interface>"
OWN_ADDRESS = "<address>"
"""These stand for a value that differs from node to node, until `on_node` or `spell_out` fills it in."""
MOST_LINES_SHOWN = 18


def point_at_working(paths: Paths, variables: Iterable[str]) -> Change | None:
    """None unless every node has an interface that works."""
    working = paths.working_addresses()
    names = {each.interface for each in working.values()}
    if not working or len(working) < len(paths.endpoints) or not all(re.fullmatch(r"[\w.-]+", name) for name in names):
        return None
    interface = names.pop() if len(names) == 1 else OWN_INTERFACE
    env: dict[str, str | None] = {name: OWN_ADDRESS if name == "VLLM_HOST_IP" else interface for name in variables}
    if "NCCL_SOCKET_IFNAME" in env and _is_a_prefix(paths, working):
        env["NCCL_SOCKET_IFNAME"] = f"={interface}"
    return Change("both", env)


def _is_a_prefix(paths: Paths, working: Mapping[int, Working]) -> bool:
    """NCCL would take eth1 to mean eth10 as well."""
    return any(
        interface.name != own.interface and interface.name.startswith(own.interface)
        for node, own in working.items()
        for interface in paths.endpoints[node].interfaces
    )


def on_node(env: Mapping[str, str | None], working: Working | None) -> dict[str, str | None]:
    """With one node's own interface and address filled in."""
    interface, address = working or ("", "")
    return {
        name: value and value.replace(OWN_INTERFACE, interface).replace(OWN_ADDRESS, address)
        for name, value in env.items()
    }


def spell_out(fix: Fix, cluster: Cluster[Facts]) -> None:
    """Where the nodes need different values, turn the variables into one command to paste on each of them."""
    if on_node(fix.env, None) == fix.env:
        return
    paths = Paths(cluster)
    exports = {node: _export(on_node(fix.env, own)) for node, own in paths.working_addresses().items()}
    hosts = {paths.endpoints[node].host: export for node, export in exports.items()}
    if all(hosts[paths.endpoints[node].host] == export for node, export in exports.items()):
        lines = _by_host_name(hosts)
    else:
        lines = [f"# on node {node}: {export}" for node, export in exports.items()]
    fix.env, fix.runtime_env, fix.command = {}, None, "\n".join(lines)
    fix.text += " Each node needs its own value" + (", before `ray start`." if cluster.launcher == "ray" else ".")
    if len(lines) > MOST_LINES_SHOWN:
        examples = [f"# on {paths.name(node)}: {export}" for node, export in list(exports.items())[:2]]
        fix.excerpt = "\n".join([*examples, f"# The JSON report has one command for all {len(exports)} nodes."])


def _export(env: Mapping[str, str | None]) -> str:
    return "export " + " ".join(f"{name}={shlex.quote(value or '')}" for name, value in env.items())


def _by_host_name(exports: Mapping[str, str]) -> list[str]:
    """The export that most nodes share, if any do, becomes the default."""
    alike: dict[str, list[str]] = {}
    for host, export in exports.items():
        alike.setdefault(export, []).append(shlex.quote(host))
    groups = sorted(alike.items(), key=lambda group: len(group[1]))
    if groups and len(groups[-1][1]) > 1:
        groups[-1] = groups[-1][0], ["*"]
    return ['case "$(uname -n)" in', *(f"  {'|'.join(hosts)}) {export} ;;" for export, hosts in groups), "esac"]
