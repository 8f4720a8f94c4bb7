"""Rules about Ray: its cluster, its placement of actors, and what it carries between them.

The modules follow a job from `starting.py` and `reaching.py` the cluster, through `placement.py`, to its `actors.py`
and `calls.py`.
"""
