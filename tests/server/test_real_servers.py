"""`repro --against` on the frameworks' own server code, over the stand-ins and with no route out.

    pip install --no-deps --target FOLDER trl==0.21.0 verifiers==0.1.3
    NCCLCHECK_TEST_FRAMEWORKS=FOLDER NCCLCHECK_TEST_VLLM_PYTHONS=PY1:PY2 pytest -m vllm tests/server

One interpreter has vLLM 0.10.1.1, and the other 0.35 or later. real_servers.py says what is replaced.
"""

import contextlib
import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from ncclcheck.model.versions import within
from tests.probes.isolation import ONLY_LOOPBACK
from tests.probes.test_real_vllm import PATCHES, PROBES, PYTHONS, VARIABLE, installed
from tests.running import command, environment, eventually, problems
from tests.sim import libraries
from tests.sim.nodes import on_node, variant

pytestmark = [pytest.mark.vllm, pytest.mark.timeout(600)]

FRAMEWORKS = os.environ.get("NCCLCHECK_TEST_FRAMEWORKS")
SERVERS = Path(__file__).with_name("real_servers.py")


class RealServer:
    def __init__(self, kind, python, folder, resources):
        self.python, self.log = python, folder / "server.log"
        libnccl = installed(python)[1]
        driver = 'driver = "580.65.06"\ndriver_api = "13.0"' if libnccl["cuda"].startswith("13") else ""
        self.node = variant(
            folder, "a100x8", f'nccl = "{libnccl["version"]}"\nnccl_cuda = "{libnccl["cuda"]}"\n{driver}'
        )
        stand_in = libraries.build_for(libnccl["version"], libnccl["cuda"]) / "libnccl.so.2"
        self.env = {"VLLM_NCCL_SO_PATH": str(stand_in), "HOME": str(folder), "VLLM_HOST_IP": "127.0.0.1"}
        self.env["SIM_KEEP_CUDA_TORCH"] = "1"
        paths = [PATCHES, PROBES, *([FRAMEWORKS] if kind != "vllm" else [])]
        self.process = subprocess.Popen(
            [*ONLY_LOOPBACK, *on_node(self.node, python, SERVERS, kind)],
            env=environment(self.env | {"PYTHONPATH": ":".join(map(str, paths)), "VLLM_NO_USAGE_STATS": "1"}),
            stdout=resources.enter_context(self.log.open("w")),
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        resources.callback(self._stop)
        eventually(lambda: self.process.poll() is not None or "startup complete" in self.log.read_text(), 400)
        assert self.process.poll() is None, self.log.read_text()

    def _stop(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def against(self, *arguments):
        """Run inside the server's namespace, where the default ports are ours."""
        inside = ["nsenter", "-t", str(self.process.pid), "-n"]
        inside += [] if os.geteuid() == 0 else ["-U", "--preserve-credentials"]
        words = command("repro", "--against", "127.0.0.1:8000", "--python", self.python, "--json", node=self.node)
        done = subprocess.run([*inside, *words, *arguments], env=environment(self.env), capture_output=True, text=True)
        assert done.stdout, done.stderr
        return json.loads(done.stdout)


@pytest.fixture
def real(tmp_path, resources):
    def start(kind):
        versions = {"since": "0.35"} if kind == "vllm" else {"before": "0.10.2"}
        python = next((each for each in PYTHONS if within(installed(each)[0], **versions)), None)
        if not python:
            pytest.skip(f"{VARIABLE} names no interpreter with a vLLM for {kind}")
        if kind != "vllm" and not FRAMEWORKS:
            pytest.skip("NCCLCHECK_TEST_FRAMEWORKS names no folder with trl and verifiers")
        return RealServer(kind, python, tmp_path, resources)

    return start


@pytest.mark.parametrize("kind", ["trl", "vf-vllm", "vllm"])
def test_it_reads_joins_and_leaves_the_server_fit_for_another_trainer(real, kind):
    server = real(kind)
    result = server.against("--timeout", "120")
    read = result["facts"]["server"]
    assert (read["kind"], read["workers"], result["findings"]) == (kind, 2, []), read["replies"]
    assert "POST /" not in server.log.read_text().partition("startup complete")[2]
    if kind != "trl":
        assert read["versions"]["vllm"] == installed(server.python)[0]
    if kind == "vllm":
        assert (read["transfer_backend"], read["settings"]) == ("nccl", {})
        assert read["versions"]["nccl"] == installed(server.python)[1]["version"]

    for _ in range(2):
        result = server.against("--join", "--yes", "--timeout", "120")
        assert (result["findings"], {check["status"] for check in result["checks"]}) == ([], {"passed"})
    assert server.log.read_text().count("finished init") == 2 * 2

    if kind == "vf-vllm":
        # Nothing but the real `import vllm` has turned cuMem off in these workers.
        result = server.against("--join", "--yes", "--timeout", "5", "--trainer-env", "NCCL_CUMEM_ENABLE=1")
        assert problems(result)[0] == "cumem-mismatch"
        assert "NCCL error: unhandled cuda error" in server.log.read_text()
        assert server.log.read_text().count("POST /close_communicator") == 2
