"""The rehearsal of the weight sync.

`rehearsal.py` settles the layout from the options, `spec.py` turns it into the steps of each process, and `run.py`
starts both sides. `inject.py` plants a fault in a spec, and `export.py` writes one out as a script. `verdict.py` says
how it went.
"""
