import itertools
import subprocess
import sys

import pytest

from ncclcheck.model.logs import Frame, Signature
from tests.logs.samples import collective, prefixed, read, traceback

STEP = "{'loss': 0.5, 'epoch': 0.1}\n"
BOOM = Signature("boom", "boom")


def run_python(tmp_path, source):
    script = tmp_path / "job.py"
    script.write_text(source)
    return subprocess.run([sys.executable, script], stdout=subprocess.PIPE, stderr=subprocess.STDOUT).stdout


def test_a_real_chain(tmp_path):
    source = "def load():\n try:\n  {}['boom']\n except KeyError as e:\n  raise OSError('one\\ntwo') from e\nload()"
    logs = read(run_python(tmp_path, source), BOOM)
    cause, effect = logs.exceptions
    assert (effect.type, effect.message, effect.harmless) == ("OSError", "one\ntwo", False)
    assert effect.frames[-1] == Frame(str(tmp_path / "job.py"), 5, "load")
    assert (logs.cause_of(effect), cause.wrapped, cause.uncaught) == (cause, True, True)
    assert [(hit.part, logs.exception_of(hit), logs.harmless(hit)) for hit in logs.hits] == [
        ("code", cause, True),
        ("message", cause, False),
    ]


CATCH = "import logging, traceback\ndef f():\n try:\n  1 / 0\n except Exception:\n  {}\nf()\n"


@pytest.mark.parametrize(
    ("source", "harmless"),
    [
        ("class A:\n def __del__(self): 1 / 0\nA()", True),
        (CATCH.format("logging.warning('Import failed', exc_info=True)"), True),
        (CATCH.format("logging.exception('Step failed')"), False),
        (CATCH.format("logging.warning('Slow tokenizer'); traceback.print_exc()"), False),
        (CATCH.format("traceback.print_exc()") + f"print({STEP * 2!r})", True),
        ("import logging\nlogging.warning('Import failed')\n1 / 0", False),
    ],
)
def test_real_tracebacks_of_healthy_and_failed_runs(tmp_path, source, harmless):
    [exception] = read(run_python(tmp_path, source)).exceptions
    assert (exception.name, exception.harmless) == ("ZeroDivisionError", harmless)


@pytest.mark.parametrize(
    ("afterwards", "harmless"),
    [
        (STEP * 10, True),
        ("".join(f"\r {n}%|#  | {n}/100 [00:01<00:09, 1.0it/s]" for n in range(1, 12)), True),
        (STEP * 2, False),
        ("\r 5%|#  | 5/100 [00:01<00:09, 1.0it/s]" * 20, False),
        ("```\nAnd this is from a run that worked:\n```\n" + STEP * 10, False),
        (prefixed("(Other pid=3) ", STEP * 10) + collective(4) * 20, False),
        ("INFO 09-01 10:00:00 [core.py:1] Shutting down\n" * 20, False),
    ],
    ids=range(7),
)
def test_only_work_by_the_same_process_is_a_recovery_from_a_crash(afterwards, harmless):
    assert read(traceback("ValueError: boom") + afterwards).exceptions[0].harmless == harmless


def test_a_fatal_repeat_of_a_harmless_error_is_its_own_event():
    warned = prefixed("WARNING 09-01 10:00:00 [a.py:1] ", traceback("ValueError: boom", top="probe"))
    logs = read(warned * 3 + traceback("ValueError: boom"), BOOM)
    assert [(hit.count, logs.harmless(hit)) for hit in logs.hits] == [(3, True), (1, False)]


def test_interleaved_ranks_keep_their_own_tracebacks():
    ranks = [prefixed(f"[rank{rank}]: ", traceback(f"KeyError: {rank}")).splitlines() for rank in range(3)]
    logs = read("\n".join(itertools.chain(*zip(*ranks, strict=True))))
    assert [(logs.process(e).rank, e.message, len(e.frames)) for e in logs.exceptions] == [
        (rank, str(rank), 2) for rank in range(3)
    ]


def test_ray_wraps_the_real_exception():
    wrapper = traceback("ray.exceptions.RayTaskError(KeyError): ray::Actor.step() (pid=5, ip=192.0.2.1)")
    logs = read(wrapper + traceback("KeyError: 'lm_head'", top="step").partition("\n")[2])
    outer, inner = logs.exceptions
    assert (outer.name, logs.cause_of(outer), inner.wrapped, len(inner.frames)) == ("RayTaskError", inner, True, 2)


def test_ray_prefixes_only_the_first_line_of_its_own_message():
    logs = read("(raylet) " + traceback("RuntimeError: It failed to import:\n") + traceback("ImportError: boom"))
    outer, inner = logs.exceptions
    assert (logs.process(inner).label, logs.cause_of(outer)) == ("raylet", inner)


def test_a_cpp_exception():
    text = "terminate called after throwing an instance of 'c10::DistBackendError'\n  what():  [Rank 1] boom\n"
    [exception] = read(text + "Exception raised from run at a.cpp:1\nframe #0: c10::Error\n").exceptions
    assert (exception.name, exception.message, exception.uncaught) == ("DistBackendError", "[Rank 1] boom", True)


def test_a_rich_traceback():
    text = "╭──── Traceback (most recent call last) ────╮\n│ /srv/run.py:8 in <module>   │\n│ ❱ 8 boom()   │\n╰────╯\n"
    [exception] = read(text + "ValueError: bad\n").exceptions
    assert (exception.frames, exception.message) == ([Frame("/srv/run.py", 8, "<module>")], "bad")


def test_a_message_of_several_lines_is_also_searched_whole():
    logs = read(traceback("RuntimeError: NCCL error, NCCL\nversion 2.14.3"), Signature("v", r"NCCL version (?P<v>\S+)"))
    assert [(hit.values, hit.exception) for hit in logs.hits] == [({"v": "2.14.3"}, logs.exceptions[0].id)]


@pytest.mark.parametrize("name", ["socket.gaierror", "_queue.Empty", "StopIteration", "KeyboardInterrupt"])
def test_types_with_unusual_names(name):
    assert [exception.type for exception in read(traceback(name)).exceptions] == [name]


def test_torchruns_two_reports_of_a_failure_are_one_exit():
    logs = read(
        "node-a:12:12 [0] NCCL INFO cudaDriverVersion 12020\n"
        "W0922 00:49:39.255000 99 torch/distributed/elastic/api.py:858] Sending process 13 closing signal SIGTERM\n"
        "E0922 00:49:39.691000 99 torch/distributed/elastic/api.py:833] failed (exitcode: -9) local_rank: 1 (pid: 12)\n"
        + traceback("torch.distributed.elastic.multiprocessing.errors.ChildFailedError: ")
        + "Root Cause (first observed failure):\n[0]:\n  host      : node-a.example.org\n"
        "  rank      : 9 (local_rank: 1)\n  exitcode  : -9 (pid: 12)\n"
    )
    assert [(end.kind, end.signal, end.pid, end.rank, end.first) for end in logs.exits] == [
        ("stopped", "SIGTERM", 13, None, False),
        ("ended", "SIGKILL", 12, 9, True),
    ]
    assert [process.rank for process in logs.processes if process.pid == 12] == [9]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("[ERROR] [launch.py:325:sigkill_handler] ['python'] exits with return code = -7", ("deepspeed", "SIGBUS")),
        ("Received Signals.SIGHUP death signal, shutting down workers", ("torchrun", "SIGHUP")),
        ("srun: error: gpu-3: tasks 0-1: Exited with exit code 137", ("slurm", "SIGKILL")),
        ("mpirun noticed that process rank 2 with PID 0 on node a exited on signal 11 (Segv).", ("mpi", "SIGSEGV")),
        ("run.sh: line 3:  4242 Killed                  python train.py", ("shell", "SIGKILL")),
        ("Bus error (core dumped)", ("shell", "SIGBUS")),
        ("Fatal Python error: Segmentation fault", ("itself", "SIGSEGV")),
        ("Killed the dragon, the knight went home.", None),
    ],
)
def test_exits(line, expected):
    assert [(end.reporter, end.signal) for end in read(line).exits] == ([expected] if expected else [])


def test_nodes_that_share_a_pid_keep_their_own_ranks():
    text = ""
    for task, host in enumerate(["node-1", "node-11"]):
        text += prefixed(
            f"{task}: ",
            f"{host}:12:12 [0] NCCL INFO cudaDriverVersion 12020\n"
            "failed (exitcode: -9) local_rank: 1 (pid: 12)\n"
            f"  host      : {host}.example.org\n  rank      : {task + 4} (local_rank: 1)\n  exitcode  : -9 (pid: 12)",
        )
    logs = read(text)
    assert [(end.host, end.rank) for end in logs.exits] == [("node-1.example.org", 4), ("node-11.example.org", 5)]
    assert {each.host: each.rank for each in logs.processes if each.uses_nccl} == {"node-1": 4, "node-11": 5}
