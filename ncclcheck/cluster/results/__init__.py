"""One report from what several nodes found.

`report.py` makes it. `judging.py` judges each node and the connections between them, `merging.py` says once what many
nodes found, `comparing.py` puts the machines side by side, and `untested.py` says what the run leaves open.
"""
