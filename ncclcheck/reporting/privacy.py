"""Makes the Redactor that knows this machine's user, name and secrets."""

import contextlib
import functools
import os
import pwd
import re
import socket
import sys

from ncclcheck.reporting.redaction.names import HOST, USER
from ncclcheck.reporting.redaction.redactor import Redactor
from ncclcheck.reporting.sharing.redactor import SharingRedactor


def local_redactor(*, stand_ins: bool) -> Redactor:
    """What gets stand-ins is meant for sharing."""
    return sharing_redactor(stand_ins=True) if stand_ins else _told(Redactor(stand_ins=False))


def sharing_redactor(*, stand_ins: bool, whole_logs: bool = False) -> Redactor:
    redactor = SharingRedactor(stand_ins=stand_ins, vocabulary=_words_that_rules_need() if stand_ins else ())
    redactor.whole_logs = whole_logs
    return _told(redactor)


def _told(redactor: Redactor) -> Redactor:
    redactor.secrets.learn_variables(os.environ)
    redactor.secrets.learn(" ".join(sys.argv))
    for argument in sys.argv:
        if setting := re.fullmatch(r"(?:--[\w-]+=)?(\w+)=(.+)", argument, re.DOTALL):
            redactor.secrets.learn_variables({setting[1]: setting[2]})
    if redactor.stand_ins:
        for host in (socket.gethostname(), os.environ.get("HOSTNAME", "")):
            redactor.names.add(HOST, host)
        for name in ("USER", "LOGNAME", "SUDO_USER"):
            redactor.names.add(USER, os.environ.get(name, ""))
        with contextlib.suppress(KeyError):
            account = pwd.getpwuid(os.getuid())
            redactor.names.add(USER, account.pw_name)
            redactor.names.add_home(account.pw_dir)
        redactor.names.add_home(os.environ.get("HOME", ""))
    return redactor


@functools.cache
def _words_that_rules_need() -> set[str]:
    """A host that is named "timeout" must not take that word out of the messages."""
    from ncclcheck.rules.catalogue import all_signatures

    patterns = " ".join(signature.pattern for signature in all_signatures())
    return set(re.findall(r"[a-z][a-z0-9]{2,}", re.sub(r"\\\w", " ", patterns).lower()))
