"""The one judge: it asks the rules, puts causes first and folds their effects in.

`judge.py` is the way in. `levels.py` and `unexplained.py` limit the lines that a rule sees, and `recovered.py` softens
what the run got over. `causes.py` draws the edges between the findings of one run, `merging.py` those between runs, and
`edges.py` orders and folds along them. Last, `fixes.py` and `done.py` fit the fixes to this user. `correcting.py`
applies them to a launch, and judges it again.
"""
