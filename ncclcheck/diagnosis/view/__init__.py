"""One view of the run, derived from the facts.

`parts.py` is what the rules read. There is an adapter for each source, in `launch.py`, `rehearsal.py`, `logs.py`,
`job.py` and `server.py`, and `run.py` lists them. `ranks.py`, `teams.py` and `trouble.py` help the adapters.
"""
