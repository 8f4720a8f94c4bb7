"""Rules on the predicted GPU memory of a launch.

`fit.py` holds the rules, and `wording.py` turns a change that would fit into a fix.
"""
