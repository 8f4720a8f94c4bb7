"""torch.distributed, and ranks that wait for one another.

`stores.py`, `process_group.py` and `collectives.py` follow a job from its meeting to its calls. `watchdog.py`,
`stalls.py` and `laggards.py` read the reports of a timeout. `hangs.py` is for a log with no error, which `stops.py`
places by its last line.
"""
