"""From findings to a Report: its status, its checks and its opening sentences.

`conclude.py` makes every report, and `node_checks.py` gives each part of the node a line. `logs.py` and `launch.py`
word the verdicts of `explain` and `plan`.
"""
