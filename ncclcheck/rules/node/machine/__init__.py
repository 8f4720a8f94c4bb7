"""Rules about the machine and the interpreter as they were read, before anything runs on them.

There is a module for each part of the machine. A fault that also shows in logs takes its signs from `rules/node/logs/`.
"""
