"""One report from what several nodes found.

`report.py` makes it. `judging.py` judges each node and the connections between them, `merging.py` says once what many
nodes found, `comparing.py` compares the machines, and `untested.py` says what the run leaves open.
"""
