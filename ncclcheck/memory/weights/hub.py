"""Reading a model's config and headers from the hub, without writing to disk. Runs in a child with a deadline."""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

import msgspec
from huggingface_hub import constants, hf_hub_url
from huggingface_hub.utils import build_hf_headers, get_session  # type: ignore[attr-defined, unused-ignore]

from ncclcheck.memory.weights.files import CONFIG, read_model
from ncclcheck.model.errors import UsageError
from ncclcheck.model.shape import ModelFiles

CHUNK_BYTES = 2**16
SILENCE_SECONDS = 15


class Hub:
    def __init__(self, model: str) -> None:
        self.model = model
        # Without any user name and password that the endpoint has in it.
        self.host = urlsplit(constants.ENDPOINT).netloc.rpartition("@")[2] or "HF_ENDPOINT"

    def start_of(self, name: str, length: int) -> bytes | None:
        headers = {**build_hf_headers(library_name="ncclcheck"), "Range": f"bytes=0-{length - 1}"}
        with _get(hf_hub_url(self.model, name), headers) as (response, chunks):
            if response.status_code == 416:  # An empty file has no first byte.
                return b""
            if response.status_code >= 400:
                self._raise_unless_only_the_file_is_missing(response.status_code, response.headers.get("X-Error-Code"))
                return None
            # Some mirrors ignore Range and send the whole file, so stop reading once there is enough.
            data = bytearray()
            for chunk in chunks:
                data += chunk
                if len(data) >= length:
                    break
            return bytes(data[:length])

    def safetensors_files(self) -> list[str]:
        return []

    def locate(self, name: str) -> str:
        return f"{name} of {self.model} on {self.host}"

    def _raise_unless_only_the_file_is_missing(self, status: int, code: str | None) -> None:
        if code == "GatedRepo":
            raise UsageError(
                f"{self.model} is gated on {self.host}: accept its terms, and set HF_TOKEN to a token of that account."
            )
        if code == "RepoNotFound" or status in (401, 403):
            raise UsageError(
                f"{self.host} has no model {self.model}, or shows it only with the right HF_TOKEN (HTTP {status})."
            )
        if status != 404:
            raise UsageError(f"{self.host} answered HTTP {status} when asked about {self.model}.")


@contextlib.contextmanager
def _get(url: str, headers: dict[str, str]) -> Iterator[tuple[Any, Iterator[bytes]]]:
    """A streamed response. huggingface_hub's session is from requests before its version 1, and httpx since."""
    session: Any = get_session()
    if callable(session.stream):
        with session.stream("GET", url, headers=headers, timeout=SILENCE_SECONDS, follow_redirects=True) as response:
            yield response, response.iter_bytes(CHUNK_BYTES)
    else:
        with session.get(url, headers=headers, timeout=SILENCE_SECONDS, stream=True) as response:
            yield response, response.iter_content(CHUNK_BYTES)


def _ask(model: str, *, headers: bool) -> ModelFiles | str:
    """The model's files, or a sentence on why not."""
    if constants.HF_HUB_OFFLINE:
        switch = "HF_HUB_OFFLINE" if os.environ.get("HF_HUB_OFFLINE") else "TRANSFORMERS_OFFLINE"
        return f"{switch} is set, so the hub was not asked about {model}."
    hub = Hub(model)
    try:
        files = read_model(hub, f"on {hub.host}", headers=headers)
    except UsageError as error:
        return str(error)
    except Exception as error:  # Each HTTP library has its own exceptions, whose texts may quote a token.
        return f"{hub.host} could not be asked about {model} ({type(error).__name__})."
    return files or f"{hub.host} has no model {model} with a {CONFIG}" + (" or safetensors files." if headers else ".")


def main(model: str, wanted: str) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(_ask(model, headers=wanted == "headers")))
