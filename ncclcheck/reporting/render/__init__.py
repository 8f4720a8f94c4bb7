"""Draws a Report.

`json.py` writes it as it is. `terminal.py` and `markdown.py` print its findings, and then the `blocks.py` that
`sections/` makes of its facts. Nothing here decides anything.
"""
