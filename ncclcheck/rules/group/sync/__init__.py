"""Faults of the weight-sync group.

`agreement.py`, `calls.py`, `taken.py` and `progress.py` judge the view of the run, so each rule serves every source.
`libraries.py` and `speed.py` judge a rehearsal, and `verified.py` the search for a fix.
"""
