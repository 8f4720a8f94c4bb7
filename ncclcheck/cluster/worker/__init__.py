"""What every node does, the first included.

`serve.py` checks the node and then follows the coordinator's orders. `reach.py` tests names and TCP to a peer, and
`share.py` runs this node's part of one of the probes in `scripts.py`.
"""
