"""Whether what a line reports ended the run, or the run got over it."""

from ncclcheck.model.facts import Facts
from ncclcheck.model.logs import Event, Hit, Logs, Source

LAST_LINES = 10
NEAR_THE_END = 200
"""Lines. Further from the end of its log, a failure that ended no process may be one that the run got over."""


def is_fatal(facts: Facts, hit: Hit) -> bool:
    """For an exception that healthy runs also print, as when an optional import fails or generated code is run."""
    exception = facts.logs.exception_of(hit) if facts.logs else None
    if facts.logs is None or exception is None:
        return False
    if exception.uncaught:
        return True
    left = lines_after(facts.logs, hit)
    if not exception.frames and not exception.wrapped and exception.level is None:
        return left < LAST_LINES
    return exception.level == "error" or left < NEAR_THE_END


def near_the_end(facts: Facts, hit: Hit) -> bool:
    """For a message that a run can also get over."""
    return facts.logs is not None and lines_after(facts.logs, hit) < NEAR_THE_END


def something_failed(facts: Facts) -> bool:
    """Whether more than a message shows a failure: a hang, an exception that was not got over, or a bad exit."""
    logs = facts.logs or Logs()
    raised = any(not error.harmless for error in logs.exceptions)
    return facts.hung or raised or any(end.code != 0 and not end.carried_on for end in logs.exits)


def source_of(logs: Logs, event: Event) -> Source:
    name = event.place.source
    return next((source for source in logs.sources if source.name == name), Source(name=name))


def lines_after(logs: Logs, event: Event) -> int:
    """Not counting what an idle server prints at the end."""
    source = source_of(logs, event)
    last = max((place.line for place in (source.last_line, source.last_progress) if place), default=source.lines)
    return last - event.place.line
