"""Our store client against torch's own server, and the loader against the pickle module."""

import os
import pickle
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runtime import pickled_id
from runtime.tcp_store import TcpStoreClient, UntrustedValue
from tests.server import worker
from tests.server.listeners import LOOPBACK, free_port
from tests.server.servers import tcp_store

ID = bytes(range(128))


class MakesAFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.fixture
def unique_id(monkeypatch):
    for name in ("vllm", worker.MODULE):
        monkeypatch.setitem(sys.modules, name, None)
    worker.pose_as_vllm()
    return worker.UniqueId.from_buffer_copy(ID)


@pytest.mark.parametrize("protocol", [3, 4, 5])
def test_it_reads_what_vllm_writes(unique_id, protocol):
    assert pickled_id.load(pickle.dumps(unique_id, protocol)) == ID


def test_vllm_reads_what_it_writes(unique_id):
    loaded = pickle.loads(pickled_id.dump(ID))
    assert (type(loaded), bytes(loaded)) == (type(unique_id), ID)


def test_anything_else_is_refused_and_not_run(unique_id, tmp_path):
    hostile = MakesAFolder(tmp_path / "made")
    values = [pickle.dumps(hostile, protocol) for protocol in range(6)]
    values += [pickle.dumps(value) for value in (None, ID, [unique_id], (unique_id, hostile))]
    unique_id.extra = hostile
    values += [pickle.dumps(unique_id), pickled_id.dump(ID)[:-1], b"", b"\x80\x04\x8e" + b"\xff" * 7 + b"\x0f"]
    for value in values:
        with pytest.raises(UntrustedValue):
            pickled_id.load(value)
    assert not list(tmp_path.iterdir())


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@settings(derandomize=True, deadline=None, database=None)
@given(st.integers(0, 220), st.binary(min_size=1, max_size=8))
def test_a_damaged_value_gives_an_id_or_a_refusal(position, damage):
    whole = pickled_id.dump(ID)
    try:
        loaded = pickled_id.load(whole[:position] + damage + whole[position + len(damage) :])
    except UntrustedValue:
        return
    assert len(loaded) == 128


def test_the_client_speaks_to_torchs_store():
    port = free_port()
    store = tcp_store(LOOPBACK, port, 1, hosting=True)
    client = TcpStoreClient(LOOPBACK, port)
    assert (client.members(), client.members(joining=1)) == (1, 2)
    client.set("ours", ID)
    store.set("theirs", ID[::-1])
    assert (store.get("ours"), client.get("theirs")) == (ID, ID[::-1])
    store.set("large", bytes(2**16))
    with pytest.raises(UntrustedValue, match="65536 bytes"):
        client.get("large")
