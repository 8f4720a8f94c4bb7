"""Opens saved reports with one field changed, under a limit on memory, and prints each change that went wrong.

python -m tests.reporting.mutating FOLDER SEED COUNT
"""

import collections
import json
import random
import re
import resource
import signal
import sys
import tempfile
import traceback
from pathlib import Path

from ncclcheck.commands.explain import explain
from ncclcheck.commands.report import report
from ncclcheck.model.errors import UsageError
from ncclcheck.model.options import Options
from ncclcheck.reporting.privacy import local_redactor
from ncclcheck.reporting.render.markdown import render_markdown
from ncclcheck.reporting.render.terminal import render_terminal
from ncclcheck.reporting.saved.opening import load

MEMORY_BYTES = 2 << 30
CPU_SECONDS = 10
MISSING = "(missing)"
CHANGES = {
    int: [0, -1, 7, 10**6, 10**10, 2**62, -(2**62)],
    float: [0.0, -1.0, 1e-9, 1e12, 1e308],
    str: ["", "x", "9" * 30, "server", "trainer", "failed"],
    list: [[]],
    dict: [{}],
    type(None): [0, 10**10, "x"],
}


class Hung(BaseException):
    """No Exception, so that it is not made into a crashed check."""


def changes(value, path=()):
    """Each path with each value that could be put there."""
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        others = [not item] if isinstance(item, bool) else CHANGES[type(item)]
        if isinstance(item, list):
            others = [*others, item * 2, item[::-1]]
        yield from (((*path, key), other) for other in [*others, None, MISSING] if other != item)
        if isinstance(item, dict | list):
            yield from changes(item, (*path, key))


def changed(text, path, new):
    whole = parent = json.loads(text)
    for key in path[:-1]:
        parent = parent[key]
    if new == MISSING:
        del parent[path[-1]]
    else:
        parent[path[-1]] = new
    return json.dumps(whole)


def shown(path, redactor):
    saved = load(path)
    # With no machine in it, `report --from` would read this one.
    earlier = report(Options(), [], earlier=path) if saved.facts.node else saved
    safe = [redactor.report(each) for each in (earlier, explain([path]))]
    return "".join(render_terminal(each, verbose=True) + render_markdown(each) for each in safe)


def outcome(path, redactor):
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
    try:
        text = shown(path, redactor)
    except UsageError:
        return "refused"
    except (Exception, Hung):
        return traceback.format_exc(-3)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    if re.search(r"raised\s+MemoryError", text):
        return "out of memory"
    return "crashed check" if re.search(r"^crashed +(rule|section) ", text, re.MULTILINE) else "shown"


def main(folder, seed, count):
    def hang(*_):
        raise Hung

    signal.signal(signal.SIGPROF, hang)
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    texts = {path.name: path.read_text() for path in sorted(Path(folder).glob("*.json"))}
    # Each field has the same chance, however long the list that it is in.
    by_field = collections.defaultdict(list)
    for name, text in texts.items():
        for path, new in changes(json.loads(text)):
            by_field[
                tuple(key for key in path if isinstance(key, str))[-3:],
                repr(new)[: 2 if isinstance(new, list) else None],
            ].append((name, path, new))
    rng, redactor, outcomes = random.Random(seed), local_redactor(stand_ins=True), collections.Counter()
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "report.json")
        for alike in rng.sample(list(by_field.values()), min(count, len(by_field))):
            name, path, new = rng.choice(alike)
            file.write_text(changed(texts[name], path, new))
            result = outcome(str(file), redactor)
            if result in ("shown", "refused", "crashed check"):
                outcomes[result] += 1
            else:
                print(name, path, repr(new), result, file=sys.stderr)
    print(json.dumps(outcomes))


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
