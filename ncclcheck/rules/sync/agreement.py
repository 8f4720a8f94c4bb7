"""What the two sides must agree on: cuMem, the other transport settings and NCCL's version."""

from collections.abc import Iterator

from ncclcheck.model.facts import Facts
from ncclcheck.model.layout import SIDES, Side
from ncclcheck.model.logs import Signature
from ncclcheck.model.report import Evidence, Finding, Fix
from ncclcheck.model.settings import CUMEM, MUST_AGREE
from ncclcheck.model.sync import CHECK_NAME, SYNC_GROUP
from ncclcheck.model.versions import within
from ncclcheck.rules.base import quote, rule
from ncclcheck.rules.job.differences import ONE_NCCL, cumem_apart, libraries_apart, make_alike, settings_apart
from ncclcheck.rules.nccl.advice import CUMEM_OFF, CUMEM_ON
from ncclcheck.rules.nccl.disagreement import (
    CUMEM_DIAGNOSED,
    SETTINGS_DIAGNOSED,
    TRUNCATED,
    cumem_differs,
    settings_differ,
    versions_differ,
)
from ncclcheck.rules.server import disagreeing
from ncclcheck.rules.sides import also_in_job, also_in_logs, also_on_server
from ncclcheck.rules.sync.meaning import meaning

LEGACY_IPC_REFUSED = Signature("legacy-ipc-refused", r"p2p\.cc:\d+ .*NCCL WARN Cuda failure 'invalid argument'")
VERSIONS_DIFFER = Signature("nccl-versions-differ", r"Mismatched NCCL version detected")
NOT_TRIED = " This rehearsal did not use NCCL, so the failure itself was not seen."


def _values(facts: Facts, name: str) -> dict[Side, str | None]:
    """What NCCL read on each side of the n+1 group, or nothing unless both sides got that far."""
    members = [rank for rank in facts.sync.ranks if rank.rank is not None] if facts.sync else []
    from_files = facts.node.nccl_conf.get(name) if facts.node else None
    values = {rank.side: rank.settings.get(name, from_files) for rank in members if rank.settings is not None}
    return values if len(values) == len(SIDES) else {}


def _differ(name: str, values: dict[Side, str | None]) -> bool:
    return len({meaning(name, value) for value in values.values()}) > 1


def _described(name: str, values: dict[Side, str | None]) -> list[Evidence]:
    return [
        Evidence(side, f"{name} was {'unset' if value is None else value} at its first use of NCCL")
        for side, value in values.items()
    ]


def _group_failed(facts: Facts) -> bool:
    """Whether NCCL failed in the one group that has both sides, with no rank missing from it."""
    if not facts.sync or facts.sync.backend == "gloo" or facts.sync.outcome not in ("failed", "hung"):
        return False
    members = [rank for rank in facts.sync.ranks if rank.rank is not None]
    return all(rank.group == SYNC_GROUP and rank.state in ("waiting", "failed") for rank in members)


def _outcome(facts: Facts) -> str:
    if facts.sync and facts.sync.backend == "gloo":
        return NOT_TRIED
    if facts.sync and facts.sync.outcome == "passed":
        return f" The rehearsal passed over {', '.join(facts.sync.transports) or 'its transport'}; others may not."
    return ""


def _why_sides_differ(facts: Facts, name: str) -> str:
    protocol = facts.layout.protocol if facts.layout else None
    setting = next((each for each in protocol.settings if each.name == name), None) if protocol else None
    if not protocol or not setting:
        return ""
    reason = f" {setting.by} sets {name}={setting.value} unasked"
    if setting.on_vllm_import and protocol.trainer_imports_vllm == "after-nccl":
        return reason + " on import, but the trainer has used NCCL by then, and NCCL reads a setting only once."
    return reason + f" in the {setting.side}."


@also_on_server(disagreeing.cumem_differs)
@also_in_logs(
    CUMEM_DIAGNOSED,
    cumem_differs,
    example="n1:7:7 [0] transport/p2p.cc:298 NCCL WARN Cuda failure 'invalid argument'",
    near_miss="n1:7:7 [0] transport/nvls.cc:254 NCCL WARN Cuda failure 1 'invalid argument'",
)
@also_in_job(cumem_apart)
@rule("cumem-mismatch", source="NCCL src/transport/p2p.cc and shm.cc.", signatures=(LEGACY_IPC_REFUSED,))
def cumem_mismatch(facts: Facts) -> Iterator[Finding]:
    """One side of the group has NCCL's cuMem allocator on, and the other has it off.

    Each rank exports and opens buffers by its own setting, so one is handed a handle of the wrong kind and reports
    `Cuda failure 'invalid argument'`. NCCL_P2P_DISABLE=1 does not cure it where shared memory uses cuMem too.
    """
    values = _values(facts, CUMEM)
    if not _differ(CUMEM, values):
        return
    off = next(side for side, value in values.items() if meaning(CUMEM, value) == "0")
    on = next(side for side in SIDES if side != off)
    failed = _group_failed(facts)
    refusals = facts.logs.found(LEGACY_IPC_REFUSED) if facts.logs else []
    passed = facts.sync is not None and facts.sync.backend != "gloo" and not failed
    yield Finding(
        severity="error" if failed else "warning",
        confidence="proven" if failed and refusals else "possible" if passed else "likely",
        title=f"cuMem is on in the {on} and off in the {off}",
        cause=(
            "Each side shares GPU buffers its own way, and cannot open the other's handles."
            + _why_sides_differ(facts, CUMEM)
            + _outcome(facts)
        ),
        evidence=[*(quote(hit.place) for hit in refusals[:1]), *_described(CUMEM, values)],
        fixes=[CUMEM_ON, CUMEM_OFF],
        check=CHECK_NAME,
    )


@also_in_logs(
    SETTINGS_DIAGNOSED,
    settings_differ,
    example="n1:7:7 [0] NCCL INFO comm 0x1 rank 0 nranks 2 cudaDev 0 busId 70 commId 0xa - Init START\n"
    "n1:7:7 [0] NCCL INFO NCCL_P2P_DISABLE set by environment to 1.\n"
    "n1:8:8 [1] NCCL INFO comm 0x2 rank 1 nranks 2 cudaDev 1 busId 80 commId 0xa - Init START\n"
    "n1:8:8 [1] NCCL INFO NCCL_P2P_DISABLE set by environment to 0.\n"
    "RuntimeError: NCCL error: internal error",
    near_miss="n1:7:7 [0] NCCL INFO NCCL_P2P_DISABLE set by environment to 1.\n"
    "RuntimeError: NCCL error: internal error",
)
@also_in_job(settings_apart)
@rule("setting-mismatch", source="NCCL src/transport.cc: each end of a link picks its transport alone.")
def setting_mismatch(facts: Facts) -> Iterator[Finding]:
    """The two sides differ in an NCCL setting that decides the transport or the algorithm."""
    read = {name: _values(facts, name) for name in MUST_AGREE if name != CUMEM}
    differing = {name: values for name, values in read.items() if _differ(name, values)}
    if not differing:
        return
    failed = _group_failed(facts)
    # A difference that the framework itself makes is one that its users live with.
    by_design = (
        set(differing) <= {setting.name for setting in facts.layout.protocol.settings} if facts.layout else False
    )
    yield Finding(
        severity="error" if failed else "note" if by_design else "warning",
        confidence="likely" if failed else "possible",
        title=f"The trainer and the server disagree on {', '.join(differing)}",
        cause=(
            "Each end of a link reads its own settings and NCCL does not compare them, so the ends can choose "
            "differently and hang or fail." + _why_sides_differ(facts, next(iter(differing))) + _outcome(facts)
        ),
        evidence=[evidence for name, values in differing.items() for evidence in _described(name, values)],
        fixes=make_alike(differing),
        check=CHECK_NAME,
    )


def _nccl_version(facts: Facts, side: Side) -> str | None:
    """What a rank loaded, or failing that what the side's interpreter would load."""
    sources = {source.name for source in facts.logs.sources if source.check == CHECK_NAME} if facts.logs else set()
    for process in facts.logs.processes if facts.logs else []:
        if process.source in sources and process.side == side and process.nccl_version:
            return process.nccl_version
    python = facts.interpreters[side]
    uses_torch = facts.layout is not None and facts.layout.protocol.api == "process-group"
    library = (python.torch_libnccl if uses_torch else None) or python.libnccl
    return library.version if library else None


@also_on_server(disagreeing.versions_differ)
@also_in_logs(
    versions_differ,
    TRUNCATED,
    example="NCCL WARN Mismatched NCCL version detected : rank 0 version 22602 rank 1 version 22703",
    near_miss="n1:7:7 [0] NCCL INFO NCCL version 2.26.2+cuda12.2\nn1:8:8 [0] NCCL INFO NCCL version 2.27.3+cuda12.9",
)
@also_in_job(libraries_apart)
@rule("nccl-version-mismatch", source="NCCL src/init.cc, the version check.", signatures=(VERSIONS_DIFFER,))
def nccl_version_mismatch(facts: Facts) -> Iterator[Finding]:
    """The two sides load different NCCL releases. They must match to the patch; from 2.23 NCCL checks it."""
    if not facts.sync or not facts.layout or facts.layout.world_size is None:
        return
    server, trainer = _nccl_version(facts, "server"), _nccl_version(facts, "trainer")
    if not server or not trainer or server == trainer:
        return
    refusals = facts.logs.found(VERSIONS_DIFFER) if facts.logs else []
    library = facts.interpreters["server"].libnccl
    fixes = [ONE_NCCL]
    if library and facts.layout.protocol.api == "stateless":
        text = "Have vLLM's PyNccl load the server's library on both sides."
        fixes.append(Fix(text, "both", {"VLLM_NCCL_SO_PATH": library.path}, cost="torch keeps its own NCCL"))
    checked = within(server, "2.23") or within(trainer, "2.23")
    yield Finding(
        severity="error" if _group_failed(facts) else "warning",
        confidence="proven" if refusals else "likely" if checked else "possible",
        title=f"The server has NCCL {server} and the trainer NCCL {trainer}",
        cause="All ranks of a group must run the same NCCL release." + _outcome(facts),
        evidence=[
            *(quote(hit.place) for hit in refusals[:1]),
            Evidence("server", f"NCCL {server} in {facts.interpreters['server'].path}"),
            Evidence("trainer", f"NCCL {trainer} in {facts.interpreters['trainer'].path}"),
        ],
        fixes=fixes,
        check=CHECK_NAME,
    )
