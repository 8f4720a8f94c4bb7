"""`doctor --quick` against ai-infradr, which also reads a machine and runs no probe.

python -m venv /tmp/infradr && /tmp/infradr/bin/pip install ai-infradr==0.1.0
python benchmarks/quick.py /tmp/infradr/bin/ai-infradr

ai-infradr gets an environment of its own, without torch. That is its best case, since it imports torch where it can.
"""

import os
import sys

from timing import NCCLCHECK, compare

if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    # pip compiled ai-infradr when it installed it. A checkout is compiled by the first round, which is not counted.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    compare(("ai-infradr", [sys.argv[1]]), {"doctor --quick": [*NCCLCHECK, "doctor", "--quick"]}, rounds=30)
