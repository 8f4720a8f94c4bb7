"""How nodes meet and talk.

A node finds the first through `meeting.py`, is let in by `door.py` and proves by `handshake.py` that it is of the same
run. From then on a `link.py` carries `messages.py`, and `hub.py` holds the first node's end of every link.
`settings.py` lists the only variables that an order may change.
"""
