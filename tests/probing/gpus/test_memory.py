"""No probe holds more than 128 MiB of host buffers in one process."""

import sys

import pytest

from tests.probing.gpus.support import tiny_model
from tests.running import report
from tests.sim.nodes import variant

MOST_BYTES = 128 << 20

# The stand-ins keep GPU memory in shared mappings, so what Python allocates is what the host would hold.
TRACING = """
import os, tracemalloc

if "NCCL_RAS_ENABLE" in os.environ:
    tracemalloc.start()
    leave = os._exit

    def report_and_leave(status):
        with open({peaks!r}, "a") as peaks:
            peaks.write(f"{{tracemalloc.get_traced_memory()[1]}}\\n")
        leave(status)

    os._exit = report_and_leave
"""


@pytest.mark.parametrize(
    ("check", "flags"),
    [("p2p", []), ("mapping", []), ("collectives", []), ("weight-sync", []), ("weight-sync", ["--colocate"])],
)
def test_host_buffers_fit_a_small_allocation(tmp_path, check, flags):
    peaks = tmp_path / "peaks"
    (tmp_path / "sitecustomize.py").write_text(TRACING.format(peaks=str(peaks)))
    tiny_model(tmp_path, vocabulary=160_000)
    node = variant(tmp_path, "one-gpu", "gpus = 2\n[every_gpu]\nnvlinks = 12")
    arguments = ["--only", check, "--model", tmp_path, "--backend", "libnccl", "--python", sys.executable, *flags]
    result = report("doctor", *arguments, node=node, env={"PYTHONPATH": str(tmp_path)})

    assert {each["name"]: each["status"] for each in result["checks"]}[check] == "passed"
    if check == "collectives":
        assert [each["bytes"] for each in result["facts"]["collectives"]["measurements"]] == [256 << 20] * 2
    if check == "weight-sync":
        assert result["facts"]["sync"]["bytes"] > MOST_BYTES
    assert 1 << 20 < max(map(int, peaks.read_text().split())) < MOST_BYTES / 4
