"""Why does my group not form, hang or fail?

`sync/` holds what the two sides must agree on and who waits for whom, whichever source shows it. `server/` and `job/`
add what only a running one shows. `nccl/`, `distributed/` and `failures/` read logs, from NCCL's own lines out to any
exception or signal.
"""
