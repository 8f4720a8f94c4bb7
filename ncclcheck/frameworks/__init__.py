"""How each RL framework moves weights, by version. One module per framework.

Each declares a Framework of `base.py`, and `catalogue.py` finds them. A framework reads its own commands with
`reading.py`, and `arrange.py` turns its protocol into a layout. `servers.py` holds the routes of each kind of server.
"""
