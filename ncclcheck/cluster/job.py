"""What one node is told by whoever started it: its place among the nodes, and the work."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ncclcheck.model.cluster import COLLECTIVE_CHECK, TCP_CHECK, Launcher
from ncclcheck.model.options import Options

JOIN_SECONDS = 60.0
BETWEEN_NODES = (TCP_CHECK, COLLECTIVE_CHECK)
SHARED_OPTIONS = (
    "framework",
    "colocate",
    "tp",
    "dp",
    "backend",
    "group_port",
    "steps",
    "timeout",
    "inject",
    "fix_timeout",
    "min_gbps",
)


@dataclass(frozen=True, kw_only=True)
class Place:
    launcher: Launcher
    rank: int
    count: int
    address: str
    """Of the first node."""
    port: int
    """The first node listens on the first free one of `ports` ports from here, and the others try them all."""
    ports: int = 8
    run_id: str = ""
    """The same on every node. It tells this run from another that meets nearby."""
    hosts: Sequence[str] = ()
    """Every node's name, in order of rank, if the launcher gives them."""
    is_spare: bool = False
    """The launcher started several processes on this node, and another does the work."""
    caveat: str | None = None
    """A sentence on what the launcher keeps this node from seeing."""


@dataclass(frozen=True, kw_only=True)
class Job:
    """Each node has its own from its own command line; none is ever sent to another."""

    command: Literal["doctor", "repro"]
    options: Options
    join_timeout: float = JOIN_SECONDS
    quick: bool = False
    only: Sequence[str] = ()
    skip: Sequence[str] = ()
    expect_gpus: int | None = None
    find_fix: bool = False
    trainer_nodes: int = 1

    @property
    def shared_flags(self) -> dict[str, str]:
        """Those that say what to do. The others describe one machine: its paths, its GPUs and its variables."""
        values = {name: getattr(self.options, name) for name in SHARED_OPTIONS}
        values |= {"assume": sorted(self.options.assume.items()), "only": sorted(self.only), "skip": sorted(self.skip)}
        values |= {"quick": self.quick, "find_fix": self.find_fix, "trainer_nodes": self.trainer_nodes}
        return {f"--{name.replace('_', '-')}": json.dumps(value) for name, value in values.items()}

    def wants(self, probe: str) -> bool:
        return not self.quick and (not self.only or probe in self.only) and probe not in self.skip
