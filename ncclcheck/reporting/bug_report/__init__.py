"""`ncclcheck report`: what goes into a bug report, and into its archive.

`logs.py` reads the user's logs for sharing, and `excerpts.py` picks the lines that a maintainer reads first.
`archive.py` writes the zip, with the files that `members.py` admits. `sources.py` joins what each source found.
"""
