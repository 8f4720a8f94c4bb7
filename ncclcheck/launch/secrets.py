"""Takes the secrets out of a script before anything else reads it, and leaves a script that still runs."""

import re

from ncclcheck.system.secrets import masked, secret_spans

_VARIABLE = re.compile(r"\$\{?(\w+)\}?")
_ASSIGNMENT = re.compile(
    r"""(?<![\w$.-])(\w+)=(?:["']?\$\{\w+:?[-=]([^}\n]*)\}|"([^"\n]*)"|'([^'\n]*)'|([^\s"'`;&|()]*))"""
)


def without_secrets(text: str) -> str:
    """Where a variable stands for a secret, as in `--api-key $K`, it stays and the value that it was given goes."""
    given: dict[str, list[tuple[int, int]]] = {}
    for assignment in _ASSIGNMENT.finditer(text):
        given.setdefault(assignment[1], []).append(assignment.span(assignment.lastindex or 0))
    pending, spans = secret_spans(text, in_script=True), []
    while pending:
        start, end = pending.pop()
        value = text[start:end]
        for name in _VARIABLE.findall(value):
            pending += given.pop(name, [])
        # A user's name or a scheme may stand before the variable.
        if not re.fullmatch(rf"(?:[\w$]+[: ])?(?:{_VARIABLE.pattern}|\$\(.*|\$)|(?i:true|false|none)", value):
            spans.append((start, end))
    return masked(text, spans)
