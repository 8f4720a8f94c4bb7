"""What a rehearsal's verdict says."""

from ncclcheck.model.facts import Facts
from ncclcheck.rules.group.sync.speed import whole_model


def what_happened(facts: Facts) -> str:
    assert facts.layout
    assert facts.sync
    size, backend = facts.layout.world_size, facts.sync.backend
    what = f"The weight sync of {size} ranks" if size else "The colocated weight transfer"
    outcome = "could not start" if facts.sync.outcome == "not-started" else facts.sync.outcome
    if facts.sync.below_minimum:
        outcome = "was slower than --min-gbps allows"
    where = "the CPU" if backend == "gloo" else f"the {backend} backend"
    return " ".join([f"{what} {outcome} on {where}.", *whole_model(facts.sync)])
