"""Keep every GPU open through NVML until killed, as nvidia-persistenced does."""

import ctypes
import signal

if __name__ == "__main__":
    nvml, count = ctypes.CDLL("libnvidia-ml.so.1"), ctypes.c_uint()
    if nvml.nvmlInit_v2() == 0 and nvml.nvmlDeviceGetCount_v2(ctypes.byref(count)) == 0:
        for index in range(count.value):
            nvml.nvmlDeviceGetHandleByIndex_v2(index, ctypes.byref(ctypes.c_void_p()))
        signal.pause()
