"""How logs show that the processes of one group differ in cuMem, another setting or NCCL's version."""

from collections.abc import Callable, Iterator, Sequence

from ncclcheck.model.facts import Facts
from ncclcheck.model.logs import Communicator, Hit, LoggedProcess, Logs, Signature
from ncclcheck.model.report import Confidence, Evidence, Finding, Fix
from ncclcheck.model.settings import CUMEM, MUST_AGREE
from ncclcheck.model.versions import within
from ncclcheck.model.words import listing
from ncclcheck.rules.base import quote
from ncclcheck.rules.message import MOST_QUOTES, live_hits
from ncclcheck.rules.nccl import advice
from ncclcheck.rules.nccl.groups import SYNC_CALL, is_weight_sync
from ncclcheck.rules.nccl.reading import DIAG, TROUBLE, finding, in_trouble, reported, users_logs, version_of
from ncclcheck.rules.nccl.sites import failures, from_driver_api, says
from ncclcheck.rules.sides import LogSide, log_side, said
from ncclcheck.rules.sync.meaning import meaning

VERSIONS_REFUSED = Signature(
    "nccl-versions-refused",
    r"Mismatched NCCL version detected ?: rank (?P<a>\d+) version (?P<first>\d{4,6}) rank (?P<b>\d+) "
    r"version (?P<second>\d{4,6})",
)
DIAG_SETTING = Signature(
    "diag/setting",
    DIAG + r"NCCL environment: (?:mismatch across .* for (?P<name>NCCL_\w{1,60})"
    r"|(?P<set>NCCL_\w{1,60})=(?P<value>.{0,256}) on rank\(s\) )",
)
# NCCL prints a setting when it first reads it. Every rank reads these before its group is complete.
ALWAYS_READ = ("NCCL_P2P_DISABLE", "NCCL_SHM_DISABLE")
CUMEM_CAUSE = (
    "Ranks with cuMem on and ranks with it off share GPU buffers in different ways, and cannot open each other's."
)
SETTINGS_CAUSE = (
    "Each end of a link reads its own settings and NCCL does not make them agree, so the ends can choose differently "
    "and hang or fail."
)
SAME_NCCL = Fix(
    "Run all ranks from one environment, or install the same torch and nvidia-nccl version in each.", "both"
)


def _processes(logs: Logs, group: Communicator) -> list[LoggedProcess]:
    """Nothing for a group whose membership is a guess."""
    return [logs.process(member) for member in group.members] if group.id else []


def _values(logs: Logs, group: Communicator, name: str, unset_shows: bool) -> dict[str | None, Evidence]:
    """Each meaning that a setting has in the group, with the evidence for it."""
    processes = _processes(logs, group)
    values: dict[str | None, Evidence] = {}
    for process in processes:
        if name in process.settings:
            value = process.settings[name]
            values.setdefault(meaning(name, value), Evidence(process.source, f"{process.name} read {name}={value}"))
    # Ray drops lines that repeat between workers, so silence counts only for a whole program whose start was logged.
    setters = {(process.source, process.side, process.label) for process in processes if name in process.settings}
    for process in processes if unset_shows and values else []:
        if process.network and (process.source, process.side, process.label) not in setters:
            values.setdefault(meaning(name, None), Evidence(process.source, f"{process.name} logged no {name}"))
    return values


def _mixed_links(logs: Logs, group: Communicator) -> list[Evidence]:
    places = {kind: place for process in _processes(logs, group) for kind, place in process.transports.items()}
    kinds = ("P2P/IPC", "P2P/CUMEM")
    return [quote(places[kind]) for kind in kinds] if set(kinds) <= set(places) else []


def _all_agree(logs: Logs) -> bool:
    """Whether every group is wholly in the logs, and all of its members turned cuMem off."""
    return bool(logs.communicators) and all(
        len(group.members) == group.members[0].size
        and all(logs.process(member).settings.get(CUMEM) == "0" for member in group.members)
        for group in logs.communicators
        if group.members
    )


def _make_alike(names: list[str]) -> list[Fix]:
    return [
        Fix(f"Give {', '.join(names)} one value on both sides, and restart both.", "both"),
        Fix("Use NCCL's default on both sides, and restart both.", "both", dict.fromkeys(names)),
    ]


def _diagnosed(facts: Facts) -> dict[str, list[Hit]]:
    """The settings that NCCL's diagnostics found to differ, unless all their values mean the same."""
    by_name: dict[str, list[Hit]] = {}
    for hit in reported(facts, DIAG_SETTING):
        by_name.setdefault(hit.values.get("name") or hit.values["set"], []).append(hit)
    for name in by_name.keys() & MUST_AGREE.keys():
        values = {hit.values.get("value", "") for hit in by_name[name] if "set" in hit.values}
        if len(values) > 1 and len({meaning(name, None if each == "(unset)" else each) for each in values}) == 1:
            del by_name[name]
    return by_name


def _disagree_on(
    counts: Callable[[str], bool], cause: str, fixes: Sequence[Fix] = (), harmless: bool = False
) -> LogSide:
    def judge(facts: Facts) -> Iterator[Finding]:
        if differing := {name: hits for name, hits in _diagnosed(facts).items() if counts(name)}:
            yield Finding(
                severity="note" if harmless else "error" if in_trouble(facts) else "warning",
                confidence="likely",
                title=f"The ranks of one group disagree on {listing(list(differing))}",
                cause=cause,
                evidence=[quote(hit.place) for hits in differing.values() for hit in hits][:MOST_QUOTES],
                fixes=list(fixes) or _make_alike(list(differing)),
            )

    return LogSide(judge, (DIAG_SETTING, *TROUBLE))


CUMEM_DIAGNOSED = _disagree_on(lambda name: name == CUMEM, CUMEM_CAUSE, [advice.CUMEM_ON, advice.CUMEM_OFF])
SETTINGS_DIAGNOSED = _disagree_on(lambda name: name != CUMEM and name in MUST_AGREE, SETTINGS_CAUSE)
OTHER_SETTINGS_DIAGNOSED = _disagree_on(
    lambda name: name not in MUST_AGREE,
    "These may differ, as a node's interface or log file does. Look here if only some ranks fail.",
    [Fix("Then give every rank the same value.", "both")],
    harmless=True,
)


@log_side(*TROUBLE, SYNC_CALL)
def cumem_differs(facts: Facts) -> Iterator[Finding]:
    if not (logs := users_logs(facts)) or within(version_of(facts, "nccl"), before="2.18"):
        return
    refusals = [hit for hit in failures(facts, "legacy-ipc", "export") if says(hit, "invalid argument")]
    vague = [hit for hit in failures(facts, "none") if says(hit, "invalid argument") and not from_driver_api(hit)]
    old_vllm = within(version_of(facts, "vllm"), before="0.10.2")
    why = " SGLang, verl's rollout servers and vLLM before 0.10.2 turn it off unasked."
    if old_vllm:
        why = " vLLM before 0.10.2 turns it off on import, too late for a trainer that has already used NCCL."
    cause = CUMEM_CAUSE + why
    fixes = [advice.CUMEM_ON, advice.CUMEM_OFF]
    if within(version_of(facts, "vllm"), before="0.9"):
        cause += " Before 0.9 it even overwrites your value."
        fixes.reverse()

    # A group that was completed has got past this fault.
    unfinished = [group for group in logs.communicators if not any(member.complete for member in group.members)]
    for group in unfinished if in_trouble(facts) else []:
        mixed, values = _mixed_links(logs, group), _values(logs, group, CUMEM, unset_shows=True)
        if mixed or len(values) > 1:
            confidence: Confidence = "proven" if mixed else "likely" if refusals or vague else "possible"
            title = "cuMem is on in some ranks of a group and off in others"
            result = finding(facts, refusals + vague, confidence, title, cause, fixes)
            result.evidence += mixed or list(values.values())
            result.ranks = []
            yield result
            return

    two_programs = is_weight_sync(facts)
    if _all_agree(logs) or not (refusals or (vague and (old_vllm or two_programs))):
        return
    if refusals and old_vllm and two_programs:
        confidence, title = "likely", "cuMem is off in vLLM and on in the trainer"
    else:
        confidence, title = "possible", "NCCL_CUMEM_ENABLE may differ between the trainer and the server"
        cause += " The log does not prove it: next likeliest is a machine on which CUDA IPC does not work."
    text = "To confirm it, log both sides: one says 'via P2P/IPC' and the other 'via P2P/CUMEM'."
    result = finding(
        facts, refusals + vague, confidence, title, cause, [*fixes, Fix(text, "both", {"NCCL_DEBUG": "INFO"})]
    )
    result.evidence += [quote(seen.place) for seen in [logs.version("vllm")] if seen and old_vllm]
    result.ranks = []
    yield result


@log_side(*TROUBLE)
def settings_differ(facts: Facts) -> Iterator[Finding]:
    if not (logs := users_logs(facts)) or not in_trouble(facts):
        return
    logged = {seen.name for seen in logs.settings if seen.how == "nccl"}
    names = [name for name in MUST_AGREE if name in logged and name != CUMEM]
    for group in logs.communicators:
        if any(member.collectives > 1 for member in group.members):
            continue
        connected = all(member.complete or member.transports for member in group.members)
        read = {name: _values(logs, group, name, connected and name in ALWAYS_READ) for name in names}
        if differing := {name: values for name, values in read.items() if len(values) > 1}:
            yield Finding(
                severity="error" if not any(member.complete for member in group.members) else "warning",
                confidence="possible",
                title=f"The ranks of one group disagree on {', '.join(differing)}",
                cause=SETTINGS_CAUSE,
                evidence=[evidence for values in differing.values() for evidence in values.values()],
                fixes=_make_alike(list(differing)),
            )
            return


def _dotted(code: str) -> str:
    """NCCL_VERSION_CODE from 2.9 on: 22602 is 2.26.2."""
    number = int(code)
    return f"{number // 10000}.{number // 100 % 100}.{number % 100}"


@log_side(VERSIONS_REFUSED, *TROUBLE)
def versions_differ(facts: Facts) -> Iterator[Finding]:
    cause = "All ranks of a group must run the same NCCL release."
    if hits := live_hits(facts, VERSIONS_REFUSED):
        seen = hits[0].values
        title = (
            f"Rank {seen['a']} has NCCL {_dotted(seen['first'])} and rank {seen['b']} NCCL {_dotted(seen['second'])}"
        )
        yield finding(facts, hits, "proven", title, cause, [SAME_NCCL])
        return
    if not (logs := users_logs(facts)) or not in_trouble(facts):
        return
    # Ranks of different releases may never get as far as to print their group.
    sides = [process for process in logs.processes if process.side] if not logs.communicators else []
    unfinished = [group for group in logs.communicators if not any(member.complete for member in group.members)]
    for processes in [*(_processes(logs, group) for group in unfinished), sides]:
        versions = {process.nccl_version: process for process in processes if process.nccl_version}
        if len(versions) > 1:
            yield Finding(
                severity="error",
                confidence="possible" if processes is sides else "likely",
                title=f"The processes run different NCCL versions: {listing(sorted(versions))}",
                cause=cause,
                evidence=[Evidence(one.source, f"{one.name} runs NCCL {version}") for version, one in versions.items()],
                fixes=[Fix(SAME_NCCL.text, "both")],
            )
            return


TRUNCATED = said(
    "nccl-message-truncated",
    r"Message truncated ?: received (?P<got>\d+) bytes instead of (?P<wanted>\d+)",
    title="The ranks disagree on NCCL's start-up messages",
    cause="One sent {got} bytes where another expected {wanted}. Likeliest first: they run different NCCL versions; "
    "they differ in an NCCL_* setting; they make their groups in different orders.",
    fixes=[SAME_NCCL, Fix("Give every rank the same NCCL_* variables, and restart all.", "both"), advice.DEBUG],
    confidence="possible",
)
