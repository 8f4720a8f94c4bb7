"""The inputs that were not judged, and how a report names them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from ncclcheck.logs.inputs import EMPTY, LogInput
from ncclcheck.model.errors import UsageError
from ncclcheck.model.logs import Logs
from ncclcheck.model.report import Check
from ncclcheck.model.words import count, listing

MOST_CHECKS = 20
MOST_NAMED = 3


@dataclass
class LeftOut:
    """Each list holds names, with reasons that read as a sentence after them."""

    unread: list[tuple[str, str]]
    """These may hold a failure, so they make a report incomplete."""
    passed_over: list[tuple[str, str]]

    @classmethod
    def of(cls, logs: Logs, inputs: Iterable[LogInput] = ()) -> "LeftOut":
        problems = [(each.name, each.problem) for each in logs.sources if each.problem and not each.check]
        passed_over = [(log.name, log.passed_over) for log in inputs if log.passed_over]
        empty = [(name, problem) for name, problem in problems if problem == EMPTY]
        return cls([(name, problem) for name, problem in problems if problem != EMPTY], passed_over + empty)

    def refusal(self) -> UsageError:
        """For when nothing at all was read."""
        (name, reason), *others = self.unread + self.passed_over
        return UsageError(f"{name}: {reason}.{f' Nor could the other {len(others)} be read.' if others else ''}")

    def not_judged(self) -> list[str]:
        if not self.unread:
            return []
        names = _some_of([name for name, _ in self.unread])
        return [f"Not judged: {count(len(self.unread), 'input')} that could not be read in full ({names})."]

    def passed_over_in_short(self) -> list[str]:
        names = [name for name, reason in self.passed_over if reason != EMPTY]
        return [f"Passed over {_some_of(names)}."] if names else []

    def checks(self) -> list[Check]:
        """One for each of the first inputs that were not read, and one for each reason among all the others."""
        details = [f"{name}: {reason}" for name, reason in self.unread[:MOST_CHECKS]]
        by_reason = defaultdict(list)
        for name, reason in self.unread[MOST_CHECKS:] + self.passed_over:
            by_reason[reason].append(name)
        for reason, (first, *others) in by_reason.items():
            details.append(f"{first}: {reason}{f'; likewise {_some_of(others)}' if others else ''}")
        return [Check("input", "skipped", detail) for detail in details]


def _some_of(names: list[str]) -> str:
    rest = len(names) - MOST_NAMED
    return listing(names[:MOST_NAMED] + [f"{rest:,} more"] * (rest > 0))
