"""Kept here, because asking importlib.metadata takes longer than some commands do."""

VERSION = "0.2.0"
