"""Nodes that were lost, and the way between nodes, layer by layer.

`presence.py` is about who came. `layers.py` reads the tests, `reaching.py` judges names and TCP, and `collectives.py`
the layer above them. `remedies.py` holds the fixes.
"""
