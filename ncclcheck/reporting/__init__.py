"""From a Report to what the user reads or shares, and from a saved one back.

`render/` draws a report. Before that, `redaction/` takes out secrets and names, and `sharing/` takes out the user's own
text; `privacy.py` sets both up for this machine. `bug_report/` holds what `ncclcheck report` adds, `export.py` the
files of `repro --export`, and `saved/` opens an earlier report. `combining.py` joins several. The folder cannot be
called report, which is a function of the API.
"""
