"""The first node's work for many simulated nodes: pairing, judging, merging, comparing and printing.

python benchmarks/cluster.py

The nodes' facts and the pairs' results are made up, so this says nothing about any network.
"""

import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from ncclcheck.cluster.results.report import cluster_report
from ncclcheck.reporting.privacy import local_redactor
from ncclcheck.reporting.render.terminal import render_terminal
from tests.cluster.clusters import TWO_SCREENS, pair_in_rounds, troubled

COUNTS = (128, 256, 512)
MOST_SECONDS = 5.0


def measure(count: int) -> tuple[str, list[float], int]:
    """The report, the seconds of each stage, and the number of rounds."""
    nodes = troubled(count)
    started = time.perf_counter()
    checks = pair_in_rounds(nodes, slow=count // 2)
    paired = time.perf_counter()
    report = cluster_report("doctor", nodes, checks=checks)
    merged = time.perf_counter()
    text = render_terminal(local_redactor(stand_ins=False).report(report))
    return text, [paired - started, merged - paired, time.perf_counter() - merged], nodes.pairs[-1].round


def main() -> int:
    results = {count: measure(count) for count in COUNTS}
    text, seconds, _ = results[COUNTS[-1]]
    print(text)
    print("nodes  rounds  pairing  merging  printing    total  ratio  lines")
    for count, (its_text, (pairing, merging, printing), rounds) in results.items():
        total = pairing + merging + printing
        times = f"{pairing:7.2f} s{merging:7.2f} s{printing:8.2f} s{total:7.2f} s"
        print(f"{count:5}{rounds:8}{times}{total / sum(results[COUNTS[0]][1]):7.1f}{len(its_text.splitlines()):7}")
    return int(sum(seconds) > MOST_SECONDS or len(text.splitlines()) > TWO_SCREENS)


if __name__ == "__main__":
    sys.exit(main())
