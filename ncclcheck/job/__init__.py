"""Reads a running job from outside: it is never signalled, paused or connected to.

`read.py` is the way in. `members.py` picks the job's processes from what `procfs.py` shows, and `describe.py` keeps
what may be reported of them. `spy.py`, `sockets.py` and `gpu_memory.py` sample them, `motion.py` tells whether each
gets anywhere, and `endings.py` sees them end. `verdict.py` says what was seen.
"""
