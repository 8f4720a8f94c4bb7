"""All that nodes say to each other. An order names a kind of work and gives numbers and addresses, never code."""

from typing import Annotated

from msgspec import Meta, Struct

from ncclcheck.model.cluster import Endpoint, Reach
from ncclcheck.model.facts import Facts
from ncclcheck.model.layout import Side
from ncclcheck.model.report import Check
from ncclcheck.model.sync import Backend, Rank
from ncclcheck.probing.watching.progress import Event, Track

Port = Annotated[int, Meta(ge=1, le=65535)]
Count = Annotated[int, Meta(ge=1, le=1024)]
Settings = dict[str, str | None]


class Tagged(Struct, tag=True):
    pass


class Greeting(Tagged):
    """The first node speaks first, so that nothing is ever sent to another program's port."""

    challenge: str


class Hello(Tagged):
    rank: int
    count: int
    command: str
    version: str
    host: str
    flags: dict[str, str]
    """A proof for each."""
    proof: str
    challenge: str
    """For the first node."""
    caveat: str | None = None


class Admission(Tagged):
    proof: str
    objection: str | None = None


class Goodbye(Tagged):
    """The first node reports for everyone."""


class Refusal(Tagged):
    """A node cannot go on."""

    reason: str


class Checked(Tagged):
    """What a node found by itself."""

    facts: Facts
    checks: list[Check]
    incomplete: bool = False


class Listen(Tagged):
    side: Side
    """Whose settings choose the interface."""


class Listening(Tagged):
    endpoint: Endpoint


class StopListening(Tagged):
    """The rehearsal may need the store's port."""


class Visit(Tagged):
    endpoint: Endpoint


class Visited(Tagged):
    reach: Reach


class Roll(Tagged):
    """A roll call."""


class Here(Tagged):
    pass


class PreparePair(Tagged):
    nodes: tuple[int, int]
    backend: Backend
    settings: Settings


class Plan(Struct):
    """With its own flags, this is enough for each node to work out the same rehearsal."""

    trainer_nodes: int
    processes: Annotated[list[Count], Meta(max_length=4096)]
    """How many each node runs."""
    versions: dict[Side, dict[str, str]]
    backend: Backend = "gloo"
    most_bytes: Annotated[int, Meta(ge=1)] | None = None


class PrepareSync(Tagged):
    plan: Plan
    settings: Settings


class Prepared(Tagged):
    digest: str
    """Of the groups and tensors, which must be the same on every node."""
    ports: dict[str, Port]
    """Of the stores that this node hosts, by group."""
    address: str | None = None
    """Its VLLM_HOST_IP."""
    port_error: str | None = None


class Launch(Tagged):
    stores: dict[str, tuple[str, Port]]


class Advanced(Tagged):
    tracks: list[Track]


class Stop(Tagged):
    """Report, and leave the processes running: ending them would disturb those that have yet to be described."""

    hung: bool


class Stopped(Tagged):
    tracks: list[Track]
    ranks: list[Rank]
    """With what only their own node can see: deaths, kernel states and stacks."""
    outputs: dict[str, str]
    measured: list[Event]
    sync_seconds: list[tuple[int, bool, float]]


class End(Tagged):
    """End the probe's processes."""


Order = Goodbye | Listen | StopListening | Visit | Roll | PreparePair | PrepareSync | Launch | Stop | End
Reply = Refusal | Checked | Listening | Visited | Here | Prepared | Advanced | Stopped
