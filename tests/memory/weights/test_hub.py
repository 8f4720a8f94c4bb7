import contextlib
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
import pytest

from ncclcheck.commands.plan import plan
from ncclcheck.memory.weights.find import read_hub
from ncclcheck.memory.weights.load import Shapes, load_shape, load_weights
from ncclcheck.model.errors import UsageError
from ncclcheck.model.options import Options
from tests.memory.weights.files import (
    SHARDED_NAMES,
    TINY,
    TINY_TENSORS,
    as_bytes,
    names,
    sharded,
    write,
)

WEIGHT_BYTES = 2**30


class Handler(BaseHTTPRequestHandler):
    """The hub's answers for one model, org/m, whose files it redirects to as the real one does."""

    def do_GET(self):
        hub = self.server
        hub.requests.append(self.path)
        if hub.status:
            return self.answer(hub.status)
        if not self.path.startswith(("/org/m/resolve/main/", "/files/")):
            return self.answer(401, {"X-Error-Code": "RepoNotFound"})
        if hub.token and self.headers["Authorization"] != f"Bearer {hub.token}":
            return self.answer(401, {"X-Error-Code": "GatedRepo"})
        name = self.path.rpartition("/")[2]
        if name not in hub.files:
            return self.answer(404, {"X-Error-Code": "EntryNotFound"})
        if not self.path.startswith("/files/"):
            return self.answer(307, {"Location": f"/files/{name}"})
        return self.send_file(name)

    def send_file(self, name):
        hub, data = self.server, as_bytes(self.server.files[name])
        if hub.honours_range:
            return self.answer(206, body=data[: int(self.headers["Range"].rpartition("-")[2]) + 1])
        self.answer(200, body=data)
        with contextlib.suppress(ConnectionError):
            while name.endswith(".safetensors") and hub.weight_bytes_sent < WEIGHT_BYTES:
                hub.weight_bytes_sent += self.wfile.write(bytes(2**20))
        return None

    def answer(self, status, headers=None, body=b""):
        self.send_response(status)
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files = sharded() | {"config.json": TINY}
        server.requests, server.token, server.status = [], None, None
        server.honours_range, server.weight_bytes_sent = True, 0
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        monkeypatch.delenv("HF_HUB_OFFLINE")
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        yield server
        server.shutdown()


def test_reads_sharded_headers_and_leaves_no_file(hub, tmp_path):
    weights = load_weights("org/m")
    assert (names(weights), weights.attention_heads) == (SHARDED_NAMES, 4)
    assert weights.source == f"safetensors headers on 127.0.0.1:{hub.server_port}"
    assert list(tmp_path.iterdir()) == []


def test_a_mirror_that_ignores_ranges_is_not_downloaded(hub):
    hub.honours_range = False
    assert names(load_weights("org/m")) == SHARDED_NAMES
    assert hub.weight_bytes_sent < WEIGHT_BYTES / 8


def test_a_model_without_safetensors_is_read_from_its_config(hub):
    hub.files = {"config.json": TINY}
    assert len(load_weights("org/m").tensors) == TINY_TENSORS


def test_dimensions_need_only_the_config(hub):
    assert load_shape("org/m").hidden_size == 8
    assert hub.requests == ["/org/m/resolve/main/config.json", "/files/config.json"]


def test_a_gated_model_needs_the_token(hub, monkeypatch):
    hub.token = "made-up"
    with pytest.raises(UsageError, match=r"is gated.*HF_TOKEN"):
        load_weights("org/m")
    monkeypatch.setenv("HF_TOKEN", hub.token)
    assert names(load_weights("org/m")) == SHARDED_NAMES


def test_a_mistyped_path_gets_both_explanations(hub, tmp_path):
    write(tmp_path / "runs/step-500", {})
    with pytest.raises(UsageError, match=r"has no model runs/step-50.*\n.*did you mean runs/step-500"):
        load_weights("runs/step-50")


def test_a_failing_hub_is_not_taken_for_a_missing_model(hub):
    hub.status = 503
    with pytest.raises(UsageError, match="answered HTTP 503"):
        load_weights("org/m")


def test_offline_built_in_and_paths_ask_nothing(hub, monkeypatch):
    assert load_weights("Qwen/Qwen3-8B").source == "built-in shapes"
    with pytest.raises(UsageError, match="no file or folder"):
        load_weights("./org/m")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(UsageError, match="HF_HUB_OFFLINE is set"):
        load_weights("org/m")
    assert hub.requests == []


def test_a_cached_config_that_is_not_understood_sends_it_to_the_hub(hub, home):
    write(home / "hub/models--org--m/snapshots/abc", {"config.json": {"model_type": "mamba"}})
    assert names(load_weights("org/m")) == SHARDED_NAMES


@pytest.fixture
def mute_socket(monkeypatch):
    with socket.socket() as mute:
        mute.bind(("127.0.0.1", 0))
        monkeypatch.delenv("HF_HUB_OFFLINE")
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{mute.getsockname()[1]}")
        yield mute


@pytest.mark.usefixtures("mute_socket")
def test_a_hub_that_refuses_connections():
    with pytest.raises(UsageError, match=r"could not be asked about org/m \(Connect"):
        load_weights("org/m")


def test_a_silent_hub_is_given_up_on_and_the_child_ended(mute_socket):
    mute_socket.listen()
    children = psutil.Process().children()
    with pytest.raises(UsageError, match="no answer about org/m within 1 s"):
        read_hub("org/m", headers=True, seconds=1)
    assert set(psutil.Process().children()) <= set(children)


@pytest.mark.parametrize("status", [None, 503])
def test_plan_asks_once_however_often_it_corrects_the_launch(hub, tmp_path, monkeypatch, status):
    hub.status = status
    monkeypatch.setattr(Shapes.load, "__defaults__", (60,))  # A busy machine must not make it give up.
    script = tmp_path / "run.sh"
    script.write_text("vf-vllm --model org/m &\npython train.py\n")
    assert plan(Options(launch=[str(script)]), "2xH100").facts.launch.corrected
    assert hub.requests.count("/org/m/resolve/main/config.json") == 1
