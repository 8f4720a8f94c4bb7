"""Rules about Megatron and Transformer Engine, as the RL frameworks use them.

The modules follow its start: `versions.py`, `layout.py`, `checkpoints.py` and `kernels.py`.
"""
