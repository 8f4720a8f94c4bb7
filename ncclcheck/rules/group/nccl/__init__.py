"""What logs say of NCCL's own calls, groups and transports.

Each module takes one part of NCCL's work. `sites.py` and `trail.py` read the places in its source that an error names,
and `diagnostics.py` its own report. Several give signs to rules that are declared elsewhere, so that one fault keeps
one id.
"""
