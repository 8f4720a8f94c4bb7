"""List the GPUs in CUDA's order, straight from libcuda. It makes no context, so it takes no GPU memory.

Prints JSON lines. Each call is announced first, so that the last line names one that hangs.
"""

from __future__ import annotations

import ctypes
import json
import os
import sys
import time
from ctypes import byref, c_char_p, c_int, c_size_t, create_string_buffer

TYPE_CHECKING = False  # Importing typing would take a sixth of this script's time.
if TYPE_CHECKING:
    from typing import Any

COMPUTE_CAPABILITY_MAJOR = 75
COMPUTE_CAPABILITY_MINOR = 76


def emit(**event: Any) -> None:
    print(json.dumps(event), flush=True)


class Driver:
    def __init__(self) -> None:
        self.library = ctypes.CDLL("libcuda.so.1")

    def code(self, name: str, *arguments: Any) -> int | None:
        """A call's result, or None if this driver lacks it."""
        emit(call=name)
        function = getattr(self.library, name, None)
        return int(function(*arguments)) if function else None

    def answers(self, name: str, *arguments: Any) -> bool:
        return self.code(name, *arguments) == 0

    def require(self, name: str, *arguments: Any) -> None:
        code = self.code(name, *arguments)
        if code != 0:
            text = c_char_p()
            self.code("cuGetErrorString", code or 0, byref(text))
            emit(problem={"call": name, "outcome": "failed", "code": code, "text": (text.value or b"").decode()})
            os._exit(0)


def loaded_file() -> str | None:
    with open("/proc/self/maps") as maps:
        return next((line.split(maxsplit=5)[5].strip() for line in maps if "/libcuda.so" in line), None)


def describe(driver: Driver, ordinal: int) -> dict[str, Any]:
    device, total, major, minor = c_int(), c_size_t(), c_int(), c_int()
    uuid, text = create_string_buffer(16), create_string_buffer(256)
    driver.require("cuDeviceGet", byref(device), ordinal)
    gpu: dict[str, Any] = {"index": ordinal, "cuda_index": ordinal}
    if driver.answers("cuDeviceGetUuid_v2", uuid, device) or driver.answers("cuDeviceGetUuid", uuid, device):
        digits = uuid.raw.hex()
        gpu["uuid"] = "-".join(["GPU", digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:]])
    if driver.answers("cuDeviceGetName", text, len(text), device):
        gpu["name"] = text.value.decode(errors="replace")
    if driver.answers("cuDeviceGetPCIBusId", text, len(text), device):
        gpu["bus_id"] = text.value.decode().lower()[-12:]
    if driver.answers("cuDeviceTotalMem_v2", byref(total), device):
        gpu["total_bytes"] = total.value
    if driver.answers("cuDeviceGetAttribute", byref(major), COMPUTE_CAPABILITY_MAJOR, device):
        driver.code("cuDeviceGetAttribute", byref(minor), COMPUTE_CAPABILITY_MINOR, device)
        gpu["capability"] = [major.value, minor.value]
    return gpu


def main() -> None:
    if sys.argv[1:]:
        print(__doc__)
        return
    emit(call="dlopen")
    try:
        driver = Driver()
    except OSError as error:
        emit(problem={"call": "dlopen", "outcome": "missing", "text": str(error)})
        os._exit(0)
    emit(driver={"libcuda": loaded_file()})
    version, count = c_int(), c_int()
    if driver.answers("cuDriverGetVersion", byref(version)) and version.value:
        emit(driver={"cuda": f"{version.value // 1000}.{version.value % 1000 // 10}"})
    began = time.monotonic()
    driver.require("cuInit", 0)
    emit(wake_seconds=round(time.monotonic() - began, 2))
    driver.require("cuDeviceGetCount", byref(count))
    for ordinal in range(count.value):
        emit(gpu=describe(driver, ordinal))
    # The driver's exit handlers are slow, and have nothing to save.
    os._exit(0)


if __name__ == "__main__":
    main()
