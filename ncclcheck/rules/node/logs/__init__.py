"""What a job's logs show of the machine: its driver, GPUs, libraries and limits.

A fault that reading the machine finds too has its rule in `rules/node/machine/`, and only its signs here.
"""
