"""The run as a server's answers and our own rank in its group show it."""

from collections.abc import Iterator

from ncclcheck.diagnosis.view.parts import Adapter, Group, Port, Process, Strength, Value
from ncclcheck.diagnosis.view.trouble import CUDA_FAILURE
from ncclcheck.frameworks.vllm import FIRST_WITHOUT_CUMEM_OVERRIDE
from ncclcheck.model.facts import Facts
from ncclcheck.model.report import Evidence, Fix
from ncclcheck.model.server import JOIN_CHECK
from ncclcheck.model.settings import CUMEM, MUST_AGREE
from ncclcheck.model.versions import within


def _process(process: Process, settings: dict[str, str] | None, nccl: str | None) -> Process:
    for name in MUST_AGREE if settings is not None else ():
        value = (settings or {}).get(name)
        process.settings[name] = Value(value, Strength.HAD, Evidence(process.name, f"{name} was {value or 'unset'}"))
    process.libnccls = [Value(nccl, Strength.HAD, Evidence(process.name, f"NCCL {nccl}"))] if nccl else []
    return process


def _untold_cumem(facts: Facts, vllm: str | None) -> Value[str | None] | None:
    # Only the side with cuMem off reports a refused handle. The other is left waiting, or loses its peer.
    if facts.logs and any(hit.values.get("file") == "p2p.cc" for hit in facts.logs.found(CUDA_FAILURE)):
        return Value(None, Strength.ASSUMED, Evidence("server", f"its {CUMEM} is not known"))
    evidence = Evidence("server", f"vLLM {vllm}, which sets {CUMEM}=0 unless you did otherwise")
    return Value("0", Strength.PREDICTED, evidence) if within(vllm, before=FIRST_WITHOUT_CUMEM_OVERRIDE) else None


def _groups(facts: Facts) -> Iterator[Group]:
    if not (server := facts.server) or not (join := server.join):
        return
    ours = _process(Process("trainer", "trainer", join.rank), join.settings, join.nccl_version)
    theirs = _process(Process("server", "server", host=server.host), server.settings, server.versions.get("nccl"))
    caveat = ""
    if server.settings is None and (cumem := _untold_cumem(facts, server.versions.get("vllm"))):
        theirs.settings[CUMEM] = cumem
        caveat = "The server does not tell its settings, so a broken path between GPUs is also possible."
    failed = join.stage in ("communicator", "warm-up")
    yield Group([theirs, ours], "failed" if failed else "healthy", JOIN_CHECK, caveat=caveat)


def _ports(facts: Facts) -> Iterator[Port]:
    if facts.server and (join := facts.server.join) and join.port_holder == "other":
        evidence = Evidence(f"{join.host}:{join.port}", f"held by {join.port_owner or 'another program'}")
        who = "A trainer that is attached to the server would hold it"
        if not join.hosts_store:
            who = "The server's first worker could not open its store there"
        problem = Value("is in use", Strength.READ, evidence, f"{who}, so the server was left alone.")
        move = Fix("Give another port with --group-port, and the same to the trainer.", "trainer")
        yield Port(join.port, problem, JOIN_CHECK, move)


ADAPTER = Adapter(groups=_groups, ports=_ports)
