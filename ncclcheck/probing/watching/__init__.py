"""Follows a probe's processes, and ends them.

`watch.py` is for ranks that form groups, and `cases.py` for separate cases. `progress.py` knows from their events who
waits for whom, `printed.py` looks for progress in their output, and `stacks.py` asks where they stopped.
"""
