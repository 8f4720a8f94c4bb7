"""Failures outside weight sync, NCCL and GPU memory, which still end an RL job.

All read logs, and they are grouped by whose error it is: `engine/`, `training/`, `megatron/`, `ray/`, the RL frameworks
in `recipes/`, and the `environment/` around them.
"""
