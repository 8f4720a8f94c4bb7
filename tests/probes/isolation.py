"""A network namespace with only loopback, for libraries that would otherwise reach outward."""

import os

ONLY_LOOPBACK = ["unshare", "-n" if os.geteuid() == 0 else "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
