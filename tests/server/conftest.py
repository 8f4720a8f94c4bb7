import contextlib
import os

import pytest

from tests.server.servers import running


@pytest.fixture(autouse=True)
def _no_proxy_or_key(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name == "VLLM_API_KEY":
            monkeypatch.delenv(name)


@pytest.fixture
def resources():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def start(resources):
    return lambda make_app, **options: resources.enter_context(running(make_app, **options))
