"""From a backend's name to the backend. Each is imported only when chosen, since it may need torch or vLLM."""

from __future__ import annotations

from runtime.backend import Backend


def load_backend(name: str, library: str | None) -> Backend:
    """Import what the backend needs, and touch no GPU: the process has yet to fork."""
    if name == "libnccl":
        from runtime.backend_libnccl import LibncclBackend

        return LibncclBackend(library or "libnccl.so.2")
    if name == "pynccl":
        from runtime.backend_pynccl import PyncclBackend

        return PyncclBackend()
    from runtime.backend_torch import GlooBackend, TorchBackend

    return {"torch": TorchBackend, "gloo": GlooBackend}[name]()
