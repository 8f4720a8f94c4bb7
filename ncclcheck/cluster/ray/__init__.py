"""The same run, started on each node by Ray.

`run.py` has `driver.py` run Ray in the interpreter under test and send each node `bundle.py`'s zip of ncclcheck. There
`start.py` sees whether it can be imported, and `node.py` joins the run as under any other launcher.
"""
