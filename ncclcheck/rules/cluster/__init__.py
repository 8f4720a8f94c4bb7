"""Why does it fail between nodes?

`connections/` judges our tests between them, `network/` what logs say of the network, and `differences/` what the nodes
differ in.
"""
