"""What logs say of the network between nodes.

There is a module for each way across: `sockets.py`, `rdma.py`, NCCL's `plugins.py` and `mpi.py`.
"""
