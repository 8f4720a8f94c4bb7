"""Machines compared with each other.

`readings.py` lists what is compared. `nodes.py` judges the nodes of one job, and `reports.py` several saved reports.
"""
