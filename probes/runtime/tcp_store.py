"""A client of torch's TCPStore that needs no torch. The protocol is in c10d's TCPStore.cpp and TCPStoreBackend.hpp."""

from __future__ import annotations

import socket
import struct
import time

VALIDATE, SET, GET, ADD, CHECK = 0, 1, 3, 4, 5
MAGIC = 0x3C85F7CE
READY = b"\x00"
MEMBERS_KEY = b"init/"
"""Each member adds 1 to it, and the host's constructor waits for the sum. It is the one key without a prefix."""
LARGEST_VALUE = 4096
POLL_SECONDS = 0.02


class UntrustedValue(RuntimeError):
    """The store holds something that no weight-sync group would put there."""


class TcpStoreClient:
    """It waits without limit: whoever started the probe keeps the deadline."""

    def __init__(self, host: str, port: int) -> None:
        self.connection = _connect(host, port)
        self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.connection.sendall(struct.pack("<BI", VALIDATE, MAGIC))

    def members(self, joining: int = 0) -> int:
        self.connection.sendall(bytes([ADD]) + _sized(MEMBERS_KEY) + struct.pack("<q", joining))
        return int.from_bytes(self._receive(8), "little", signed=True)

    def set(self, key: str, value: bytes) -> None:
        self.connection.sendall(bytes([SET]) + _key(key) + _sized(value))

    def get(self, key: str) -> bytes:
        while not self._has(key):
            time.sleep(POLL_SECONDS)
        self.connection.sendall(bytes([GET]) + _key(key))
        size = int.from_bytes(self._receive(8), "little")
        if size > LARGEST_VALUE:
            raise UntrustedValue(f"{key} holds {size} bytes, far more than an NCCL id")
        return self._receive(size)

    def _has(self, key: str) -> bool:
        self.connection.sendall(struct.pack("<BQ", CHECK, 1) + _key(key))
        return self._receive(1) == READY

    def _receive(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            part = self.connection.recv(size - len(data))
            if not part:
                raise ConnectionResetError("the store's host closed the connection")
            data += part
        return data


def _sized(data: bytes) -> bytes:
    return struct.pack("<Q", len(data)) + data


def _key(name: str) -> bytes:
    return _sized(f"/{name}".encode())


def _connect(host: str, port: int) -> socket.socket:
    while True:
        try:
            connection = socket.create_connection((host, port))
        except ConnectionRefusedError:
            time.sleep(POLL_SECONDS)
            continue
        # Retrying a closed local port in the ephemeral range, as 51216 is, can connect a socket to itself.
        if connection.getsockname() != connection.getpeername():
            return connection
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        connection.close()
