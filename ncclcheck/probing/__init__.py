"""Starts probes, watches them and ends them.

`machine.py` reads what comes before any probe, and `hardware.py` picks the GPUs. Each `probe.py` is the rehearsal in
`sync/` or one of those in `gpus/`, and `sequence.py` runs them in turn. They start with `environment.py`, and
`watching/` follows them within the deadlines of `patience.py`. After a failure, `search.py` runs a probe again with the
settings in `candidates.py`. `checkup.py` is all of that for `doctor`.
"""
