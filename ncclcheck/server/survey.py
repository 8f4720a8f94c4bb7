"""Finds out what a server is, with requests that change nothing."""

import re
from collections.abc import Callable
from typing import Any

from ncclcheck.frameworks.servers import SERVER_KINDS, SGLANG, VLLM, Call, ServerKind
from ncclcheck.model.server import Reply, Server
from ncclcheck.server.client import Client

MOST_WORKERS = 2**16
WRONG_METHOD = 405


def survey(client: Client, on_progress: Callable[[str], None]) -> Server:
    return _Survey(client, on_progress).run()


class _Survey:
    def __init__(self, client: Client, on_progress: Callable[[str], None]) -> None:
        self.client = client
        self.on_progress = on_progress
        address = client.address
        self.server = Server(
            url=address.url,
            host=address.host,
            port=address.port,
            timeout=client.timeout,
            credentials=address.credentials,
        )
        self.routes: dict[str, Any] | None = None

    def run(self) -> Server:
        server = self.server
        first, schema = self._get("/openapi.json")
        if first.status is None and first.problem in ("hung-up", "silent", "tls"):
            # A store drops or ignores a connection that begins with anything but its own greeting.
            server.is_store = self.client.listener(server.port) == "store"
        if first.problem:
            return server
        self.routes = _pick(schema, dict, "paths")
        kind = next((kind for kind in SERVER_KINDS.values() if self._has(kind.init_route)), None)
        if kind:
            self._read(kind)
        elif not server.replies[-1].problem and (self.routes is None or "/version" in self.routes):
            self._read_version()
        return server

    def _get(self, path: str) -> tuple[Reply, Any]:
        self.on_progress(f"asking for {path}")
        reply, value = self.client.ask(Call(path))
        self.server.replies.append(reply)
        return reply, value

    def _has(self, post_route: str) -> bool:
        if self.routes is not None:
            return post_route in self.routes
        if self.server.replies[-1].problem:
            return False
        # With the schema turned off, the router still tells a route that takes only POST from none.
        return self._get(post_route)[0].status == WRONG_METHOD

    def _read(self, kind: ServerKind) -> None:
        server = self.server
        server.kind = kind.name
        server.closes_groups = kind.joining is not None and self._has(kind.joining.close_route)
        server.health, _ = self._get(kind.health_route)
        if server.health.problem:
            return
        if kind.size_route:
            server.workers = _count(self._get(kind.size_route)[1], "world_size")
        if kind.is_vllms_app:
            self._read_version()
            models = _pick(self._get("/v1/models")[1], list, "data")
            server.model = self._text(models[0], "id") if models else None
        if kind is VLLM:
            self._read_vllm()
        elif kind is SGLANG:
            self._read_sglang()

    def _read_version(self) -> None:
        if version := self._text(self._get("/version")[1], "version"):
            self.server.versions["vllm"] = version

    def _read_vllm(self) -> None:
        server = self.server
        server.engine, sleep = self._get("/is_sleeping")
        if server.engine.ok:
            paused = _pick(self._get("/is_paused")[1], bool, "is_paused")
            server.resting = bool(paused or _pick(sleep, bool, "is_sleeping"))

        info = self._get("/server_info?config_format=json")[1]
        config = _pick(info, dict, "vllm_config") or {}
        if "weight_transfer_config" in config:
            chosen = config["weight_transfer_config"]
            server.transfer_backend = "none" if chosen is None else self._text(chosen, "backend")
        if torch := self._text(info, "system_env", "torch_version"):
            server.versions["torch"] = torch
        packages = _pick(info, str, "system_env", "pip_packages") or ""
        if len(wheels := re.findall(r"nvidia-nccl-cu\d\d==(\d{1,3}\.\d{1,3}\.\d{1,3})", packages)) == 1:
            server.versions["nccl"] = wheels[0]
        if (variables := _pick(info, str, "system_env", "env_vars")) is not None:
            found = re.findall(r"^(NCCL_[A-Z0-9_]{1,60})=(.*)$", variables, re.MULTILINE)
            server.settings = {name: self.client.quotable(value) for name, value in found[:100]}

    def _read_sglang(self) -> None:
        server = self.server
        server.engine, info = self._get("/server_info")
        if server.engine.status == 404:
            server.engine, info = self._get("/get_server_info")
        server.workers = _count(info, "tp_size")
        server.model = self._text(info, "model_path")
        if version := self._text(info, "version"):
            server.versions["sglang"] = version

    def _text(self, value: Any, *keys: str) -> str | None:
        return self.client.quotable(_pick(value, str, *keys) or "") or None


def _pick(value: Any, kind: type, *keys: str) -> Any:
    """A part of an answer, if it is there and of that type."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if type(value) is kind else None


def _count(value: Any, key: str) -> int | None:
    count: int | None = _pick(value, int, key)
    return count if count and 0 < count <= MOST_WORKERS else None
