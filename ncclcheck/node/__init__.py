"""Reads this machine.

`read.py` is the way in, and each other module reads one part. The calls that may never return run in the children in
`scripts/`, and `interpreter.py` asks the Python under test what it has.
"""
