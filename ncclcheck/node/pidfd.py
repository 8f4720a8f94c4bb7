"""Whether pidfd_getfd is allowed. A seccomp filter may kill whoever tries it, so a fork does."""

import ctypes
import errno
import os

from ncclcheck.system.child import naming_shortages

# The same on every architecture that has NVIDIA drivers.
SYS_PIDFD_OPEN, SYS_PIDFD_GETFD = 434, 438
NO_SUCH_DESCRIPTOR = -1


def try_pidfd_getfd() -> str | None:
    """Answers "ok" or the errno's name, or None if the fork gave no answer."""
    libc = ctypes.CDLL(None, use_errno=True)
    with naming_shortages():
        pid = os.fork()
    if pid == 0:
        code = 0
        try:
            code = _ask_parent(libc)
        finally:
            os._exit(code)
    try:
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    except ChildProcessError:
        return None
    return "ok" if code == errno.EBADF else errno.errorcode.get(code)


def _ask_parent(libc: ctypes.CDLL) -> int:
    """For a descriptor that it cannot have: permission is checked first, nothing is taken, and neither call waits."""
    pidfd = libc.syscall(SYS_PIDFD_OPEN, os.getppid(), 0)
    if pidfd >= 0:
        libc.syscall(SYS_PIDFD_GETFD, pidfd, NO_SUCH_DESCRIPTOR, 0)
    return ctypes.get_errno()
