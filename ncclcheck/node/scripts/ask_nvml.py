"""Load NVML, then run nvml_reader.py, which as an import is compiled only once.

Usage: ask_nvml.py FOLDER_OF_PYNVML basics|survey|health|memory [SECONDS_BETWEEN_ROUNDS]
"""

import ctypes
import os
import sys

if __name__ == "__main__":
    print('{"call": "dlopen"}', flush=True)
    try:
        ctypes.CDLL("libnvidia-ml.so.1")
    except OSError as error:
        import json

        print(json.dumps({"problem": {"call": "dlopen", "outcome": "missing", "text": str(error)}}), flush=True)
    else:
        sys.path += [os.path.dirname(__file__), sys.argv[1]]
        __import__("nvml_reader").main(*sys.argv[2:])
    os._exit(0)
