"""What is meant for sharing quotes only a program's own diagnostics, and counts the lines that it leaves out.

`diagnostics.py` decides about one line, by the known `kinds.py` of line and by the `user_text.py` inside it. `lines.py`
applies that to a log, and `facts.py` to a report, where `failures.py` picks the lines that show the failure.
`redactor.py` adds all this to redaction.
"""
