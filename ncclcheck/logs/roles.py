"""What a line can be to the readers, as bits. In a long log they decide which lines are read; see `choosing.py`."""

QUIET = 1 << 0
"""Blank, or only progress bars."""
IDLE = 1 << 1
"""Never a process's last words."""
BAR = 1 << 2
"""It has a progress bar that numbers the steps of metrics."""
WORK = 1 << 3
STEP = 1 << 4
BREAK = 1 << 5
METRIC = 1 << 6
CONTEXT = 1 << 7
"""It gives lines of metrics their step, or ends their run."""
EVENT = 1 << 8
"""Its first and last copy matter, and their number."""
EXACT = 1 << 9
"""It is a copy only if its numbers are the same too."""
UNIQUE = 1 << 10
"""It is never a copy."""
ORDERED = 1 << 11
"""A step of an engine, of which the last runs are kept."""
PASSAGE = 1 << 12
"""It is understood together with the lines before it, as in a traceback."""
HEADER = 1 << 13
LEADS_ON = 1 << 14
"""A traceback right after it belongs to the one before."""
INIT = 1 << 15
MEMBER = 1 << 16
"""It is about one of the communicators that INIT lines have made so far."""
VALUED = 1 << 17
"""It is a copy only if the numbers in its pattern's match are the same too."""
TIDY = 1 << 18
"""It is one message behind its prefixes, perhaps drawn over a bar, with nothing else to clean."""
TROUBLE = 1 << 19
"""It matters whether its process went on working after it."""
LOGGED = 1 << 20
"""It has a level, which a traceback right under it may take."""
PROGRESS = 1 << 21
"""It has a progress bar of any kind."""
SHARED = 1 << 22
"""Beside its writer's message, it has one that names no writer."""

FREE = 1 << 23
"""The first bit that is no role."""
