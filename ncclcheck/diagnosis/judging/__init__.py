"""The one judge: it asks the rules, puts causes first and folds their effects in.

`judge.py` is the way in. `unexplained.py` limits the lines that a rule sees, `recovered.py` softens what the run got
over, `stopping.py` what ending a hung job raised, and `placing.py` ranks the causes where no rule names one.
`causes.py` draws the edges between the findings of one run, `merging.py` those between runs, and
`edges.py` orders and folds along them. Last, `fixes.py` fits the fixes to this user. `correcting.py`
applies them to a launch, and judges it again.
"""
