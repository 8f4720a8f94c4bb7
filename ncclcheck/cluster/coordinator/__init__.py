"""What the first node does for all of them.

`lead.py` is the order of the work. `connections.py` tests the pairs of nodes that `pairing.py` picks, and `checks.py`
gives each layer a line. `sync.py` rehearses the weight sync on `layout.py`, and `search.py` looks for a fix.
`coordinate.py` starts, follows and ends any probe that spans nodes.
"""
