"""A report as JSON."""

import re

import msgspec

from ncclcheck.model.report import Report

_OBEYED_BY_TERMINALS = re.compile(r"[\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def render_json(report: Report) -> str:
    text = msgspec.json.format(msgspec.json.encode(report)).decode()
    return _OBEYED_BY_TERMINALS.sub(lambda match: f"\\u{ord(match[0]):04x}", text) + "\n"
