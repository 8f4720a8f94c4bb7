#!/usr/bin/env python3
"""One process exports GPU memory; another maps it, reads it and writes to it.

    python mapping.py ipc cumem torch                   both on the first GPU
    python mapping.py ipc cumem --importer-device 1     across GPUs, each visible to the other
    CUDA_VISIBLE_DEVICES=0 python mapping.py ipc cumem --importer-env '{"CUDA_VISIBLE_DEVICES": "1"}'

ipc is legacy CUDA IPC. cumem shares a file descriptor, as NCCL does by default. torch shares a tensor, as
colocated trainers do, and only reads it. Results are JSON lines. The exit status is 0 if no method failed.
"""

from __future__ import annotations

import argparse
import ctypes
import hashlib
import json
import os
import signal
import socket
import subprocess
import sys
from typing import Any

from runtime import cases, launcher
from runtime.backend import Backend
from runtime.backend_loading import load_backend
from runtime.cuda_driver import Cuda
from runtime.cuda_vmm import Vmm
from runtime.events import Events
from runtime.imports import importing

METHODS = ("ipc", "cumem", "torch")
SIZE = 2 << 20
OFFERED = hashlib.shake_128(b"offered").digest(SIZE)
WRITTEN = hashlib.shake_128(b"written").digest(SIZE)

Message = dict[str, Any]


class Unsupported(Exception):
    pass


class PeerGone(Exception):
    pass


class Side:
    """What the two processes have in common: a device, and a socket that can carry descriptors."""

    torch: Backend

    def __init__(self, channel: socket.socket, ordinal: int, methods: list[str], events: Events) -> None:
        self.channel = channel
        if "torch" in methods:
            with importing(events):
                self.torch = load_backend("torch", None)
                self.torch.use_device(ordinal)
        events.emit("enter", stage="opening its GPU")
        self.cuda = Cuda()
        self.cuda.use_device(ordinal)
        self.vmm = Vmm(self.cuda, ordinal)
        events.emit("leave")

    def send(self, message: Message, descriptors: tuple[int, ...] = ()) -> None:
        socket.send_fds(self.channel, [json.dumps(message).encode()], descriptors)

    def receive(self) -> tuple[Message, list[int]]:
        data, descriptors, _, _ = socket.recv_fds(self.channel, 1 << 16, 1)
        if not data:
            raise PeerGone("the other process ended")
        return json.loads(data), descriptors


class Exporter(Side):
    def ipc(self) -> None:
        pointer = self.cuda.allocate(SIZE)
        self._offer(pointer, {"method": "ipc", "handle": self.cuda.export_ipc(pointer).hex()})

    def cumem(self) -> None:
        if not self.vmm.supported():
            raise Unsupported("this GPU or driver has no cuMem")
        pointer, size, descriptor = self.vmm.create(SIZE)
        self._offer(pointer, {"method": "cumem", "size": size}, (descriptor,))

    def tensor(self) -> None:
        tensor = self.torch.allocate(SIZE, "uint8")
        self.torch.write(tensor, 0, OFFERED)
        self.torch.synchronize()
        self._ask({"method": "torch", "handle": self.torch.export(tensor)})

    def _offer(self, pointer: int, request: Message, descriptors: tuple[int, ...] = ()) -> None:
        self.cuda.write(pointer, OFFERED)
        self.cuda.call("cuCtxSynchronize")
        self._ask(request, descriptors)
        cases.compare(self.cuda.read(pointer, SIZE), WRITTEN, "the write to the mapped memory")

    def _ask(self, request: Message, descriptors: tuple[int, ...] = ()) -> None:
        self.send(request, descriptors)
        reply, _ = self.receive()
        if "error" in reply:
            raise (cases.WrongBytes if reply["wrong"] else RuntimeError)(reply["error"])


class Importer(Side):
    def serve(self) -> None:
        self.send({"ready": True})
        while True:
            request, descriptors = self.receive()
            try:
                self._answer(request, descriptors)
                self.send({})
            except Exception as error:
                self.send({"error": str(error)[:2000], "wrong": isinstance(error, cases.WrongBytes)})

    def _answer(self, request: Message, descriptors: list[int]) -> None:
        if request["method"] == "ipc":
            self._read_and_write(self.cuda.open_ipc(bytes.fromhex(request["handle"])))
        elif request["method"] == "cumem":
            self._read_and_write(self.vmm.open(descriptors[0], request["size"]))
        else:
            own = self.torch.allocate(SIZE, "uint8")
            self.torch.clear(own)
            self.torch.copy_exported(request["handle"], own)
            cases.compare(self.torch.read(own, 0, SIZE), OFFERED, "the copy of the shared tensor")

    def _read_and_write(self, mapped: int) -> None:
        """By way of this GPU's own memory: a copy from the host would not cross the link between the GPUs."""
        own = self.cuda.allocate(SIZE)
        self.cuda.call("cuMemsetD8_v2", own, 0, SIZE)
        self.cuda.call("cuMemcpyDtoD_v2", own, mapped, SIZE)
        self.cuda.call("cuCtxSynchronize")
        cases.compare(self.cuda.read(own, SIZE), OFFERED, "the read of the mapped memory")
        self.cuda.write(own, WRITTEN)
        self.cuda.call("cuMemcpyDtoD_v2", mapped, own, SIZE)
        self.cuda.call("cuCtxSynchronize")


def start_importer(arguments: argparse.Namespace, channel: socket.socket) -> subprocess.Popen[bytes]:
    env = {name: value for name, value in {**os.environ, **arguments.importer_env}.items() if value is not None}
    libc = ctypes.CDLL(None)
    return subprocess.Popen(
        [arguments.importer_python, *sys.argv, "--channel-fd", str(channel.fileno())],
        env=env,
        pass_fds=(channel.fileno(), arguments.events_fd),
        preexec_fn=lambda: libc.prctl(launcher.PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0),
    )


def try_methods(exporter: Exporter, methods: list[str], events: Events) -> bool:
    """Stops at a failed call, which can spoil a context for the next method too."""
    attempts = {"ipc": exporter.ipc, "cumem": exporter.cumem, "torch": exporter.tensor}
    passed = True
    for method in methods:
        events.emit("begin", case=method)
        try:
            attempts[method]()
            events.emit("result", case=method, result="ok")
        except Unsupported as reason:
            events.emit("result", case=method, result="untried", message=str(reason))
        except cases.WrongBytes as error:
            cases.report_failure(events, method, error)
            passed = False
        except RuntimeError as error:
            cases.report_failure(events, method, error)
            return False
    return passed


def export(arguments: argparse.Namespace, events: Events) -> None:
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    # The importer's Python may be another, on slower storage, and says nothing until it has started.
    Events(events.fd, "importer").emit("enter", stage="starting")
    importer = start_importer(arguments, theirs)
    theirs.close()
    try:
        exporter = Exporter(ours, arguments.exporter_device, arguments.methods, events)
        exporter.receive()
        passed = try_methods(exporter, arguments.methods, events)
    except (PeerGone, ConnectionError):
        code = importer.wait()
        raise PeerGone(f"the importing process ended with {'signal' if code < 0 else 'status'} {abs(code)}") from None
    finally:
        importer.kill()
        importer.wait()
    events.emit("done")
    launcher.exit_now(0 if passed else 1)


def main() -> None:
    parser = cases.case_parser(__doc__)
    parser.add_argument("methods", nargs="+", choices=METHODS)
    parser.add_argument("--exporter-device", type=int, default=0, metavar="N")
    parser.add_argument("--importer-device", type=int, default=0, metavar="N")
    parser.add_argument("--importer-python", default=sys.executable, metavar="PATH")
    parser.add_argument("--importer-env", type=json.loads, default={}, metavar="JSON", help="changes; null unsets")
    parser.add_argument("--channel-fd", type=int, metavar="FD", help="be the importer, on this socket")
    arguments = parser.parse_args()
    if arguments.channel_fd is None:
        events = cases.start(arguments, "exporter")
        events.attempt(lambda: export(arguments, events))
    else:
        events = cases.start(arguments, "importer")
        channel = socket.socket(fileno=arguments.channel_fd)
        events.attempt(lambda: Importer(channel, arguments.importer_device, arguments.methods, events).serve())
    launcher.exit_now(1)


if __name__ == "__main__":
    main()
