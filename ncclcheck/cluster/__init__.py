"""`doctor` and `repro` on several nodes at once.

`launchers.py` finds this node's place under torchrun or Slurm, and `ray/` starts every node under Ray. Each then enters
`run.py` with the same `job.py`. Every node does the work in `worker/`, and the first also directs the others from
`coordinator/`. They talk through `wire/`, and `results/` makes one report of what they found.
"""
