"""The probes of `doctor` other than the weight sync: options and facts in, a check and more facts out.

`all.py` lists them. A probe's own module chooses what to try and words its check, and the module of that name with run_
before it starts the script in `probes/`.
"""
