"""Faults of the trainer: its sharding, its adapters, its data and its settings.

`fsdp.py`, `zero3.py`, `adapters.py` and `unsloth.py` each know one library. The other modules are for any trainer.
"""
