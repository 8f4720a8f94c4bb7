"""Gathers the facts that come before any probe: the node and each side's interpreter."""

import contextlib
import os
from collections.abc import Mapping

from ncclcheck.model.facts import Facts
from ncclcheck.model.layout import SIDES
from ncclcheck.model.options import OnProgress, Options, no_progress
from ncclcheck.model.pace import Pace
from ncclcheck.node.interpreter import choose_python, reading_interpreter
from ncclcheck.node.read import read_node
from ncclcheck.node.settings import relevant_env
from ncclcheck.probing.environment import overlay
from ncclcheck.system.query import DEFAULT_TIMEOUT

SHORTEST_DRIVER_TIMEOUT = 4.0


def driver_timeout(options: Options) -> float:
    return max(options.timeout, SHORTEST_DRIVER_TIMEOUT)


def read_machine(
    options: Options, on_progress: OnProgress = no_progress, *, survey: bool, expected_gpus: int | None = None
) -> Facts:
    server = choose_python(options.server_python or options.python), overlay(os.environ, options.server_env)
    trainer = choose_python(options.trainer_python or options.python), overlay(os.environ, options.trainer_env)
    timeout = driver_timeout(options)
    with contextlib.ExitStack() as children:
        answers = [
            children.enter_context(reading_interpreter(*python, env, max(timeout, DEFAULT_TIMEOUT)))
            for python, env in ([server] if server == trainer else [server, trainer])
        ]
        node = read_node(
            options.root,
            server[0][0],
            survey=survey,
            expected_gpus=expected_gpus,
            timeout=timeout,
            on_progress=on_progress,
            meanwhile=_load_rules,
        )
        interpreters = [answer() for answer in answers]
    return Facts(
        node=node,
        interpreters=dict(zip(SIDES, (interpreters[0], interpreters[-1]), strict=True)),
        assumed=dict(options.assume),
        pace=Pace(),
    )


def _load_rules() -> None:
    """Every caller judges next, and importing the rules takes about as long as the children do."""
    from ncclcheck.diagnosis.judging.judge import judge

    judge(Facts())


def read_machine_and_launch(
    options: Options, on_progress: OnProgress = no_progress, *, survey: bool, expected_gpus: int | None = None
) -> tuple[Options, Facts]:
    """The machine, and the options filled in from --launch."""
    facts = read_machine(options, on_progress, survey=survey, expected_gpus=expected_gpus)
    if options.launch:
        from ncclcheck.launch.options import follow_launch

        options, facts = follow_launch(options, facts)
        if any("VLLM_NCCL_SO_PATH" in env for env in (options.server_env, options.trainer_env)):
            facts.interpreters = read_machine(options, survey=False).interpreters
    if options.server_env or options.trainer_env:
        facts.side_env = {"server": _reportable(options.server_env), "trainer": _reportable(options.trainer_env)}
    return options, facts


def _reportable(changes: Mapping[str, str | None]) -> dict[str, str | None]:
    listed = relevant_env({name: value or "" for name, value in changes.items()})
    return {name: None if changes[name] is None else value for name, value in listed.items()}
