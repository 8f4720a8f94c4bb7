"""Reads a launch for any command, and draws its layout."""

from collections.abc import Sequence

from msgspec.structs import replace

from ncclcheck.frameworks.arrange import Placement, arrange
from ncclcheck.frameworks.base import Context
from ncclcheck.frameworks.catalogue import all_frameworks
from ncclcheck.launch.files import File, read_file
from ncclcheck.launch.read import Surroundings, launch_of
from ncclcheck.memory.weights.load import Shapes
from ncclcheck.model.errors import UsageError
from ncclcheck.model.facts import Facts
from ncclcheck.model.launch import Launch
from ncclcheck.model.layout import SIDES, Layout
from ncclcheck.model.node import Node
from ncclcheck.model.options import Options
from ncclcheck.model.shape import ModelShape


def read_files(paths: Sequence[str]) -> list[File]:
    return [read_file(path) for path in dict.fromkeys(paths)]


def add_launch(
    facts: Facts,
    files: Sequence[File],
    options: Options,
    gpu_count: int | None = None,
    models: Shapes | None = None,
    *,
    check_given: bool = True,
) -> Facts:
    """The facts with the launch and its layout. Without `gpu_count`, the GPUs are those of the facts' node."""
    gpus = list(range(gpu_count)) if gpu_count else None
    if gpu_count is None and facts.node:
        listed = {gpu.cuda_index: gpu.allowed for gpu in facts.node.gpus if gpu.cuda_index is not None}
        gpus, gpu_count = sorted(index for index, allowed in listed.items() if allowed) or None, len(listed) or None
    versions = {side: facts.versions(side) for side in SIDES}
    launch = launch_of(
        files, options.given, Surroundings(versions=versions, gpus=gpus, gpu_count=gpu_count), check_given
    )
    if options.model:
        launch.workload.model = options.model
        if launch.workload.server:
            launch.workload.server.model = None
    shape = _shape(launch, models or Shapes())
    if shape:
        launch.attention_heads, launch.kv_heads = shape.attention_heads, shape.kv_heads
    facts = replace(facts, launch=launch)
    facts.layout = _layout(facts, launch, shape)
    return facts


def _shape(launch: Launch, models: Shapes) -> ModelShape | None:
    model = launch.workload.served_model
    try:
        return models.load(model) if model else None
    except UsageError:
        return None


def _placement(launch: Launch) -> Placement | None:
    """One node's share of both sides, if the launch has both and its engines come out whole."""
    server, trainer = launch.server, launch.trainer
    if not server or not trainer or (launch.colocated and server.devices != trainer.devices):
        return None
    engine = min(server.tp.value * server.pp, len(server.devices))
    engines, rest = divmod(len(server.devices), engine)
    return None if rest else Placement(engine, engines, server.devices, trainer.devices)


def _layout(facts: Facts, launch: Launch, shape: ModelShape | None) -> Layout | None:
    placement = _placement(launch)
    if not launch.framework or not launch.syncs or not placement or not launch.trainer:
        return None
    node = facts.node or Node()
    context = Context(
        server_versions=facts.versions("server"),
        trainer_versions=facts.versions("trainer"),
        colocate=launch.colocated,
        tp=placement.tp,
        dp=placement.dp,
        trainer_gpus=len(placement.trainer),
        env={side: node.env | launch.env(side) for side in SIDES},
        nvlink=node.has_nvlink,
        peer_access=node.all_claim_p2p,
        moe=bool(shape and shape.experts),
        imex_channels=node.imex_channels,
        zero3=launch.trainer.zero3,
    )
    framework = all_frameworks()[launch.framework]
    try:
        protocol = framework.protocol(context)
    except UsageError as error:
        # The last sentence names one of our own flags, which a launch does not have.
        reason = str(error).split("\n")[0].removesuffix(" Use --dp 1.").removesuffix(" Drop --colocate.")
        if launch.colocated:
            launch.refused = reason
        else:
            launch.engines_refused = reason
        return None
    launch.engines_refused = protocol.ranks_repeat
    layout = arrange(framework.name, protocol, placement)
    layout.framework_reason = "from the launch"
    layout.env = {side: dict(launch.env(side)) for side in SIDES}
    return layout
