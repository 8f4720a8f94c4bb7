"""The data that every layer shares.

`facts.py` is all that the rules see, with a module for each of its parts. `options.py` is what a command is given, and
`report.py` what it returns. Nothing here imports the rest of ncclcheck.
"""
