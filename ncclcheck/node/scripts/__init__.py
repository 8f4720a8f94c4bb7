"""Scripts for calls that may never return. They run in a bare child of our own Python.

`command.py` gives the line that starts one, and none imports anything of ncclcheck. `ask_nvml.py` runs
`nvml_reader.py`, `hold_driver.py` keeps the GPUs awake, and `ask_resolver.py` looks up a name.
"""
