"""The parts of a report that follow its findings, one module per kind of fact.

Each turns its part of a report into blocks, which both renderers can draw. `all.py` gives their order.
"""
