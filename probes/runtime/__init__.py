"""What the probes share. Python 3.9 and the standard library, unless a backend is told otherwise.

`sides.py` is a probe's main function. `launcher.py` starts its ranks, and each follows `steps.py`, joins a `group.py`
and makes a `transfer.py`. All that is written on the interface in `backend.py`, and `backend_loading.py` picks what
stands behind it. Ranks report through `events.py`.
"""
