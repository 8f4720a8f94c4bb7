"""Faults that show in the launch commands, before anything runs.

Each module asks one question of the commands. Where a fault shows in logs too, its rule is declared there, and takes a
sign from here.
"""
