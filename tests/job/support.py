import contextlib
import os
import signal
import subprocess

from tests.running import environment


@contextlib.contextmanager
def started(*command, env=None, **options):
    """A process in a session of its own, which ends with all that it started."""
    process = subprocess.Popen(list(map(str, command)), env=environment(env), start_new_session=True, **options)
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def ranks(result):
    return {each["rank"]: each for each in result["facts"]["job"]["processes"] if each["role"] == "rank"}


def summary(result):
    return [(each["id"], each["severity"], each["confidence"], each["ranks"]) for each in result["findings"]]


def only(result, id):
    (finding,) = [each for each in result["findings"] if each["id"] == id]
    return finding
