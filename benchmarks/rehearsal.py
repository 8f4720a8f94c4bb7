"""A seven-rank rehearsal on the CPU against `import torch`.

python benchmarks/rehearsal.py
"""

import sys

from timing import NCCLCHECK, compare

SEVEN_RANKS = [*NCCLCHECK, "repro", "--backend", "gloo", "--server-devices", "0-5", "--trainer-devices", "6,7"]

if __name__ == "__main__":
    compare(
        ("import torch", [sys.executable, "-W", "ignore", "-c", "import torch"]),
        {
            "seven ranks, a barrier after each tensor": [*SEVEN_RANKS, "--framework", "vf-vllm"],
            "seven ranks, no barrier": [*SEVEN_RANKS, "--framework", "vllm"],
        },
        rounds=5,
    )
