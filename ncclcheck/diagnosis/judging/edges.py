"""Findings as a graph. Its edges alone move one finding before another, or fold one into another."""

import enum
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from ncclcheck.model.logs import Event
from ncclcheck.model.report import Finding
from ncclcheck.rules.base import Depth, Rule


@dataclass(frozen=True, eq=False)
class Case:
    finding: Finding
    rule: Rule
    moment: Event | None = None
    """Its failure in the user's logs; None for a note, and for a finding that quotes none."""
    run: int = 0
    """Which of several separately judged runs it is of."""

    @property
    def is_error(self) -> bool:
        return self.finding.severity == "error"

    @property
    def is_sure(self) -> bool:
        return self.finding.confidence in ("proven", "likely")

    @property
    def names_cause(self) -> bool:
        return self.is_sure and self.rule.depth <= Depth.CAUSE


class Basis(enum.IntEnum):
    """What an edge rests on. Where edges contradict each other, the lower wins."""

    CLOCKS = 0
    LINES = 1
    RELATION = 2


@dataclass(frozen=True)
class Edge:
    """One finding goes before another, and with `folds` takes it in as its consequence."""

    reason: str
    """A sentence about the second finding. Empty for an order that was explained when its run was judged."""
    basis: Basis = Basis.RELATION
    folds: bool = False


Relation = Callable[[Case, Case], Edge | None]
_Graph = dict[Case, dict[Case, Edge]]
"""For each case, the edges that lead to it."""


def arrange(cases: Sequence[Case], edge: Relation, came_later: Relation = lambda case, other: None) -> list[Finding]:
    """The cases come in the order that they keep where no edge says otherwise.

    Nothing is folded into a case that `came_later` than it, not even by way of a third.
    """
    graph = _without_circles(cases, edge)
    kept: dict[Case, Finding] = {}
    roots: dict[Case, Case] = {}
    for case in _sources_first(graph):
        edges = graph[case]
        causes = (each for each in roots if each in edges and edges[each].folds and not came_later(roots[each], case))
        if cause := next(causes, None):
            roots[case] = roots[cause]
            _absorb(kept[roots[cause]], case.finding, edges[cause].reason)
            continue
        roots[case], kept[case] = case, replace(case.finding)
        if ahead := next((each for each in reversed(kept) if each in edges and edges[each].reason), None):
            kept[case].order_reason = f"It is below {ahead.rule.id}. {edges[ahead].reason}"
    return list(kept.values())


def _without_circles(cases: Sequence[Case], edge: Relation) -> _Graph:
    pairs = itertools.permutations(cases, 2)
    edges = [(first, second, found) for first, second in pairs if (found := edge(first, second))]
    graph: _Graph = {case: {} for case in cases}
    upstream = {case: {case} for case in cases}
    for first, second, found in sorted(edges, key=lambda each: each[2].basis):
        if second not in upstream[first]:
            graph[second][first] = found
            for sources in upstream.values():
                if second in sources:
                    sources |= upstream[first]
    return graph


def _sources_first(graph: _Graph) -> list[Case]:
    ordered: dict[Case, None] = {}

    def place(case: Case) -> None:
        for source in graph:
            if source in graph[case] and source not in ordered:
                place(source)
        ordered[case] = None

    for case in graph:
        place(case)
    return list(ordered)


def _absorb(cause: Finding, effect: Finding, reason: str) -> None:
    cause.echo_reasons = [*cause.reasons_for_echoes(), reason, *effect.reasons_for_echoes()]
    cause.echoes = [*cause.echoes, effect.title, *effect.echoes]
    checks = {*cause.echo_checks, *effect.echo_checks, effect.check} - {cause.check}
    cause.echo_checks = sorted(check for check in checks if check)
