"""What a job needs around it: packages, files, services and a scheduler.

The modules follow a job from `schedulers.py` and `shell.py`, through `imports.py` and `extensions.py`, to `startup.py`
and the files and services that it opens.
"""
