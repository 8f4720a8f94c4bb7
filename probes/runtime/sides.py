"""The command line and the main function of a probe that runs one side of a spec."""

from __future__ import annotations

import argparse
from typing import Any

from runtime import launcher
from runtime.events import Events
from runtime.steps import Rehearsal


def side_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--deadline", type=int, default=0, metavar="SECONDS", help="give up after this long")
    parser.add_argument("--events-fd", type=int, default=2, metavar="FD", help="where progress goes (default: stderr)")
    parser.add_argument("--process", help="run only this process of the side, without forking")
    return parser


def run_side(spec: dict[str, Any], arguments: argparse.Namespace, follower: type[Rehearsal]) -> int:
    side = spec["sides"][arguments.side]
    events = Events(arguments.events_fd, arguments.process or arguments.side)
    steps = follower(spec, events)

    launcher.prepare_process()
    if not events.attempt(lambda: steps.follow(side["steps"])):
        return 1
    if arguments.process:
        process = next(process for process in side["processes"] if process["name"] == arguments.process)
        launcher.run_process(process, events, steps.run)
    return launcher.run_side(side["processes"], events, steps.run, arguments.deadline)
