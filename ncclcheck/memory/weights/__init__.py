"""A model's dimensions and tensors, without their values.

`load.py` asks the nearest place that knows. `find.py` looks at a path, in the cache and, through the child in `hub.py`,
on the hub. `files.py` reads the config and the headers in any of them.
"""
