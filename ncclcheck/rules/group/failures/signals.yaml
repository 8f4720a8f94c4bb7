killed:
- {rendered: "DataLoader worker (pid 8) is killed by signal: Killed.", source: [PyTorch, torch/lib/libtorch_python.so, "2.14.1"]}
- {recorded: "traceback : Signal 9 (SIGKILL) received by PID 2977", at: "tests/recorded/h100/logs/rank-is-killed.log", source: [PyTorch, torch/distributed/elastic/multiprocessing/errors/__init__.py, "2.4.0, 2.14.1"]}
- {near_miss: "Traceback (most recent call last):\n  File \"train.py\", line 12, in <module>\n    print(\"DataLoader worker (pid 8) is killed by signal: Killed.\")\nKeyError: 0"}
hangup:
- {rendered: "DataLoader worker (pid 8) is killed by signal: Hangup.", source: [PyTorch, torch/lib/libtorch_python.so, "2.14.1"]}
- {near_miss: "Traceback (most recent call last):\n  File \"train.py\", line 12, in <module>\n    print(\"DataLoader worker (pid 8) is killed by signal: Hangup.\")\nKeyError: 0"}
terminated:
- {rendered: "DataLoader worker (pid 8) is killed by signal: Terminated.", source: [PyTorch, torch/lib/libtorch_python.so, "2.13.0"]}
- {near_miss: "WARNING 05-01 10:00:00 [run.py:9] Starting again after RuntimeError: DataLoader worker (pid 8) is killed by signal: Terminated.\nLoading the dataset"}
- {example: "W0501 10:00:00.000000 70 api.py:719] Received 15 death signal, shutting down workers"}
- {near_miss: "W0501 10:00:00.000000 70 api.py:897] Sending process 72 closing signal SIGTERM"}
process-exited:
- {example: "E0501 10:00:00.000000 70 api.py:869] failed (exitcode: 1) local_rank: 1 (pid: 72) of binary: python"}
- {near_miss: "E0501 10:00:00.000000 70 api.py:869] failed (exitcode: 0) local_rank: 1 (pid: 72) of binary: python"}
