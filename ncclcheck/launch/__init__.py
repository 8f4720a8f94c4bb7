"""Reads launch scripts, and never runs them: shell text to a Launch.

`read.py` is the way in. `secrets.py` cleans the `files.py`, and `shell.py` follows them on paper to a list of calls.
`unwrap.py` finds the program in each, `roles.py` picks the trainer and the server, and `programs.py` hands them to
their framework. `layout.py` and `options.py` bring the result to a command, and `rewrite.py` writes a fix back into the
user's own text. `predicting.py` adds the memory for `plan`.
"""
