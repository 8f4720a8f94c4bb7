"""Takes secrets out of text, and puts stand-ins in place of what names a person or a machine.

`redactor.py` walks a text or a report. It asks `system/secrets.py` for the secrets, and `names.py`, `addresses.py` and
`folders.py` for the stand-ins.
"""
