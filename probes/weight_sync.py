#!/usr/bin/env python3
"""Rehearse one side of a weight sync, as a JSON spec describes it.

Start it once for each side, in that side's interpreter and environment:

    python weight_sync.py spec.json --side server &
    python weight_sync.py spec.json --side trainer

The spec lists the tensors, the groups, and for every process its environment and its steps in order
(docs/probes.md). Progress is written as JSON lines. The exit status is 0 if every process of this side
finished and every tensor arrived as it was sent.
"""

from __future__ import annotations

import json

from runtime import launcher, sides
from runtime.steps import Rehearsal


def main() -> int:
    parser = sides.side_parser(__doc__)
    parser.add_argument("spec", help="the JSON file to follow")
    parser.add_argument("--side", required=True, help="which of the spec's sides to run")
    arguments = parser.parse_args()
    with open(arguments.spec) as file:
        spec = json.load(file)
    return sides.run_side(spec, arguments, Rehearsal)


if __name__ == "__main__":
    launcher.exit_now(main())
