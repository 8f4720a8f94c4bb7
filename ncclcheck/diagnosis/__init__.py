"""One view of the run, derived from the facts: an adapter for each source, and what the rules read."""
