"""Every rule, found where it is written."""

import functools
import importlib
import pkgutil

from ncclcheck.model.facts import Facts
from ncclcheck.model.logs import Signature
from ncclcheck.rules.base import Rule
from ncclcheck.rules.precedence import precedence

MACHINE_FAMILY = "ncclcheck.rules.node.machine"
"""The only one that can find something in a node, its interpreters and its settings alone."""
MACHINE_FACTS = ("node", "interpreters", "assumed", "side_env", "pace")


@functools.cache
def _declared(package: str = "ncclcheck.rules") -> list[tuple[Rule, str]]:
    """Each rule, with the name of a package that holds it."""
    found = []
    listed = pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}.")
    for name in sorted((each.name for each in listed), key=precedence):
        module = importlib.import_module(name)
        found += [(value, module.__package__ or "") for value in vars(module).values() if isinstance(value, Rule)]
    return found


@functools.cache
def all_rules() -> dict[str, Rule]:
    rules: dict[str, Rule] = {}
    for rule, _ in _declared():
        if rules.setdefault(rule.id, rule) is not rule:
            raise ValueError(f"two rules have the id {rule.id}")
    return rules


def rules_for(facts: Facts) -> dict[str, Rule]:
    """Importing every family takes longer than reading the node, so a bare machine gets only its own."""
    if facts != Facts(**{name: getattr(facts, name) for name in MACHINE_FACTS}):
        return all_rules()
    return {rule.id: rule for rule, _ in _declared(MACHINE_FAMILY)}


def families() -> dict[str, str]:
    """The package of each rule, by id, such as "group.nccl"."""
    return {rule.id: package.removeprefix("ncclcheck.rules.") for rule, package in reversed(_declared())}


def all_signatures() -> list[Signature]:
    return list(dict.fromkeys(signature for rule in all_rules().values() for signature in rule.signatures))
